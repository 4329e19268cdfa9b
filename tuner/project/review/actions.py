"""Saves a person's ratings and edits, and undoes them.

Each action comes with an id, and can be repeated under it. So one that a kill or a lost answer cut short is sent again.
"""

from typing import Any

from tuner.core.case import Case, as_text
from tuner.core.errors import InputError
from tuner.dataset.editing import update
from tuner.dataset.lines import Draft
from tuner.dataset.merging import REVIEW
from tuner.dataset.queries import Filter
from tuner.dataset.ratings import Edit, Rating, RatingStore, Undo
from tuner.loop.workspace import Workspace
from tuner.project.overview.masking import known_keys, report_mask
from tuner.project.review.answers import Fields, approval, needs_review
from tuner.project.review.replies import replies_to

_UNSET: Fields = {"expected": None, "rubric": [], "checks": [], "status": "active", "class": ""}


class Actions:
    """Writes what one rater does. An edit's row is stored before the case changes, so none is beyond undoing."""

    def __init__(self, workspace: Workspace, store: RatingStore, rater: str) -> None:
        self._workspace = workspace
        self._cases = workspace.cases
        self._store = store
        self._rater = rater

    def rate(self, id: str, case_id: str, reply_id: str, passed: bool, note: str) -> None:
        """Rate a reply. A pass makes a case that needs review gradable, and a later fail takes that back."""
        with self._cases.lock():
            if not self._store.has(id):
                case = self._cases.get(case_id)
                known = [row for row in self._store.ratings() if (row.case, row.question) == (case.id, case.twin_key)]
                reply = next((r for r in replies_to(self._workspace, case, known) if r.id == reply_id), None)
                if reply is None:
                    raise InputError(f"Case {case.id} has changed, and no longer has that reply.", "Open it again.")
                said = {"passed": passed, "note": note.strip(), "system": reply.system}
                rating = Rating.of(case, reply.text, reply.turns, id=id, rater=self._rater, **said)
                rating = rating.model_copy(update={"reply_id": reply.id})  # A stored reply may have had a key masked.
                fields = self._approved(case, rating) if passed else self._withdrawn(case, rating)
                self._store.add(rating, *self._edits(f"{id}-edit", case, fields, rating=id))
            self._finish(id)

    def edit(self, id: str, case: Case, fields: Fields) -> None:
        with self._cases.lock():
            self._store.add(*self._edits(id, case, fields))
            self._finish(id)

    def undo(self, id: str, undoes: str) -> None:
        """Take back one of this rater's actions, unless someone has since changed the same field of the case."""
        with self._cases.lock():
            rows = [row for row in self._rows_of(undoes) if row.rater == self._rater]
            for edit in (row for row in rows if isinstance(row, Edit)):
                now = self._fields(edit.case, edit.after)
                if now not in (edit.after, edit.before):
                    hint = f"`tuner dataset log {edit.case}` shows its earlier states."
                    raise InputError(f"Case {edit.case} has been changed again since, so this is not undone.", hint)
                self._set(edit.case, edit.before)
            self._store.add(
                *(Undo(id=f"{id}-{row.kind}", case=row.case, rater=self._rater, undoes=row.id) for row in rows)
            )

    def _approved(self, case: Case, rating: Rating) -> Fields:
        mask = report_mask(known_keys(self._workspace))
        made = needs_review(self._workspace, [case]) and approval(self._workspace, mask(rating.reply), rating.turns)
        return made.fields if made else {}

    def _withdrawn(self, case: Case, rating: Rating) -> Fields:
        """Return the fields from before this rater approved the same reply, if the case still stands on that."""
        rows = [row for row in self._store.standing() if (row.case, row.rater) == (case.id, self._rater)]
        passes = {row.id for row in rows if isinstance(row, Rating) and row.passed and row.reply_id == rating.reply_id}
        approvals = (row for row in rows if isinstance(row, Edit) and row.rating in passes)
        return next((edit.before for edit in approvals if self._fields(case.id, edit.after) == edit.after), {})

    def _edits(self, id: str, case: Case, fields: Fields, rating: str = "") -> list[Edit]:
        if fields.get("expected") and case.class_ == case.answer:  # The class was taken from the answer.
            fields = {"class": as_text(fields["expected"])} | fields
        before = self._fields(case.id, fields)
        edit = Edit(id=id, case=case.id, rater=self._rater, before=before, after=fields, rating=rating)
        return [] if before == fields else [edit]

    def _finish(self, id: str) -> None:
        """Make the change that an action's row names, unless it was made, undone or followed by another."""
        latest = {row.case: row for row in self._store.standing() if isinstance(row, Edit)}
        for edit in (edit for edit in latest.values() if id in (edit.id, edit.rating)):
            if self._fields(edit.case, edit.before) == edit.before:
                self._set(edit.case, edit.after)

    def _rows_of(self, id: str) -> list[Rating | Edit]:
        return [row for row in self._store.standing() if row.id == id or (isinstance(row, Edit) and row.rating == id)]

    def _fields(self, case: str, names: Fields) -> Fields:
        data: dict[str, Any] = _UNSET | Draft.parse(self._cases.stored(case).line).data()
        return {name: data[name] for name in names}

    def _set(self, case: str, fields: Fields) -> None:
        update(self._cases, Filter(ids=[case], status="all"), fields, by=REVIEW)
