"""One person's review of a project: all that the review page reads and writes."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal

from tuner.core.case import Split
from tuner.core.errors import InputError
from tuner.core.keys import Mask
from tuner.dataset.audits import read_items
from tuner.dataset.ratings import Edit, Rating
from tuner.loop.workspace import Workspace
from tuner.project.audit import audit_items
from tuner.project.overview.masking import known_keys, report_mask
from tuner.project.review.actions import Actions
from tuner.project.review.answers import corrected, rubric_fields
from tuner.project.review.queue import Survey, in_order, reasons
from tuner.project.review.raters import agreements, disagreements, open_ratings, rater_name
from tuner.project.review.showing import Shown, shown_case, shown_question, shown_reply

Show = Literal["new", "all", "mine", "retired", "disagreement", "difficult", "label", "judge", "trace", "ungraded"]
_MOST_ROWS = 2000
_UNDO_DEPTH = 500


class Review:
    """Lists what is worth a rater's time, and saves what they decide. It works beside a run.

    A method that writes takes an `id` for its action. Called again with the same one, it does nothing twice.
    """

    def __init__(self, workspace: Workspace, rater: str | None = None) -> None:
        self.rater = rater_name(workspace.layout.root, rater)
        self._workspace = workspace
        self._store = open_ratings(workspace)
        self._actions = Actions(workspace, self._store, self.rater)
        self._survey: Survey | None = None

    def queue(self, show: Show = "new", split: Split | None = None, search: str = "") -> Shown:
        """List cases, the most worthwhile first and each with its reasons. `new` are those this rater has not done."""
        if self._survey is None or self._survey.stamp != self._workspace.cases.stamp():
            self._survey = Survey(self._workspace, self._survey)
        survey, ratings, mask = self._survey, self._store.ratings(), self._mask()
        found = reasons(self._workspace, survey, self._store)
        marks = {row.case: _mark(row) for row in self._mine() if row.case in survey.cases}
        order = in_order(survey, found)
        lists = {kind: list(ids) for kind, ids in found.items()} | {
            "new": [id for id in order if id not in marks],
            "all": order,
            "ungraded": [id for id in order if id in found["ungraded"]],
            "mine": list(reversed(marks)),
            "retired": [id for id in survey.cases if id not in survey.active],
        }
        ids, notes = [id for id in lists[show] if split in (None, survey.cases[id].split)], defaultdict[str, str](str)
        for rating in ratings:
            notes[rating.case] += f"\n{rating.note.casefold()}"
        for term in search.casefold().split():
            ids = [id for id in ids if term in survey.words[id] or term in notes[id]]
        rows = [
            {
                "id": id,
                "text": mask.cut(survey.cases[id].text, 160),
                "reasons": [[kind, mask(whys[id])] for kind, whys in found.items() if id in whys],
                "mark": marks.get(id),
            }
            for id in ids[:_MOST_ROWS]
        ]
        return {"rows": rows, "total": len(ids), "counts": {kind: len(each) for kind, each in lists.items()}}

    def cases(self, ids: Sequence[str]) -> list[Shown]:
        """Return cases with their replies, grades and ratings. An id that no case has any more is left out."""
        store, ratings, mask = self._workspace.cases, defaultdict(list), self._mask()
        for rating in self._store.ratings():
            ratings[rating.case].append(rating)
        known = store.read(lambda index: list(filter(index.find, ids)))
        return [shown_case(self._workspace, store.get(id), ratings[id], mask) for id in known]

    def rate(self, case: str, reply: str, passed: bool, note: str = "", id: str = "") -> str:
        """Pass or fail a reply, named by its id, and return the action's id."""
        self._actions.rate(id := id or secrets.token_hex(8), case, reply, passed, note)
        return id

    def edit(
        self, case: str, field: Literal["expected", "rubric", "status"], text: str, was: str | None = None, id: str = ""
    ) -> str:
        """Set a case's answer, its rubric (a criterion a line) or its status, and return the action's id.

        `was` is the text that the rater saw. If the field has since changed, nothing is overwritten.
        """
        id = id or secrets.token_hex(8)
        with self._workspace.cases.lock():
            now = self._workspace.cases.get(case)
            if field == "status":
                if text not in ("active", "retired"):
                    raise InputError(f"A case is active or retired, not '{text}'.")
                fields = {"status": text}
            elif was not in (None, shown_question(now, self._mask())[field]) and not self._store.has(id):
                raise InputError(f"Case {case} was changed while you edited it.", "Open it again to see how.")
            else:
                fields = corrected(self._workspace, now, text) if field == "expected" else rubric_fields(now, text)
            self._actions.edit(id, now, fields)
        return id

    def undo(self, undoes: str, id: str = "") -> str:
        """Take back one of this rater's actions, with any change that it made to the case."""
        self._actions.undo(id := id or secrets.token_hex(8), undoes)
        return id

    def audit_replies(self, audit: str) -> list[Shown]:
        """List an audit's replies in their shuffled order. None tells its version, its grade or another's verdict."""
        mask, given = self._mask(), self._store.ratings(audit)
        mine = {row.item: {"passed": row.passed, "note": row.note} for row in given if row.rater == self.rater}
        return [
            shown_question(self._workspace.cases.get(item.case), mask)
            | {"id": item.id, "turns": shown_reply(item.reply, item.turns, mask), "mine": mine.get(item.id)}
            for item in audit_items(self._workspace, audit)
        ]

    def rate_blind(self, audit: str, item: str, passed: bool, note: str = "", id: str = "") -> str:
        """Pass or fail one reply of an audit, and return the action's id. The case stays as it is."""
        if (found := read_items(self._workspace.cases).get(item)) is None:
            raise InputError("That reply is no longer in the audit.", "Load the page again.")
        said = {"passed": passed, "note": note.strip(), "rater": self.rater, "audit": audit, "item": item}
        case = self._workspace.cases.get(found.case)
        self._store.add(Rating.of(case, found.reply, found.turns, id=(id := id or secrets.token_hex(8)), **said))
        return id

    def done(self, audit: str = "") -> list[Shown]:
        """List this rater's latest actions that can be undone, oldest first: those of one audit, or of none."""
        rows = self._mine(audit)[-_UNDO_DEPTH:]
        return [{"id": row.id, "of": getattr(row, "item", "") or row.case, "mark": _mark(row)} for row in rows]

    def agreement(self) -> Shown:
        """Count each person's ratings, and measure how often two of them agree."""
        ratings = self._store.ratings()
        given, passes = Counter(row.rater for row in ratings), Counter(row.rater for row in ratings if row.passed)
        disputed = disagreements(self._store)
        return {
            "raters": [{"name": name, "ratings": number, "passes": passes[name]} for name, number in given.items()],
            "pairs": [pair.model_dump() for pair in agreements(ratings)],
            "disagreements": len(self._workspace.cases.find(list(disputed))),
        }

    def _mine(self, audit: str = "") -> list[Rating | Edit]:
        rows = (row for row in self._store.standing() if row.rater == self.rater)
        return [row for row in rows if (row.audit == audit if isinstance(row, Rating) else not (row.rating or audit))]

    def _mask(self) -> Mask:
        return report_mask(known_keys(self._workspace))


def _mark(row: Rating | Edit) -> str:
    if isinstance(row, Rating):
        return "passed" if row.passed else "failed"
    return "retired" if row.after.get("status") == "retired" else "edited"
