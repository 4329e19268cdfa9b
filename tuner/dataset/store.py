"""The store of cases. dataset/ is the truth; the index only makes it quick to read."""

import json
import secrets
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from tuner.core.case import Case, Split
from tuner.core.errors import DamageError, InputError, suggest
from tuner.core.events import Event, Listener, ignore
from tuner.core.layout import Layout
from tuner.core.record import Record
from tuner.core.scratch import scratch_folder
from tuner.core.text import count, some
from tuner.dataset import revisions, split_log
from tuner.dataset.change import Change, rebuild
from tuner.dataset.files import Files, now, signature
from tuner.dataset.index import Entry, Index, StoredCase, discard, is_damage
from tuner.dataset.lines import Draft, by_id, encode, to_case
from tuner.dataset.options import Options
from tuner.dataset.revisions import Revision
from tuner.dataset.splits import take_dev_from_train
from tuner.dataset.variables import SystemInputs, UsedVariables
from tuner.storage.locks import locked
from tuner.storage.logs import append_rows, read_rows

__all__ = ["Added", "CaseStore", "Entry", "Note"]

Result = TypeVar("Result")
_LOCK_WAIT = 120.0
_ANY_DEV = "SELECT 1 FROM seats JOIN cases USING (pos) WHERE active AND split = 'dev' LIMIT 1"
_ACTIVE = "SELECT {} FROM cases JOIN seats USING (pos) WHERE active AND split = coalesce(?, split) ORDER BY pos"
_ENTRY = "id, rev, key, class, split, gradable, contested"


class Added(Record):
    """How many of the given cases were new, changed or already the same."""

    added: int = 0
    changed: int = 0
    unchanged: int = 0


class Note(Record):
    """A remark on one revision of a case."""

    id: str
    rev: int
    at: str
    text: str
    once: str = ""


class CaseStore:
    """A project's cases, as `project.dataset` gives them."""

    def __init__(self, layout: Layout, emit: Listener = ignore) -> None:
        self.layout = layout
        self.files = Files(layout.dataset)
        self.emit = emit
        self._path = layout.indexes / "cases.db"
        self._index: Index | None = None
        self._threads = threading.RLock()
        self._holding = False
        self._variables: UsedVariables | None = None

    def close(self) -> None:
        with self._threads:
            if self._index:
                self._index.db.close()
            self._index = None

    def cases(self, split: Split | None = None) -> list[Case]:
        """Return the active cases, in file order."""
        return [to_case(*row[:3]) for row in self.query(_ACTIVE.format("line, rev, split"), [split])]

    def entries(self, split: Split | None = None) -> list[Entry]:
        return list(map(Entry.of, self.query(_ACTIVE.format(_ENTRY), [split])))

    def relatives(self) -> dict[str, tuple[str, str]]:
        """Map each active case that has near-duplicates or a group to the keys of its family, if any, and unit."""
        rows = self.read(lambda index: list(index.scan("id, family, unit", "active AND unit != ''")))
        return {id: (family, unit) for id, family, unit, _ in rows}

    def with_units(self, cases: Iterable[Case]) -> list[Case]:
        """Return the cases with `unit` set wherever `twin_key` alone would misjudge what is one piece of evidence."""
        related = self.relatives()
        units = ((case, related[case.id][1] if case.id in related else case.vars and case.id) for case in cases)
        return [case.model_copy(update={"unit": unit}) if unit else case for case, unit in units]

    def census(self) -> list[tuple[str, Split, bool, int]]:
        """Count the active cases by class, split and whether they can be graded."""
        sql = "SELECT class, split, gradable, count(*) FROM cases JOIN seats USING (pos) WHERE active GROUP BY 1, 2, 3"
        return self.query(sql)

    def unreviewed_traces(self) -> list[Entry]:
        """Return the active cases that came from traces and have no answer, rubric or check."""
        waiting = "NOT gradable AND json_type(CAST(line AS TEXT), '$.logged') NOT NULL"
        sql = f"SELECT {_ENTRY} FROM cases JOIN seats USING (pos) WHERE active AND {waiting}"
        return list(map(Entry.of, self.query(sql)))

    def find(self, ids: Sequence[str]) -> list[Entry]:
        """Return the entries of the active cases among these ids."""
        wanted = "id IN (SELECT value FROM json_each(?))"
        sql = f"SELECT {_ENTRY} FROM cases JOIN seats USING (pos) WHERE active AND {wanted}"
        return list(map(Entry.of, self.query(sql, [json.dumps(ids)])))

    def get(self, id: str, rev: int | None = None) -> Case:
        """Return a case by its id, as it is now or as it was at revision `rev`."""
        stored = self.stored(id)
        if rev is None or rev == stored.rev:
            return to_case(stored.line, stored.rev, stored.split)
        for revision in self.history(id):
            if revision.rev == rev:
                return to_case(encode(revision.case), rev, revision.case.get("split", stored.split))
        raise InputError(f"Case '{id}' has no revision {rev}.", f"The latest is {stored.rev}.")

    def stored(self, id: str) -> StoredCase:
        if stored := self.read(lambda index: index.find(id)):
            return stored
        near = "SELECT id FROM (SELECT id FROM cases WHERE id {} ? ORDER BY id {} LIMIT 1000)"
        sql = f"{near.format('<', 'DESC')} UNION {near.format('>', 'ASC')}"
        ids = [row[0] for row in self.query(sql, (id, id))]
        hint = suggest(id, ids)
        raise InputError(f"There is no case '{id}'.", hint if hint.endswith("?") else "See `tuner dataset list`.")

    def history(self, id: str | None = None) -> Iterator[Revision]:
        self.stamp()
        return revisions.history(self.files.revisions, id)

    def stamp(self) -> str:
        """Return a token that changes whenever any case, or its split, does."""
        return self.read(lambda index: index.facts()["stamp"])

    def add(self, cases: Any, *, by: str = "add", **options: Any) -> Added:
        """Add cases, given as `Case`s, dicts or a DataFrame. A case replaces any other with the same id.

        `options` are the flags of `tuner dataset add`, such as `input="COLUMN"`. tuner chooses a case's split unless
        you set it.
        """
        from tuner.dataset.importing import import_traces
        from tuner.dataset.personal import PersonalData
        from tuner.dataset.rows import as_data, draft_rows, rows_of

        rows, flags = rows_of(cases), Options(**options)
        if imported := import_traces(self, (as_data(row) for row in rows if isinstance(row, dict)), flags):
            return imported
        made, reading = draft_rows(rows, flags, SystemInputs.of(self.layout.root), ask=True)
        for note in reading.table.notes if reading else ():
            self.emit(Event("notice", note))
        drafts = [draft for _, draft in made]
        return self.add_drafts(map(PersonalData(self.layout).mask, drafts) if flags.mask else drafts, by)

    def add_drafts(self, given: Iterable[Draft], by: str) -> Added:
        added = changed = 0
        with self.changing(by) as change:
            drafts = by_id(given, lambda id: Draft.parse(old.line) if (old := change.index.find(id)) else None)
            for draft in drafts.values():
                if stored := change.index.find(draft.id):
                    before = Draft.parse(stored.line)
                    draft.given, draft.source = draft.given or before.given, draft.source or before.source
                revised = change.put(draft, stored)
                added += stored is None
                changed += revised and stored is not None
        return Added(added=added, changed=changed, unchanged=len(drafts) - added - changed)

    def note(self, id: str, text: str, *, once: str = "") -> None:
        """Add a note to a case, unless it has one with the same `once` token."""
        with self.lock():
            rev = self.stored(id).rev
            if not once or all(note.once != once for note in self.notes(id)):
                append_rows(self.files.notes, [Note(id=id, rev=rev, at=now(), text=text, once=once).compact()])

    def notes(self, id: str | None = None) -> list[Note]:
        """Return the notes of one case, or of all."""
        try:
            return [Note.model_validate(row) for row in read_rows(self.files.notes) if id in (None, row.get("id"))]
        except ValidationError:
            raise DamageError(f"{self.files.notes} has a row that is not a note.") from None

    def purged(self) -> set[str]:
        """Return the ids that an import must not bring back."""
        return {row["id"] for row in read_rows(self.files.purged)}

    def settle(self) -> list[str]:
        """Fix the splits, so that tuner moves no case from now on. Return notices for the user."""
        moved: list[int] = []
        self._variables = None
        if self.read(lambda index: not index.last() or ("settled" in index.facts() and index.db.query(_ANY_DEV))):
            return []
        with self._writing() as index:
            if "settled" not in index.facts():
                split_log.mark_settled(index, self.files.splits)
            if not index.db.query(_ANY_DEV):
                split_log.update(index, self.files.splits, lambda cases: moved.append(take_dev_from_train(cases)))
            self._mark_current(index, moved=any(moved))
        if not any(moved):
            return []
        return [f"There was no dev split, so {count(moved[0], 'train case')} moved to dev: a quarter of each class."]

    @contextmanager
    def unwritten(self) -> Iterator[None]:
        """Show the cases as `settle` would leave them, for one block in which nothing under dataset/ changes."""
        with scratch_folder("cases") as folder:
            own = self.files, self._path, self.emit
            with self.lock():
                for path in filter(Path.exists, (self.files.cases, self.files.revisions, self.files.splits)):
                    shutil.copyfile(path, folder / path.name)
                self.close()
                self.files, self._path, self.emit = Files(folder), folder / "cases.db", ignore
            try:
                self.settle()
                yield
            finally:
                self.close()
                self.files, self._path, self.emit = own

    def mark_seen(self, ids: Iterable[str]) -> None:
        """Record that a lever has seen these cases, which makes them train for good."""
        wanted = set(ids)
        sql = "SELECT id, split FROM cases JOIN seats USING (pos) WHERE id = ? AND NOT seen"
        if unseen := self.read(lambda index: {row[0]: row[1] for id in wanted for row in index.db.query(sql, [id])}):
            with self._writing() as index:
                split_log.mark_seen(index, self.files.splits, sorted(unseen))
                if set(unseen.values()) != {"train"}:
                    split_log.update(index, self.files.splits)
                self._mark_current(index, moved=set(unseen.values()) != {"train"})

    def read(self, look: Callable[[Index], Result]) -> Result:
        """Return what `look` finds in an index that is up to date. A damaged index is rebuilt first."""
        with self._threads:
            try:
                return look(self._fresh())
            except sqlite3.Error as error:
                if not is_damage(error):
                    raise
            self.drop_index()
            return look(self._fresh())

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        return self.read(lambda index: index.db.query(sql, values))

    def drop_index(self) -> None:
        with self.lock():
            self.close()
            discard(self._path)

    @contextmanager
    def changing(self, by: str) -> Iterator[Change]:
        """Yield a change that is committed when the block ends. `by` names the command in the log."""
        self._variables = None
        with self._writing() as index:
            before = set(split_log.overruled(index))
            change = Change(index, self.files, by)
            yield change
            if change.commit():
                self._mark_current(index)
                self._tell_overruled(index, before)

    @contextmanager
    def lock(self) -> Iterator[None]:
        with self._threads:
            if self._holding:
                yield
                return
            busy = "Another tuner command is changing the cases."
            with locked(self.layout.local / "dataset.lock", wait=_LOCK_WAIT, busy=busy):
                self._holding = True
                try:
                    yield
                finally:
                    self._holding = False

    @contextmanager
    def _writing(self) -> Iterator[Index]:
        with self.lock():
            index = self.read(lambda index: index)
            try:
                with index.transaction():
                    yield index
            except sqlite3.Error as error:
                if is_damage(error):
                    self.drop_index()
                raise

    def _fresh(self) -> Index:
        index = self._index = self._index or Index(self._path)
        if not self._is_current(index):
            with self.lock():
                if not self._is_current(index):
                    with index.transaction():
                        before = set(split_log.overruled(index))
                        sentences = rebuild(index, self.files)
                        self._mark_current(index)
                    for sentence in sentences:
                        self.emit(Event("notice", sentence))
                    self._tell_overruled(index, before)
                    if ids := [id for id in sorted(self.purged()) if index.find(id)]:
                        text = f"Purged, but back in dataset/ after a merge or an edit: {some(ids)}."
                        self.emit(Event("warning", f"{text} Run `tuner dataset purge` on them again."))
        return index

    def _is_current(self, index: Index) -> bool:
        facts = index.facts()
        if self._variables is None or facts.get("variables") != repr(self._variables):
            self._variables = UsedVariables.of_project(self.layout.root)
        index.variables = self._variables
        now = signature(self.files.cases), self.files.logs_signature(), repr(self._variables)
        return (facts.get("cases"), facts.get("logs"), facts.get("variables")) == now

    def _mark_current(self, index: Index, *, moved: bool = True) -> None:
        index.record(logs=self.files.logs_signature())
        if moved:
            index.record(stamp=secrets.token_hex(8))

    def _tell_overruled(self, index: Index, before: set[str]) -> None:
        if ids := [id for id in split_log.overruled(index) if id not in before]:
            text = f"Tuning has already seen {count(len(ids), 'case')} that you put in dev or test (such as {ids[0]})."
            self.emit(Event("notice", f"{text} Such cases stay in train, since they can't measure a gain fairly."))
