"""Grade BFCL's accepted answers and altered ones; with --model, also score a local model on every eighth case.

python benchmarks/bfcl.py path/to/BFCL_v4_simple_python.json --model HuggingFaceTB/SmolLM2-360M-Instruct
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tuner.core.case import Case
from tuner.core.config.settings import Settings
from tuner.core.messages import Message, ToolCall
from tuner.core.protocols import Context
from tuner.core.tries import Trajectory
from tuner.graders.grading import Grading

Call = tuple[str, dict[str, Any]]


def tuner(folder: Path, *arguments: object) -> str:
    command = [sys.executable, "-m", "tuner", "-C", folder, *arguments]
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def chosen(value: Any, pick: int) -> Any:
    """An accepted value as a model would give it: each key of an object has its own list of accepted values."""
    if isinstance(value, dict):
        picked = {key: options[pick % len(options)] for key, options in value.items() if options}
        return {key: chosen(option, pick) for key, option in picked.items() if option != ""}
    return [chosen(item, pick) for item in value] if isinstance(value, list) else value


def answers(name: str, accepted: dict[str, list[Any]]) -> Iterator[tuple[str, list[Call]]]:
    for pick in range(max(map(len, accepted.values()), default=1)):
        yield "accepted", [(name, chosen(accepted, pick))]
    right = chosen(accepted, 0)
    yield "no call", []
    yield "called twice", [(name, right)] * 2
    yield "another name", [(name + "_2", right)]
    yield "an extra argument", [(name, right | {"extra_argument": 1})]
    for key, value in right.items():
        other = value + 1013 if type(value) in (int, float) else f"{value}x" if isinstance(value, str) else "other"
        yield "another value", [(name, right | {key: other})]
        if "" not in accepted[key]:
            yield "a required argument left out", [(name, {k: v for k, v in right.items() if k != key})]


def grade_answers(folder: Path) -> None:
    grading, passed, tried = Grading(Context(folder, Settings())), Counter[str](), Counter[str]()
    rows = [json.loads(line) for line in tuner(folder, "dataset", "export").splitlines()]
    for row in rows:
        case = Case(id=row["id"], checks=row["checks"])
        (wanted,) = row["checks"][0]["calls"]
        for kind, made in answers(wanted["name"], wanted["accepted"]):
            calls = [ToolCall(id="1", name=name, arguments=json.dumps(arguments)) for name, arguments in made]
            score = grading.grade(case, Trajectory(messages=[Message(role="assistant", tool_calls=calls)]), None)
            passed[kind], tried[kind] = passed[kind] + grading.passes(score), tried[kind] + 1
            if grading.passes(score) != (kind == "accepted"):
                print(f"  {case.id}, {kind}: {score.feedback}")
    print(f"{len(rows)} cases")
    for kind in tried:
        print(f"{kind}: {passed[kind]} of {tried[kind]} pass")


def score_model(folder: Path, data: Path, model: str) -> None:
    (folder / "possible_answer").mkdir(parents=True)
    for name in (data.name, f"possible_answer/{data.name}"):
        (folder / name).write_text("\n".join((data.parent / name).read_text().splitlines()[::8]))
    tuner(folder, "init", "--model", model)
    (folder / "agents.yaml").write_text(
        "providers: {local: {type: local}}\n"
        f"models: {{small: {{provider: local, name: {json.dumps(model)}, temperature: 0, max_tokens: 96}}}}\n"
        "agents: {main: {model: small}}\n"
    )
    tuner(folder, "dataset", "add", folder / data.name)
    result = json.loads(tuner(folder, "eval", "--split", "all", "--json"))
    print(f"{model}: {result['passed']} of {result['cases']} pass, {result['errors']} errors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tuner(folder, "init", "--model", "unused", "--base-url", "http://127.0.0.1:1/v1")
        tuner(folder, "dataset", "add", arguments.data.resolve())
        grade_answers(folder)
        if arguments.model:
            score_model(folder / "sample", arguments.data, arguments.model)


if __name__ == "__main__":
    main()
