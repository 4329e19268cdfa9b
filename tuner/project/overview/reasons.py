"""Tells why each line was added: the cases that `blame` gives it, and the causes that `show` gives those."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, TypedDict

from tuner.core.keys import Mask
from tuner.core.protocols import Candidate
from tuner.loop.workspace import Workspace
from tuner.project.blame import lines_of, single_edits
from tuner.project.show import analyses_of

if TYPE_CHECKING:
    from tuner.project.overview.lineage import Changes

_MOST_CASES = 200
LINE_WIDTH = 4000


class Cause(TypedDict):
    """What the analyst found wrong, with the missed cases that it said this of."""

    kind: str
    text: str
    cases: list[str]


class Reason(TypedDict):
    """Why some added lines are there."""

    lines: dict[str, list[int]]
    """By path, their places in that file's patch."""
    cases: list[str]
    more: int
    """Cases that are left out."""
    causes: list[Cause]


class ReasonFinder:
    """Finds the reasons for changes, reading each case's analyses once."""

    def __init__(self, workspace: Workspace, mask: Mask) -> None:
        self._workspace, self._mask = workspace, mask
        self._analyses = cache(partial(analyses_of, workspace, candidates=workspace.runs.candidates()))

    def find(self, changes: "Changes | None", cases: Sequence[str], made: Candidate | None) -> list[Reason]:
        """Group a change's added lines by their cases. `made` is its candidate, if this machine made that."""
        edits = single_edits(self._workspace, made) if made else []
        lines: defaultdict[tuple[int, tuple[str, ...]], dict[str, list[int]]] = defaultdict(dict)
        whole = (made.number if made else 0, tuple(cases))
        for file in changes["files"] if changes else ():
            wrote = self._writers(file["path"], edits if edits != [made] else [])
            named = dict(file["named"])
            for place, line in enumerate(file["lines"]):
                if line.startswith("+"):
                    key = (0, tuple(named[place])) if place in named else wrote.get(line[1:], whole)
                    lines[key].setdefault(file["path"], []).append(place)
        return [
            Reason(
                lines=places,
                cases=self._mask.all(list(ids[:_MOST_CASES])),
                more=len(ids[_MOST_CASES:]),
                causes=self._causes(number, ids) if made and made.lever == "prose" else [],
            )
            for (number, ids), places in (lines or {whole: {}}).items()
            if ids
        ]

    def _writers(self, path: str, edits: Sequence[Candidate]) -> dict[str, tuple[int, tuple[str, ...]]]:
        """Map each line, as a report shows it, to the number and the cases of the first edit that has it."""
        found: dict[str, tuple[int, tuple[str, ...]]] = {}
        for edit in reversed(edits):
            texts = (self._mask.cut(text, LINE_WIDTH) for text in lines_of(self._workspace, path, edit.hash) or ())
            found |= dict.fromkeys(texts, (edit.number, tuple(edit.cases)))
        return found

    def _causes(self, number: int, cases: Sequence[str]) -> list[Cause]:
        """List the causes that led to a candidate, the commonest first."""
        found = defaultdict(list)
        for id in cases:
            for analysis in self._analyses(id):
                if f"c{number}" in analysis.led_to:
                    found[analysis.kind.replace("_", " "), analysis.cause].append(id)
        causes = [Cause(kind=kind, text=text, cases=ids) for (kind, text), ids in found.items()]
        return self._mask.all(sorted(causes, key=lambda cause: -len(cause["cases"])))
