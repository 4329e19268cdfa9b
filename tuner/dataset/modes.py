"""Reads and writes modes.jsonl: the kinds of failure, which failure is of which kind, and what people did with them.

Rows are only added, and the latest wins, so a union merge of two people's files keeps the work of both.
"""

import secrets
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from tuner.core.case import Check
from tuner.core.record import Record
from tuner.storage.logs import append_rows, read_rows, record_fault

Origin = Literal["rule", "wording", "analyst"]
"""How a kind was found: by a rule about the reply, by similar notes or feedback, or by the analyst."""


class _Row(Record):
    mode: str
    """The id of a kind. It follows from how the kind was found, so two people who find the same kind share it."""
    at: str = Field(default_factory=lambda: datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"))


class Mode(_Row):
    """A kind of failure, as it was first named."""

    kind: Literal["mode"] = "mode"
    name: str
    origin: Origin
    description: str = ""
    line: str = ""
    """A rubric line that the analyst suggests for it."""
    case: str = ""
    """The case whose note or feedback the name quotes, if any."""
    held_out: bool = False
    """Whether it was named after dev cases. Such a name never becomes a rubric line, since levers read those."""


class Assignment(_Row):
    """Says that one failure is of one kind. An empty `mode` says that the analyst found none for it."""

    kind: Literal["assignment"] = "assignment"
    case: str
    failure: str
    by_analyst: bool = False


class Change(_Row):
    """Something that a person did with a kind."""

    kind: Literal["rename", "merge", "rubric", "undo"]
    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    by: str
    text: str = ""
    """The new name, or the rubric line."""
    target: str = ""
    """The kind that it was merged into, or the change that is undone."""
    checks: dict[str, list[Check]] = {}
    """By case, the graders that applied by default, and were written out so that the line would not replace them."""

    @property
    def line_id(self) -> str:
        """The id that its rubric line has in the cases."""
        return f"mode-{self.id[:8]}"


Row = Mode | Assignment | Change
_KINDS: dict[str, type[Row]] = {"mode": Mode, "assignment": Assignment}
_KINDS |= dict.fromkeys(("rename", "merge", "rubric", "undo"), Change)


def mode_fault(row: dict[str, Any]) -> str:
    known = isinstance(kind := row.get("kind"), str) and kind in _KINDS and "at" in row
    return record_fault(_KINDS[row["kind"]], "a row about a failure mode", row) if known else "is not a failure mode"


def add_rows(path: Path, rows: Iterable[Row]) -> None:
    """Store rows durably. The caller holds the dataset's lock."""
    if stored := [{"kind": row.kind, "at": row.at} | row.compact() for row in rows]:
        append_rows(path, stored)


def without_cases(rows: Iterable[dict[str, Any]], ids: Collection[str]) -> Iterator[dict[str, Any]]:
    """Yield the rows less what they hold of these cases. A kind that was named after one loses its name."""
    for row in rows:
        if row.get("case") not in ids:
            yield row
        elif row["kind"] == "mode":
            yield row | {"name": "(purged)", "case": ""}


class Modes:
    """What modes.jsonl says now, with renames, merges and undos applied."""

    def __init__(self, path: Path) -> None:
        rows = [_KINDS[row["kind"]].model_validate(row) for row in read_rows(path, mode_fault)]
        rows.sort(key=lambda row: row.at)
        undone = {row.target for row in rows if isinstance(row, Change) and row.kind == "undo"}
        self.named = {row.mode: row for row in reversed(rows) if isinstance(row, Mode)}
        self.assignments = {row.failure: row for row in rows if isinstance(row, Assignment)}
        self.changes = [r for r in rows if isinstance(r, Change) and r.kind != "undo" and r.id not in undone]
        self._merged: dict[str, str] = {}
        for change in self.changes:
            # Two branches may have merged two kinds into each other, and then the later merge has nothing to do.
            if change.kind == "merge" and (source := self.home(change.mode)) != (target := self.home(change.target)):
                self._merged[source] = target

    def home(self, id: str) -> str:
        """Return the kind that a kind has been merged into, or else itself."""
        while id in self._merged:
            id = self._merged[id]
        return id

    def changes_of(self, id: str) -> list[Change]:
        """List what people did with a kind and with those that were merged into it, oldest first."""
        return [change for change in self.changes if self.home(change.mode) == id]

    def given_name(self, id: str) -> str:
        """Return the name that a person gave a kind, if one did."""
        return next((c.text for c in reversed(self.changes) if (c.kind, c.mode) == ("rename", id)), "")
