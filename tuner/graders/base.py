"""What all graders share. A grader's fields are its options in `tuner.yaml` or in a case's checks."""

from abc import abstractmethod
from typing import ClassVar

from pydantic import Field, JsonValue

from tuner.core.case import Case, as_text
from tuner.core.protocols import Context, Model
from tuner.core.record import Record
from tuner.core.text import clip
from tuner.core.tries import Score, Trajectory


class BaseGrader(Record):
    """Scores one try. A built-in grader subclasses this, and is listed in `GRADERS`."""

    grades_text: ClassVar[bool] = False
    """Whether it holds only the reply's text to `expected`. A reply that ends in a tool call is then a miss."""
    runs_code: ClassVar[bool] = False
    """Whether it runs code, which a cluster does on a worker."""
    needs_project: ClassVar[bool] = False
    """Whether that code lies in the project's files."""

    type: str
    weight: float = Field(1.0, gt=0)
    """Its weight in the mean of a case's graders."""
    negate: bool = False
    """Reverse the score, so that a match fails."""
    checks_answer: bool = False
    """Let this grader decide whether the answer is right. `expected` is then only an example of a right answer."""

    @abstractmethod
    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score: ...

    def applies(self, case: Case) -> bool:
        """Whether the case has what this grader needs."""
        return True

    def reads_expected(self, case: Case) -> bool:
        """Whether it holds the reply to the case's `expected`. If no grader does, that is checked as well."""
        return False

    def is_expected(self, value: JsonValue, case: Case) -> bool:
        """Whether an option that defaults to `expected` is left to it, or repeats it."""
        return value is None or (not self.negate and as_text(value) == case.answer)

    def check(self, context: Context) -> None:
        """Raise, before anything is spent, if it could grade nothing."""

    def fingerprint(self, context: Context) -> str:
        """Hash what decides its scores beside its options, such as a user's file."""
        return ""


class Checked(Score):
    """A score from a grader that turned out, as it ran, to read `expected`."""


def verdict(passed: bool, good: str, bad: str) -> Score:
    return Score(value=float(passed), feedback=good if passed else bad)


def quote(value: object) -> str:
    return f'"{clip(as_text(value), 200)}"'
