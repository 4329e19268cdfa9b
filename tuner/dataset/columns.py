"""Decides which column is which part of a case."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tuner.core.case import as_text, fold
from tuner.core.errors import InputError, suggest
from tuner.core.text import clip, plain
from tuner.dataset.names import USUAL

_LABEL_LENGTH = 60
_LABEL_WORDS = 6
_FLAGS = ("input", "expected", "class", "id", "group", "rubric", "image")


@dataclass
class Plan:
    columns: dict[str, str]
    """For each part of a case, its column. An empty name means none."""
    variables: list[str] = field(default_factory=list)
    spellings: dict[str, str] = field(default_factory=dict)
    """For each class as `fold` gives it, the commonest way that the file spells it."""

    def admit(self, name: str) -> list[str]:
        """The parts that a column fills. One first met far down a file still gets the part that it is named for."""
        if name not in self.columns.values() and name not in self.variables:
            part = next((part for part in USUAL if part not in self.columns and _rank(part, name) is not None), None)
            if part:
                self.columns[part] = name
            else:
                self.variables.append(name)
        return [part for part, column in self.columns.items() if column == name]


def plan(sample: Sequence[dict[str, Any]], named: dict[str, str]) -> Plan:
    values: dict[str, list[Any]] = defaultdict(list)
    for row in sample:
        for key, value in row.items():
            values[plain(key)] += [] if value is None or value == "" else [value]
    columns = {part: plain(name) for part, name in named.items()}
    for part, name in columns.items():
        if name and name not in values:
            raise InputError(f"there is no column '{named[part]}' for --{part}.", suggest(name, values))
    for part in USUAL:
        if part not in columns and (
            found := _usual(part, [name for name in values if name not in columns.values()], values)
        ):
            columns[part] = found
    if "input" not in columns and "image" not in columns:
        raise InputError(
            f"none of its columns is known as the input: {clip(', '.join(values), 200)}.",
            "Name it with --input COLUMN, and the answer with --expected COLUMN. The first row must be a header.",
        )
    if not columns.keys() & {"expected", "rubric", "checks"} and columns.get("class"):
        columns["expected"] = columns["class"]
    elif "class" not in columns and columns.get("expected") and _are_labels(values[columns["expected"]]):
        columns["class"] = columns["expected"]
    variables = [name for name in values if name not in columns.values()]
    return Plan(columns, variables, _spellings(values.get(columns.get("class", ""), [])))


def _usual(part: str, names: list[str], values: dict[str, list[Any]]) -> str | None:
    ranked = {name: rank for name in names if (rank := _rank(part, name)) is not None and _fits(part, values[name])}
    best = [name for name, rank in ranked.items() if rank == min(ranked.values())]
    if len(best) > 1 and part in _FLAGS:
        raise InputError(f"the {part} could be column '{best[0]}' or '{best[1]}'.", f"Choose with --{part} COLUMN.")
    return best[0] if best else None


def _rank(part: str, name: str) -> int | None:
    return next((rank for rank, names in enumerate(USUAL[part]) if name in names.split()), None)


def _fits(part: str, values: list[Any]) -> bool:
    """A column of prose that happens to be called `setup` or `tools` is a variable like any other."""
    if part not in ("vars", "setup", "tools", "choices"):
        return True
    kind, opening = (dict, "{") if part in ("vars", "setup") else (list, "[")
    return all(isinstance(value, kind) or (isinstance(value, str) and value.startswith(opening)) for value in values)


def _are_labels(answers: list[Any]) -> bool:
    if any(isinstance(answer, dict | list) for answer in answers):
        return False
    labels = {fold(as_text(answer)) for answer in answers}
    short = all(len(label) <= _LABEL_LENGTH and len(label.split()) <= _LABEL_WORDS for label in labels)
    return bool(labels) and short and 2 * len(labels) <= len(answers)


def _spellings(names: list[Any]) -> dict[str, str]:
    counts = Counter(name.strip() for name in names if isinstance(name, str))
    return {fold(name): name for name in sorted(counts, key=lambda name: (counts[name], name == fold(name), name))}
