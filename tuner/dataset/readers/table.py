"""What every reader gives: numbered rows of plain data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tuner.core.errors import InputError

Row = tuple[int, Any]


@dataclass(frozen=True)
class Wishes:
    """What the user has said about how to read a file."""

    columns: tuple[str, ...] = ()
    sheet: str | None = None
    encoding: str | None = None


@dataclass
class Table:
    path: Path
    format: str
    unit: str = "row"
    """What a row's number counts."""
    rows: Iterator[Row] = field(default_factory=lambda: iter(()))
    cells: bool = False
    """Every value is text, so lists and objects come as JSON."""
    notes: list[str] = field(default_factory=list)
    linked: list[Path] = field(default_factory=list)
    """Other files that the cases were drawn from."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def error(self, number: int | None, cause: str, hint: str = "") -> InputError:
        return InputError(f"{self.path}{f', {self.unit} {number}' if number else ''}: {cause}", hint)


class Spelt(float):
    """A number that was typed otherwise than Python prints it, such as 1.10."""

    text: str


def number(text: str) -> float | str:
    value = float(text)
    if not math.isfinite(value):
        return text
    if repr(value) == text:
        return value
    spelt = Spelt(value)
    spelt.text = text
    return spelt
