"""A string in a source file, and the plain text that stands for it."""

import re
import string
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

Units = Sequence[str]
"""A string's value: single characters, and placeholders such as `{name}` or `${name}`, which are longer."""
Trail = tuple[str, ...]
"""The names and keys that lead to a string."""

LABELS = ("role", "name", "id")
"""The keys whose value names an item of a list."""


class ParseError(ValueError):
    """A file is not valid in its language."""

    def __init__(self, line: int) -> None:
        super().__init__(f"line {line} cannot be parsed")


def name_of(trail: Trail) -> str:
    """Join a trail into a name that is safe in a path on any system."""
    return ".".join(re.sub(r"[^\w-]+", "_", part)[:40] for part in trail[-8:]) or "text"


@dataclass(frozen=True)
class Literal:
    """A string, or several that are joined, with where it stands in its file."""

    name: str
    line: int
    start: int
    end: int
    """Offsets in the file's text, in characters."""
    units: Units
    spell: Callable[[Units], Iterator[str]]
    """Yields ways to write another value here, the closest to the present one first. Not every one need be right."""
    is_item: bool = False
    """Whether it is an item of a list or a value of a mapping."""
    hanging: str = ""
    """A docstring's indentation, which its first line lacks."""

    @cached_property
    def placeholders(self) -> frozenset[str]:
        """The expressions that the code puts in."""
        return frozenset(unit for unit in self.units if len(unit) > 1)

    @cached_property
    def frame(self) -> tuple[str, str, str]:
        """The blank space before the text, at the start of its later lines, and after it."""
        before = "".join(takewhile(_is_blank, self.units))
        after = "".join(takewhile(_is_blank, reversed(self.units[len(before) :])))[::-1]
        indent = before.rpartition("\n")[2] or self.hanging
        later = (line for line in _lines(self.units[len(before) :])[1:] if not all(map(_is_blank, line)))
        return before, indent if all("".join(line).startswith(indent) for line in later) else "", after

    @cached_property
    def text(self) -> str:
        """The value without its frame. Beside the placeholders of an f-string, a brace is doubled, as in Python."""
        before, indent, after = self.frame
        first, *later = _lines(self.units[len(before) : len(self.units) - len(after)])
        lines = [first, *(line if all(map(_is_blank, line)) else line[len(indent) :] for line in later)]
        doubled = {"{": "{{", "}": "}}"} if _doubles(self.placeholders) else {}
        return "\n".join("".join(doubled.get(unit, unit) for unit in line) for line in lines) + "\n"

    def value_of(self, text: str) -> list[str]:
        """Turn a text into a value in this frame. Only the present placeholders are such: all else is characters."""
        known = "".join(f"{re.escape(each)}|" for each in sorted(self.placeholders, key=len, reverse=True))
        pairs = r"\{\{|\}\}|" if _doubles(self.placeholders) else ""
        text = text.strip(string.whitespace)
        found = re.findall(f"{pairs}{known}.", text, re.DOTALL)
        units = list(text) if self.placeholders.isdisjoint(found) else [u[0] if u in ("{{", "}}") else u for u in found]
        before, indent, after = self.frame
        first, *later = _lines(units)
        rest = (unit for line in later for unit in ["\n", *("" if all(map(_is_blank, line)) else indent), *line])
        return [*before, *first, *rest, *after]


def _doubles(placeholders: frozenset[str]) -> bool:
    return any(each.startswith("{") for each in placeholders)


def _is_blank(unit: str) -> bool:
    return unit in string.whitespace


def _lines(units: Units) -> list[list[str]]:
    lines: list[list[str]] = [[]]
    for unit in units:
        if unit == "\n":
            lines.append([])
        else:
            lines[-1].append(unit)
    return lines
