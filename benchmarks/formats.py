"""Imports other programs' case files and four public sets, and checks that each is ready to be graded.

    python benchmarks/formats.py DATA

DATA holds formats/ (with COUNTS.tsv: a path and its number of cases), banking77/, gsm8k/, mbpp/ and bfcl/. For the
public sets, each case's own answer must pass its graders, and the next case's different answer must not.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from tuner.cli.commands.dataset.shared import vet
from tuner.core.case import Case
from tuner.core.messages import Message, ToolCall
from tuner.core.tries import Trajectory
from tuner.dataset.importing import import_files
from tuner.loop.engine import Engine
from tuner.project import Project

PUBLIC = {
    "banking77/train.csv": 10_003,
    "banking77/test.csv": 3_080,
    "gsm8k/train_first1000.jsonl": 1_000,
    "gsm8k/test.jsonl": 1_319,
    "bfcl/BFCL_v4_simple_python.json": 400,
    "mbpp/sanitized-mbpp.json": 427,
}


def accepted(value: Any) -> Any:
    """BFCL lists the values that each key accepts, at every depth."""
    if isinstance(value, dict):
        chosen = {name: [one for one in options if one != ""] for name, options in value.items()}
        return {name: accepted(options[0]) for name, options in chosen.items() if options}
    return [accepted(item) for item in value] if isinstance(value, list) else value


def answer(case: Case) -> Message:
    if case.answer is not None:
        return Message(
            role="assistant", content=case.answer.rpartition("####")[2] if "\n#### " in case.answer else case.answer
        )
    calls = case.checks[0].compact()["calls"]
    made = [ToolCall(id="1", name=call["name"], arguments=json.dumps(accepted(call["accepted"]))) for call in calls]
    return Message(role="assistant", tool_calls=made)


def grade(project: Project) -> str:
    cases = project.dataset.cases()
    answers = [answer(case) for case in cases]
    with Engine(project.workspace) as engine:
        grading, model = engine.grading, engine.role_model("judge", "0")
        grading.check(cases)

        def passes(case: Case, reply: Message) -> bool:
            return grading.passes(grading.grade(case, Trajectory(messages=[*case.messages, reply]), model))

        right = sum(map(passes, cases, answers))
        others = [(case, other) for case, own, other in zip(cases, answers, answers[1:], strict=False) if own != other]
        return f"own answers pass: {right:,}; others' pass: {sum(passes(*pair) for pair in others)} of {len(others):,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    listed = (line.split("\t") for line in (data / "formats" / "COUNTS.tsv").read_text(encoding="utf-8").splitlines())
    wrong = 0
    for name, wanted in ({f"formats/{name}": int(number) for name, number in listed} | PUBLIC).items():
        with (
            tempfile.TemporaryDirectory() as folder,
            Project.init(folder, model="none", base_url="http://127.0.0.1:1/v1") as project,
        ):
            first, again = (import_files(project.dataset, [data / name], vet=vet) for _ in range(2))
            wrong += not (first.added == again.unchanged == wanted)
            graded = grade(project) if name in PUBLIC else f"ungradable: {first.ungradable}"
            print(f"{name}: {first.added:,} of {wanted:,}, then {again.unchanged:,} unchanged; {graded}", flush=True)
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
