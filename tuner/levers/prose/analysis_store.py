"""The analyses of each case. A case has one file, named by the hash of its id."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from tuner.core.hashing import digest
from tuner.core.layout import Layout
from tuner.core.protocols import Candidate
from tuner.core.record import Record
from tuner.storage.logs import append_rows, read_rows

Kind = Literal["missing_rule", "wrong_rule", "ignored_rule", "slip", "missing_tool", "wrong_case"]


class Analysis(Record):
    """The analyst's finding on one miss, as it is stored."""

    id: str
    """A hash of the miss and the finding."""
    key: str
    rev: int
    draw: str
    system: str
    after: list[int] = []
    """The candidates that had been made for the case by then."""
    kind: Kind
    cause: str
    edit: str = ""


class AnalysisStore:
    """Stores the analyst's findings, one file per case. Hold the loop lock to write."""

    def __init__(self, scratch: Path) -> None:
        self._folder = scratch / "cases"

    @classmethod
    def in_project(cls, layout: Layout) -> "AnalysisStore":
        return cls(layout.scratch("prose"))

    def paths(self) -> list[Path]:
        return sorted(self._folder.glob("*.jsonl"))

    def path(self, case: str) -> Path:
        return self._folder / f"{digest(case)}.jsonl"

    def of(self, case: str) -> list[Analysis]:
        """Read the analyses of every revision of a case, oldest first."""
        return [Analysis.model_validate(row) for row in read_rows(self.path(case))]

    def add(self, case: str, analysis: Analysis) -> None:
        append_rows(self.path(case), [analysis.compact()])


def edits_for(case: str, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Pick the drafts that were written with this case in view."""
    return [c for c in candidates if c.lever == "prose" and case in c.cases and not c.parts]
