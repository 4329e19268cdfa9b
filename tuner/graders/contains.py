"""Graders that search the reply: for whole words and numbers, or for a regular expression."""

import re
import unicodedata

from pydantic import JsonValue, field_validator

from tuner.core.case import Case, as_text
from tuner.core.errors import OutsideError
from tuner.core.protocols import Context, Model
from tuner.core.tries import Score, Trajectory
from tuner.graders.base import BaseGrader, quote, verdict
from tuner.graders.exact import comparable, spells
from tuner.graders.numerals import numerals, only_number, simplified

_UNSPACED = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HALFWIDTH", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
"""How Unicode's names begin in the scripts that put no space between words."""
_INSIDE_A_WORD = re.compile(
    r"""
    \d\0\.\d | \d\.\0\d             # 4.5
  | \d\0:(?!00\b)\d | \d:\0\d       # 10:4, but 10:00 is 10
  | n\0['’]t\b                      # can't
  | [a-z+]\0(?:\+\+|[+\#](?!\w))    # C++, C#
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""A NUL stands for the place that is asked about."""
_HYPHENS = ("-", "‐", "‑")
_PARTICIPLE = re.compile(r"[a-z]{2,}(?<!e)(?:ed|ing)\b", re.IGNORECASE)
_INTEGER = re.compile(r"-?[1-9]\d*|0")


class Contains(BaseGrader):
    """Passes a reply that contains some text. With a list of texts, the score is the share that it contains."""

    grades_text = True

    value: JsonValue = None
    """The text or the list. The default is the case's `expected`."""
    any: bool = False
    """One text from the list is enough."""
    case_sensitive: bool = False
    """Whether letter case matters."""
    whole_words: bool = True
    """Match only whole words and numbers, so that `No` isn't found in "I know", nor `4` in "142"."""

    def applies(self, case: Case) -> bool:
        return bool(self._wanted(case))

    def reads_expected(self, case: Case) -> bool:
        needed = [] if self.any or self.value is None else self._wanted(case)
        return any(self.is_expected(value, case) for value in [self.value, *needed])

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        wanted = self._wanted(case)
        found = [item for item in wanted if self._holds(trajectory.text, item)]
        if len(found) == len(wanted) or (found and self.any):
            return Score(value=1, feedback=f"The reply contains {', '.join(map(quote, found))}.")
        missing = ", ".join(quote(item) for item in wanted if item not in found)
        return Score(value=len(found) / len(wanted), feedback=f"The reply lacks {missing}.")

    def _holds(self, reply: str, item: JsonValue) -> bool:
        text, wanted = (comparable(said, self.case_sensitive) for said in (reply, as_text(item)))
        if isinstance(item, list | dict):
            return wanted in text or spells(reply, item, self.case_sensitive)
        if not self.whole_words:
            return bool(re.search(_across_lines(wanted), text))
        return holds(text, wanted, as_number=isinstance(item, float))

    def _wanted(self, case: Case) -> list[JsonValue]:
        value = case.expected if self.value is None else self.value
        items = value if isinstance(value, list) else [value]
        return [item for item in items if item is not None and as_text(item).strip()]


def holds(text: str, wanted: str, *, as_number: bool = False) -> bool:
    """Whether `wanted` stands in the text without being part of a longer word or number.

    A whole number, or any with `as_number`, is also found in another spelling, as 1400 is in "$1,400.00".
    """
    numbers = []
    if any(map(str.isnumeric, wanted)):
        text, wanted = simplified(text), simplified(wanted)
        numbers = list(numerals(text))
    value = only_number(wanted) if as_number or _INTEGER.fullmatch(wanted) else None
    if value is not None and any(n.value == value and not (n.in_a_name or re.match(r"0\d", n.text)) for n in numbers):
        return True
    inside = {place for number in numbers for place in range(number.span[0] + 1, number.span[1])}
    # The amount stands whole after its currency's sign.
    inside -= {number.span[0] + 1 for number in numbers if unicodedata.category(number.text[0]) == "Sc"}
    ends = {number.span[1] for number in numbers if not number.in_a_name}
    for found in re.finditer(f"(?=({_across_lines(wanted)}))", text):
        start, end = found.span(1)
        if (
            start in inside
            or end in inside
            or _joined(text, start)
            or (wanted[0] == "-" and text[:start][-1:].isalnum())
        ):
            continue
        if end in ends or not _joined(text, end) or _script(text[end]) == "HANGUL":  # 4kg; Korean adds particles.
            return True
    return False


def _across_lines(wanted: str) -> str:
    """Make a pattern for a text in which any run of white space stands for any other."""
    return r"\s+".join(map(re.escape, wanted.split()))


def _joined(text: str, place: int) -> bool:
    """Whether the characters on the two sides of this place belong to one word."""
    before, after = text[max(place - 8, 0) : place], text[place : place + 20]
    if _INSIDE_A_WORD.search(f"{before[-2:]}\0{after[:4]}"):
        return True
    # A hyphen joins two words into another (non-refundable, sugar-free), but what is Paris-based is in Paris.
    if before.endswith(_HYPHENS) and before[-2:-1].isalpha() and after[:1].isalpha():
        before = before[:-1]
    elif after.startswith(_HYPHENS) and before[-1:].isalpha() and after[1:2].isalpha():
        after = after if _PARTICIPLE.match(after, 1) else after[1:]
    return _is_spaced_letter(before.rstrip("_")[-1:]) and _is_spaced_letter(after.lstrip("_")[:1])


def _is_spaced_letter(character: str) -> bool:
    if not character or unicodedata.category(character)[0] not in "LMN":
        return False
    return not _script(character).startswith((*_UNSPACED, "VARIATION"))


def _script(character: str) -> str:
    return unicodedata.name(character, "").partition(" ")[0]


class Regex(BaseGrader):
    """Passes a reply in which a regular expression matches somewhere."""

    grades_text = True

    pattern: str | None = None
    """A Python regular expression. The default is the case's `expected`."""
    case_sensitive: bool = True
    """Whether letter case matters."""

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression ({error})") from None
        return pattern

    def applies(self, case: Case) -> bool:
        return bool(self.pattern or case.answer)

    def reads_expected(self, case: Case) -> bool:
        """Whether the pattern is `expected`, or an import's list of right answers that begins with it."""
        listed = (self.pattern or "").startswith(rf"\A(?:{re.escape((case.answer or '').strip())}|")
        imported = listed and case.source is not None and not self.case_sensitive and not self.negate
        return imported or self.is_expected(self.pattern or None, case)

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        pattern = self.pattern or case.answer or ""
        try:
            found = re.search(pattern, trajectory.text.strip(), 0 if self.case_sensitive else re.IGNORECASE)
        except re.error as error:
            raise OutsideError(f"The case's `expected` is not a regular expression ({error}).") from None
        missed = f"Nothing in {quote(trajectory.text)} matches /{pattern}/."
        return verdict(found is not None, f"The reply matches /{pattern}/.", missed)
