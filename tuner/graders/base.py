"""What all graders share. A grader's fields are its options in `tuner.yaml` or in a case's checks."""

from abc import abstractmethod

from pydantic import Field

from tuner.core.case import Case, as_text
from tuner.core.protocols import Context, Model
from tuner.core.record import Record
from tuner.core.text import clip
from tuner.core.tries import Score, Trajectory


class BaseGrader(Record):
    type: str
    weight: float = Field(1.0, gt=0)
    negate: bool = False

    @abstractmethod
    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score: ...

    def applies(self, case: Case) -> bool:
        """Whether the case has what this grader needs."""
        return True

    def check(self, context: Context) -> None:
        """Raise, before anything is spent, if it could grade nothing."""

    def fingerprint(self, context: Context) -> str:
        """Of what decides its scores beside its options, such as a user's file."""
        return ""


def verdict(passed: bool, good: str, bad: str) -> Score:
    return Score(value=float(passed), feedback=good if passed else bad)


def quote(value: object) -> str:
    return f'"{clip(as_text(value), 200)}"'
