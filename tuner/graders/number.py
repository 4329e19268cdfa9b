"""The reply's final number equals the answer's."""

import re
from decimal import Decimal

from pydantic import Field

from tuner.core.case import Case, as_text
from tuner.core.protocols import Context, Model
from tuner.core.tries import Score, Trajectory
from tuner.graders.base import BaseGrader, quote, verdict

# A hyphen straight after a digit or a letter is a range or a name, not a sign.
_NUMBER = re.compile(
    r"((?<![\w)])[-−][$€£]?)?((?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)([eE][-+]?\d{1,3}\b)?"
)
_FINAL = "####"


def read_number(text: str) -> Decimal | None:
    """The first number after `####`, or else the last one."""
    marked = _NUMBER.findall(text.rpartition(_FINAL)[2].lstrip().partition("\n")[0]) if _FINAL in text else []
    for sign, digits, exponent in marked[:1] or _NUMBER.findall(text)[-1:]:
        return Decimal(("-" if sign else "") + digits.replace(",", "") + exponent)
    return None


def is_near(found: Decimal, wanted: Decimal, tolerance: float, relative: float) -> bool:
    return abs(found - wanted) <= max(Decimal(str(tolerance)), Decimal(str(relative)) * abs(wanted))


class Number(BaseGrader):
    value: int | float | str | None = None
    tolerance: float = Field(0, ge=0)
    relative: float = Field(0, ge=0)

    def applies(self, case: Case) -> bool:
        return self._wanted(case) is not None

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        wanted, found = self._wanted(case), read_number(trajectory.text)
        if found is None or wanted is None:
            return Score(value=0, feedback=f"Expected {wanted}, but {quote(trajectory.text)} holds no number.")
        near = is_near(found, wanted, self.tolerance, self.relative)
        return verdict(near, f"The final number is {found}.", f"Expected {wanted}, but the final number is {found}.")

    def _wanted(self, case: Case) -> Decimal | None:
        return read_number(as_text(case.expected if self.value is None else self.value))


GRADER = Number
