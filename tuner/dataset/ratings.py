"""Reads and writes ratings.jsonl: people's ratings of replies, their edits of cases, and what they took back.

Rows are only added and each has a random id, so a union merge of two people's files keeps all of both.
"""

import secrets
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field, JsonValue

from tuner.core.case import Case
from tuner.core.hashing import digest
from tuner.core.keys import Mask
from tuner.core.messages import Message
from tuner.core.record import Record
from tuner.dataset.files import signature
from tuner.dataset.store import CaseStore
from tuner.storage.logs import append_rows, read_rows, record_fault


class Action(Record):
    """Something that one person did about one case."""

    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    case: str
    rater: str
    at: str = Field(default_factory=lambda: datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"))


class Rating(Action):
    """A person's pass or fail of one reply to one case."""

    kind: Literal["rating"] = "rating"
    passed: bool
    note: str = ""
    reply: str
    turns: list[Message] = []
    """The system's own turns, if there was more to them than `reply`, such as tool calls."""
    reply_id: str
    """Tells one reply from another, as `reply_id()` gives it. Keys are masked in `reply`, so do not compare that."""
    question: str
    """`Case.twin_key` at the time. If it has changed, the reply was to another input."""
    system: str = ""
    """The hash of the system that replied. Empty for a logged reply and in an audit."""
    audit: str = ""
    """The audit that asked for the rating, if any."""
    item: str = ""
    """What that audit calls the reply."""

    @classmethod
    def of(cls, case: Case, reply: str, turns: Sequence[Message] = (), **fields: Any) -> "Rating":
        """Rate a reply to a case. `fields` hold `passed` and `rater`, and any of the others."""
        kept = [turn.portable() for turn in turns] if len(turns) > 1 or any(t.tool_calls for t in turns) else []
        named = reply_id(reply, turns)
        return cls(case=case.id, question=case.twin_key, reply=reply, turns=kept, reply_id=named, **fields)


class Edit(Action):
    """A person's change to a case, kept so that it can be undone. The change itself is a revision of the case."""

    kind: Literal["edit"] = "edit"
    before: dict[str, JsonValue]
    after: dict[str, JsonValue]
    """The changed fields, named as in cases.jsonl."""
    rating: str = ""
    """The rating that it was made with, if any. The two are undone together."""


class Undo(Action):
    """Takes back a rating or an edit."""

    kind: Literal["undo"] = "undo"
    undoes: str


Row = Rating | Edit | Undo
_KINDS: dict[str, type[Row]] = {"rating": Rating, "edit": Edit, "undo": Undo}
_TEXTS = ("note", "reply", "turns")


def reply_id(reply: str, turns: Iterable[Message] = ()) -> str:
    """Hash a reply's text and tool calls. Two versions that reply alike share their ratings."""
    return digest(reply.strip(), [[call.name, call.arguments] for turn in turns for call in turn.tool_calls])


def rating_fault(row: dict[str, Any]) -> str:
    whole = isinstance(kind := row.get("kind"), str) and kind in _KINDS and "id" in row and "at" in row
    return record_fault(_KINDS[row["kind"]], "a rating", row) if whole else "is not a rating"


class RatingStore:
    """Keeps a project's ratings. It needs only the dataset's lock, so it works beside a run."""

    def __init__(self, cases: CaseStore, mask: Callable[[], Mask] = lambda: Mask(())) -> None:
        """`mask` gives what takes keys out of the texts that are stored."""
        self._cases = cases
        self._mask = mask
        self._path = cases.files.ratings
        self._known: tuple[str, dict[str, Row]] = ("", {})
        """The file's signature when it was last read, and its rows by id."""

    def add(self, *rows: Row) -> None:
        """Store rows durably. One whose id is already stored is passed over, so a failed save can be repeated."""
        mask = self._mask()
        with self._cases.lock():
            known = self._read()
            fresh = [{"kind": row.kind, "id": row.id, "at": row.at} | row.compact() for row in rows]
            fresh = [row | {name: mask.all(row[name]) for name in _TEXTS if name in row} for row in fresh]
            if fresh := [row for row in fresh if row["id"] not in known]:
                append_rows(self._path, fresh)
                self._known = signature(self._path), known | _by_id(fresh)

    def has(self, id: str) -> bool:
        return id in self._read()

    def rows(self) -> list[Row]:
        """Return every row, oldest first, whichever side of a merge it came from."""
        return sorted(self._read().values(), key=lambda row: row.at)

    def standing(self) -> list[Rating | Edit]:
        """Return the ratings and edits that were not undone, oldest first."""
        rows = self.rows()
        undone = {row.undoes for row in rows if isinstance(row, Undo)}
        return [row for row in rows if not isinstance(row, Undo) and row.id not in undone]

    def ratings(self, audit: str | None = None) -> list[Rating]:
        """Return each rater's last word on each reply, oldest first. With `audit`, only those that it asked for."""
        latest: dict[tuple[str, ...], Rating] = {}
        for row in self.standing():
            if isinstance(row, Rating) and audit in (None, row.audit):
                key = row.case, row.question, row.reply_id, row.rater, row.item if audit else ""
                latest.pop(key, None)
                latest[key] = row
        return list(latest.values())

    def _read(self) -> dict[str, Row]:
        if (found := signature(self._path)) != self._known[0]:
            self._known = found, _by_id(read_rows(self._path, rating_fault))
        return self._known[1]


def _by_id(rows: Iterable[dict[str, Any]]) -> dict[str, Row]:
    return {row["id"]: _KINDS[row["kind"]].model_validate(row) for row in rows}
