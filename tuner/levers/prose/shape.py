"""Describes the task as a whole for the analyst: its answers, where it goes wrong, its rubrics and its tools."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tuner.core.case import Case, as_text
from tuner.core.messages import ToolSpec
from tuner.core.protocols import Miss
from tuner.core.text import clip, count
from tuner.graders.json import parse_json
from tuner.levers.prose.prompts import lines, quoted, tag

_MOST_ANSWERS = 300
_LONGEST_LABEL = 80
_MOST_VALUES = 12
_MOST_LINES = 40


def describe_task(cases: Sequence[Case], misses: Sequence[Miss], passes: int, tools: Iterable[ToolSpec]) -> str:
    """Describe the train cases, of which these are known to be missed, and `passes` to pass."""
    run = f"Of {count(len(cases), 'train case')}, the agent has missed {len(misses):,} and passed {passes:,}."
    listed = (f"- {t.name}: {t.description} {json.dumps(t.parameters.get('properties', {}))}" for t in tools)
    facts = lines(run, *_answers(cases, misses), *_fields(cases), *_parts(misses), *_rubrics(cases))
    return lines(tag("task", quoted(facts)), tag("tools", quoted(lines(*listed))))


def _answers(cases: Sequence[Case], misses: Sequence[Miss]) -> Iterator[str]:
    answers = Counter(case.answer for case in cases if case.answer)
    missed = Counter(miss.case.answer for miss in misses)
    repeat = len(answers) <= min(_MOST_ANSWERS, answers.total() * 0.8)
    if answers and repeat and max(map(len, answers)) <= _LONGEST_LABEL:
        counted = (
            f"{answer} ({n}{f', {missed[answer]}' if missed[answer] else ''})" for answer, n in answers.most_common()
        )
        yield f"The answers (cases, misses): {'; '.join(counted)}"


def _fields(cases: Sequence[Case]) -> Iterator[str]:
    """Count the values of each field of answers that are JSON objects."""
    fields: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        for path, value in _leaves("", _object(case.answer)):
            fields[path][clip(as_text(value), _LONGEST_LABEL)] += 1
    for path, values in list(fields.items())[:_MOST_LINES]:
        closed = len(values) <= _MOST_VALUES
        yield f"Field {path}: {', '.join(f'{v} ({n})' for v, n in values.most_common()) if closed else 'varies'}"


def _leaves(path: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(f"{path}.{key}" if path else key, inner)
    else:
        yield from ((path, each) for each in (value if isinstance(value, list) else [value]))


def _parts(misses: Sequence[Miss]) -> Iterator[str]:
    if failed := Counter(part for miss in misses for part in failed_parts(miss)):
        yield f"Misses by field or check: {', '.join(f'{part} ({n})' for part, n in failed.most_common(_MOST_LINES))}"


def failed_parts(miss: Miss) -> list[str]:
    """Name the rubric lines, graders or fields that a try failed. Where the grader does not say, compare the JSON."""
    if miss.last.score and miss.last.score.parts:
        return [part for part, value in miss.last.score.parts.items() if value < 1]
    wanted, found = (_object(text) for text in (miss.case.answer, miss.last.trajectory.text))
    return [field for field, value in wanted.items() if found.get(field) != value] if found else []


def _object(text: str | None) -> dict[str, object]:
    return value if isinstance(value := parse_json(text or ""), dict) else {}


def _rubrics(cases: Sequence[Case]) -> Iterator[str]:
    shared = Counter(line.text for case in cases for line in case.rubric).most_common(_MOST_LINES)
    yield from (f"Rubric line of {n} cases: {text}" for text, n in shared if n > 1)
