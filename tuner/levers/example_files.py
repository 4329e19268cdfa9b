"""Putting worked examples into a system, or into an application's own prompt file, and taking them out."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import dropwhile
from pathlib import PurePosixPath
from typing import Any

from tuner.agent.app.blocks import EXAMPLES, PLAIN_PROMPTS, respelt, syntax_of, with_block
from tuner.agent.app.reach import sent_texts
from tuner.agent.app.target import prompt_files
from tuner.agent.examples import Example, dump_examples, read_examples
from tuner.core.case import Case
from tuner.core.config.agents import Examples
from tuner.core.config.levers import ExamplesSettings
from tuner.core.config.models import EmbeddingSpec
from tuner.core.config.programs import AppExamples
from tuner.core.episodes import is_episode
from tuner.core.errors import TunerError
from tuner.core.places import is_place
from tuner.core.protocols import UserEdit
from tuner.core.system import System
from tuner.core.tries import Try


def stands_alone(case: Case) -> bool:
    """Whether `expected` is the whole reply to the input, and not the end of an episode."""
    return bool(case.answer) and not case.setup.keys() & {"turns", "state"} and not is_episode(case)


def examples_file(system: System) -> str:
    """Name the file that holds the examples of the entry agent or the application, or that will."""
    config = system.config
    settings = (config.app or config.agents[config.entry]).examples
    return settings.file if settings else f"agents/{'app' if config.app else config.entry}.examples.jsonl"


def current_examples(system: System) -> tuple[Examples | None, list[Example]]:
    settings = system.config.agents[system.config.entry].examples
    return settings, read_examples(system, settings.file) if settings else []


def with_examples(
    system: System, made: Sequence[Example], nearest: int | None = None, embeddings: EmbeddingSpec | None = None
) -> System:
    """Return the system with `made` in place of the examples that came from cases. Those that the user wrote stay."""
    _, current = current_examples(system)
    examples = [*(example for example in current if not example.case), *made]
    name, file = system.config.entry, examples_file(system)
    wanted = Examples(file=file, nearest=nearest, embeddings=embeddings).compact() if examples else None
    return system.with_key(("agents", name, "examples"), wanted).changed(
        {file: dump_examples(examples) if examples else None}
    )


def without_made_examples(system: System) -> System:
    _, current = current_examples(system)
    return with_examples(system, []) if any(example.case for example in current) else system


def block_examples(system: System) -> list[Example]:
    settings = system.config.app and system.config.app.examples
    return read_examples(system, settings.file) if settings else []


def removed_examples(edits: Iterable[UserEdit]) -> set[str]:
    """Name the cases whose examples the user took out. Whoever takes out all of them is starting afresh."""
    removed: set[str] = set()
    for edit in edits:
        with suppress(TunerError):  # A version whose files are not here, or that no longer loads, tells nothing.
            before, after = (_made_from(system) if system else set() for system in edit)
            removed = (removed | before) - after if after else removed
    return removed


def _made_from(system: System) -> set[str]:
    examples = block_examples(system) if system.config.app else current_examples(system)[1]
    return {example.case for example in examples if example.case}


def block_files(system: System, settings: ExamplesSettings) -> list[str]:
    """List the files that could hold an application's block of examples.

    It would break code, JSON or YAML, and would replace a block like it that someone else wrote.
    """
    if system.config.app and system.config.app.examples:
        return [system.config.app.examples.into]
    if settings.into:
        return [path for path in prompt_files(system) if path == settings.into]
    return [
        path
        for path in prompt_files(system)
        if (suffixes := {suffix.lower() for suffix in PurePosixPath(path).suffixes}) <= {*PLAIN_PROMPTS}
        or is_place(path)
        if suffixes or "\0" not in system.text(path)
        if not any(EXAMPLES.findall(system.text(path)))
    ]


def with_block_examples(
    system: System, examples: Sequence[Example], settings: ExamplesSettings, tries: Sequence[Try]
) -> System:
    """Write the block of examples into the file that most of what the model was sent in `tries` came from."""
    # Examples of replies would be out of place in the description of a tool.
    requests = [set(sent_texts(attempt, with_tools=False)) for attempt in tries[:20]]
    sent = "\n".join(text for texts in requests for text in texts)
    path = max(block_files(system, settings), key=lambda path: _share(system.text(path), sent))
    text = system.text(path)
    # A prompt that is sent alike for every case does not take the input, whatever placeholders it has.
    alike = "\n".join(set.intersection(*requests)) if len(requests) > 1 else ""
    is_fixed = 0 < _share(text, alike) == _share(text, sent)
    shown = examples
    if field := system.config.app and system.config.app.output:
        # Without tries, the block is being corrected, and keeps the form that it has.
        replies = filter(None, map(_json_around, tries)) if tries else re.findall(r"^Reply: (\{.*)", text, re.MULTILINE)
        sample = next(iter(replies), "")
        shown = [each.model_copy(update={"reply": _in_form_of(sample, field, each.reply)}) for each in examples]
    text = with_block(text, shown, settings.syntax or syntax_of(path, text), at_end=is_fixed)
    record = (system.config.app and system.config.app.examples) or AppExamples(file=examples_file(system), into=path)
    files = {path: respelt(system.read(path), text), record.file: dump_examples(examples)}
    return system.with_key(("app", "examples"), record.compact()).changed(files)


def _json_around(attempt: Try) -> str:
    """Return the model's last reply if it holds JSON, of which only a part was graded."""
    calls: Any = attempt.trajectory.state.get("calls") or [{}]
    said = calls[-1].get("reply", {}).get("content")
    return said if isinstance(said, str) and "{" in said and said.strip() != attempt.trajectory.text.strip() else ""


def _in_form_of(sample: str, field: str, answer: str) -> str:
    """Put an answer in its field of a JSON reply like `sample`, since a bare one would teach the model to drop JSON."""
    named = re.findall(r'"([^"]+)"\s*:', sample)
    keys = list(dropwhile(lambda key: key not in named, field.split(".")))  # The application may add outer ones.
    if not keys:
        return answer
    try:
        json.loads(answer)
    except ValueError:
        answer = json.dumps(answer, ensure_ascii=False)
    rest = ", ..." if set(named) - set(keys) or ", ...}" in sample else ""
    for key in reversed(keys):
        answer = f'{{"{key}": {answer}{rest}}}' if key in named else f"[{answer}]"
    return answer


def _share(template: str, sent: str) -> int:
    words = template.split()
    return sum(" ".join(words[n : n + 3]) in sent for n in range(len(words)))
