"""Comparing a reply with an answer, as text or as a typed value."""

import json
import re
import unicodedata
from typing import Any

from pydantic import JsonValue

from tuner.core.case import Case, as_text
from tuner.core.protocols import Context, Model
from tuner.core.tries import Score, Trajectory
from tuner.graders.base import BaseGrader, quote, verdict
from tuner.graders.numerals import only_number

_FENCED = re.compile(r"\A```(?:json)?\s*\n(.*)```\Z", re.DOTALL | re.IGNORECASE)


class Exact(BaseGrader):
    """Passes a reply that equals the answer, ignoring surrounding spaces. Numbers and JSON are compared by value."""

    grades_text = True

    value: JsonValue = None
    """The answer. The default is the case's `expected`."""
    case_sensitive: bool = False
    """Whether letter case matters."""

    def applies(self, case: Case) -> bool:
        return self.value is not None or case.expected is not None

    def reads_expected(self, case: Case) -> bool:
        return self.is_expected(self.value, case)

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        wanted = case.expected if self.value is None else self.value
        right = spells(trajectory.text, wanted, self.case_sensitive)
        return verdict(
            right, f"The reply is {quote(wanted)}.", f"Expected {quote(wanted)}, got {quote(trajectory.text)}."
        )


def comparable(text: str, case_sensitive: bool) -> str:
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip()
    return text if case_sensitive else text.casefold()


def same(found: Any, wanted: Any, case_sensitive: bool = False) -> bool:
    """Whether two JSON values are equal: 2 equals 2.0, but not true or "2". Space around a text does not count."""
    if isinstance(found, str) and isinstance(wanted, str):
        return comparable(found, case_sensitive) == comparable(wanted, case_sensitive)
    if isinstance(found, list) and isinstance(wanted, list):
        return len(found) == len(wanted) and all(same(a, b, case_sensitive) for a, b in zip(found, wanted, strict=True))
    if isinstance(found, dict) and isinstance(wanted, dict):
        return found.keys() == wanted.keys() and all(same(found[key], wanted[key], case_sensitive) for key in wanted)
    return isinstance(found, bool) == isinstance(wanted, bool) and bool(found == wanted)


def spells(text: str, wanted: JsonValue, case_sensitive: bool) -> bool:
    """Whether the text, read as the type of `wanted`, is that value."""
    if same(text, as_text(wanted), case_sensitive and not isinstance(wanted, bool)):
        return True
    if isinstance(wanted, list | dict):
        try:
            return same(json.loads(_FENCED.sub(r"\1", text.strip())), wanted, case_sensitive)
        except (ValueError, RecursionError):
            return False
    number = only_number(as_text(wanted)) if type(wanted) in (int, float) else None
    return number is not None and only_number(text) == number
