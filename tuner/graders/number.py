"""Grading a reply by its final number."""

import math
import re
from fractions import Fraction
from functools import lru_cache

from pydantic import Field

from tuner.core.case import Case, as_text
from tuner.core.protocols import Context, Model
from tuner.core.text import clip
from tuner.core.tries import Score, Trajectory
from tuner.graders.base import BaseGrader, quote, verdict
from tuner.graders.numerals import Numeral, last_in_words, numerals, simplified

_FINAL = "####"
_HEADING = re.compile(r"\W*(?:(?:step|part|case) \d|\d+[.)] \w)", re.IGNORECASE)
_GROUPING = re.compile(r"(?<!\b0),(?=\d{3}\b)")
_BOXED = re.compile(r"\\(?:boxed|fbox)\s*\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
_WORD = re.compile(r"[^\W\d_]{2,}")
_FEWEST_IN_A_SENTENCE = 4
_LABEL = re.compile(r"([^\W\d_]+)[ -]#?\Z")
_BEFORE_AN_AMOUNT = re.compile(
    r"about|approx(imately)?|around|roughly|nearly|almost|exactly|only|just|over|under|all|so|in|at|by|for|after"
    r"|is|are|was|were|equals|answer|total|result|usd|eur|gbp|inr|jpy|chf|rs",
    re.IGNORECASE,
)
_BEFORE_A_TERM = re.compile(r"(?<![a-z])[a-z] ?[-+*×] ?\Z")
_REST_OF_A_NAME = re.compile(r"[A-Z]? [A-Z][a-z]+ [A-Z][a-z]")


def read_number(text: str) -> Numeral | None:
    """Find the number in the last `\\boxed{}`, or else the first after `####`, or else the last one."""
    found = list(numerals(_final_part(text)))
    return next(reversed([numeral for numeral in found if not numeral.in_a_name] or found), None)


@lru_cache(maxsize=1024)
def states_a_number(text: str) -> bool:
    """Whether a text comes down to its final number, as "42 apples" and a worked solution do.

    It does not if that number is part of a name (Apollo 11), of a formula (x + 1) or of a few numbers (July 4, 1776).
    """
    text = _final_part(text)
    if not (found := [numeral for numeral in numerals(text) if not numeral.in_a_name]):
        return False
    before, after = text[: found[-1].span[0]], text[found[-1].span[1] :]
    if _BEFORE_A_TERM.search(before[-5:]):
        return False
    if "=" in text:
        return True
    if _REST_OF_A_NAME.match(after) or (len(found) > 1 and len(_WORD.findall(text)) < _FEWEST_IN_A_SENTENCE):
        return False
    label = _LABEL.search(before[-40:]) if found[-1].text.isdecimal() else None
    return not label or bool(_BEFORE_AN_AMOUNT.fullmatch(label[1])) or (label[1].islower() and label[0] != before)


def _final_part(text: str) -> str:
    """Simplify a text, and cut it down to the part that is marked as its answer, if there is one."""
    text = simplified(text)
    if boxes := _BOXED.findall(text):
        return str(boxes[-1])
    if _FINAL in text and not _HEADING.match(line := text.rpartition(_FINAL)[2].lstrip().partition("\n")[0]):
        for marked in numerals(line):
            return line[: marked.span[0] + len(marked.text)]
    return text


def is_near(found: Fraction, wanted: Fraction, tolerance: float, relative: float) -> bool:
    return abs(found - wanted) <= max(Fraction(str(tolerance)), Fraction(str(relative)) * abs(wanted))


class Number(BaseGrader):
    """Passes a reply whose final number equals the answer's.

    The final number is the one in the last LaTeX `boxed`, or else the first after `####`, or else the last one. It can
    be written as `1,200.5`, `1.200,5`, `3/4`, `1.5e3` or `1.5k`, and in words if the reply has no digits. `50%` matches
    both 50 and 0.5. Dates and times don't count as numbers.
    """

    grades_text = True

    value: int | float | str | None = None
    """The answer. The default is the case's `expected`."""
    tolerance: float = Field(0, ge=0, allow_inf_nan=False)
    """How far the number may be off."""
    relative: float = Field(0, ge=0, allow_inf_nan=False)
    """How far it may be off as a share of the answer."""

    def applies(self, case: Case) -> bool:
        told = self.value is not None or self.checks_answer
        return self._wanted(case) is not None and (told or states_a_number(case.answer or ""))

    def reads_expected(self, case: Case) -> bool:
        return self.is_expected(self.value, case) and states_a_number(case.answer or "")

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        wanted, found = self._wanted(case), read_number(trajectory.text) or last_in_words(trajectory.text)
        assert wanted
        if found is None:
            return Score(value=0, feedback=f"Expected {wanted.text}, but {quote(trajectory.text)} holds no number.")
        said = f"final number is {clip(_GROUPING.sub('', found.text), 80)}."
        readings = [found]
        if found.scale and not wanted.scale and found.scale in case.text.lower():  # It may ask how many millions.
            readings += numerals(found.text[: -len(found.scale)])
        near = any(self._agree(reading, wanted) for reading in readings)
        return verdict(near, f"The {said}", f"Expected {wanted.text}, but the {said}")

    def _agree(self, found: Numeral, wanted: Numeral) -> bool:
        """Whether two numbers are near enough. Where only one has a percent sign, 50% is both 50 and 0.5."""
        if found.value is None or wanted.value is None:
            return False
        readings = {found.value, found.value * Fraction(100) ** (wanted.percent - found.percent)}
        # A float holds 1/3 only to its last digit.
        rounding = math.ulp(1.0) if wanted.value.denominator >= 10**15 else 0
        return any(is_near(value, wanted.value, self.tolerance, max(self.relative, rounding)) for value in readings)

    def _wanted(self, case: Case) -> Numeral | None:
        """Read the number to compare with. A list or an object is no number, whatever it holds."""
        value = case.expected if self.value is None else self.value
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        found = None if isinstance(value, list | dict) else read_number(as_text(value))
        return found if found and found.value is not None else None
