"""The files that a try left in its folder. The score is the share of the named ones that are right."""

import re
from posixpath import normpath

from pydantic import Field

from tuner.core.case import Case
from tuner.core.protocols import Context, Model
from tuner.core.record import Record
from tuner.core.tries import Score, Trajectory
from tuner.graders.base import BaseGrader, quote
from tuner.graders.exact import comparable


class Content(Record):
    contains: str = ""
    pattern: re.Pattern[str] | None = None


class Files(BaseGrader):
    files: dict[str, bool | str | Content] = Field(min_length=1)
    """For each path: whether it must exist, or its whole text, or what its text must hold."""

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        left = trajectory.state.get("files")
        texts = {path: str(text) for path, text in left.items()} if isinstance(left, dict) else {}
        faults = {path: _fault(texts.get(normpath(path)), wanted) for path, wanted in self.files.items()}
        parts = {path: float(not fault) for path, fault in faults.items()}
        feedback = " ".join(f"{path} {fault}." for path, fault in faults.items() if fault) or "The files are right."
        return Score(value=sum(parts.values()) / len(parts), feedback=feedback, parts=parts)


def _fault(text: str | None, wanted: bool | str | Content) -> str:
    if wanted is False:
        return "" if text is None else "should not exist"
    if text is None:
        return "is missing"
    if isinstance(wanted, str) and comparable(text, True) != comparable(wanted, True):
        return f"should be {quote(wanted)}, but is {quote(text)}"
    if isinstance(wanted, Content) and wanted.contains not in text:
        return f"lacks {quote(wanted.contains)}"
    if isinstance(wanted, Content) and wanted.pattern and not wanted.pattern.search(text):
        return f"does not match /{wanted.pattern.pattern}/"
    return ""


GRADER = Files
