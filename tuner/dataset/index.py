"""The SQLite index of the cases. Everything in it can be rebuilt from dataset/."""

import gc
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tuner.core.case import Split, key_of, twin_key_of
from tuner.core.hashing import digest
from tuner.core.wording import Variables, lone_variables, wording_of
from tuner.dataset.lines import Draft
from tuner.dataset.variables import UsedVariables
from tuner.storage import durable
from tuner.storage.database import LOGS, Database

# `seats` holds each case's `SplitAssignment`, with `dealt` for `assigned`. `twin` is the duplicate key.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS cases (
    pos INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, rev INTEGER, state TEXT, key TEXT, twin TEXT, class TEXT,
    grp TEXT, given TEXT, active INTEGER, gradable INTEGER, listed INTEGER, line BLOB,
    words TEXT, rest TEXT, answer TEXT);
CREATE TABLE IF NOT EXISTS seats (
    pos INTEGER PRIMARY KEY, split TEXT, dealt TEXT, seen INTEGER, contested INTEGER, family TEXT, unit TEXT);
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT);
PRAGMA cache_size = -131072;
PRAGMA journal_size_limit = 4194304;
"""
_PAGE = 5000
Item = TypeVar("Item")


class Entry(NamedTuple):
    """What the loop needs to know of an active case, without its text."""

    id: str
    rev: int
    key: str
    class_: str
    split: Split
    gradable: bool
    contested: bool
    """It has a duplicate or a near-duplicate in another split, so gate and proof leave it out."""

    @classmethod
    def of(cls, row: Sequence[Any]) -> "Entry":
        return cls(row[0], row[1], row[2], row[3], row[4], bool(row[5]), bool(row[6]))


class StoredCase(NamedTuple):
    """A case as the index holds it."""

    pos: int
    id: str
    rev: int
    state: str
    line: bytes
    split: Split
    listed: bool
    """False once its line was deleted from cases.jsonl."""


class _BulkDatabase(Database):
    def _prepare(self, derived: bool) -> None:
        # Large pages and plain tuples: a million rows pass through here at a time.
        self._connection.row_factory = None
        self.query("PRAGMA page_size = 16384")
        super()._prepare(derived)


class Index:
    """Holds every case and its split in SQLite, for quick reading. `CaseStore` keeps it up to date."""

    def __init__(self, path: Path) -> None:
        self.variables = UsedVariables()
        self.db = _BulkDatabase(path, derived=True)
        try:
            self.db.define(_SCHEMA)
        except BaseException:
            self.db.close()
            raise

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Open a transaction with Python's collector off: it would walk a million live rows again and again."""
        enabled = gc.isenabled()
        gc.disable()
        try:
            with self.db.transaction():
                yield
        finally:
            if enabled:
                gc.enable()

    def facts(self) -> dict[str, str]:
        return {row[0]: row[1] for row in self.db.query("SELECT name, value FROM facts")}

    def record(self, **facts: str) -> None:
        self.write("INSERT OR REPLACE INTO facts VALUES (?, ?)", facts.items())

    def write(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.db.transaction() as connection:
            connection.executemany(sql, rows)

    def put(self, cases: Iterable[tuple[int, Draft, int, bool]]) -> None:
        """Store cases, each with its place, its revision and whether it is listed."""
        rows, last = [row_of(*case, variables=self.variables) for case in cases], self.last()
        # OR FAIL spares SQLite the copy of each page that REPLACE makes for every row.
        self.write("DELETE FROM cases WHERE pos = ?", [row[:1] for row in rows if row[0] <= last])
        self.write("INSERT OR FAIL INTO cases VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)", rows)

    def clear(self) -> None:
        for table in ("cases", "seats", "facts"):
            self.db.execute(f"DELETE FROM {table}")

    def last(self) -> int:
        return int(self.db.query("SELECT coalesce(max(pos), 0) FROM cases")[0][0])

    def find(self, id: str) -> StoredCase | None:
        return next(iter(self._select("id = ?", id)), None)

    def with_stem(self, id: str) -> list[StoredCase]:
        """Return the case with this id, and those whose ids add a `-suffix` to it."""
        return self._select("id >= ? AND id < ?", id, id + ".")

    def scan(self, columns: str, where: str = "1", values: Sequence[Any] = (), after: int = 0) -> Iterator[sqlite3.Row]:
        """Yield rows in file order, a page at a time. `pos` follows the columns that were asked for."""
        sql = (
            f"SELECT {columns}, pos FROM cases LEFT JOIN seats USING (pos) "
            f"WHERE pos > ? AND ({where}) ORDER BY pos LIMIT {_PAGE}"
        )
        while page := self.db.query(sql, (after, *values)):
            yield from page
            after = page[-1][-1]

    def text(self) -> Iterator[bytes]:
        """Yield what cases.jsonl should hold, in blocks."""
        sql = "SELECT line FROM cases WHERE listed AND pos > ? AND pos <= ? ORDER BY pos"
        for start in range(0, self.last(), _PAGE):
            if rows := self.db.query(sql, (start, start + _PAGE)):
                yield b"\n".join([row[0] for row in rows]) + b"\n"

    def _select(self, where: str, *values: str) -> list[StoredCase]:
        columns = "pos, id, rev, state, line, coalesce(split, 'train'), listed"
        rows = self.db.query(f"SELECT {columns} FROM cases LEFT JOIN seats USING (pos) WHERE {where}", values)
        return [StoredCase(*row) for row in rows]


def row_of(
    pos: int, draft: Draft, rev: int, listed: bool = True, variables: Variables = lone_variables
) -> tuple[Any, ...]:
    """Build a case's row. Flags are ints and the line is a bytearray, which sqlite3 binds without an adapter."""
    content = draft.content
    return (
        pos,
        draft.id,
        rev,
        draft.state,
        key_of(content),
        duplicate_key_of(content, variables),
        content.get("class", ""),
        content.get("group", ""),
        draft.given,
        0 if draft.retired else 1,
        1 if draft.gradable else 0,
        1 if listed else 0,
        bytearray(draft.line()),
        *wording_of(content, variables),
    )


def duplicate_key_of(content: Mapping[str, Any], variables: Variables) -> str:
    """Compute `Case.twin_key`, but with the variables that the model gets."""
    if content.get("input") and (used := variables(content)):
        return digest(twin_key_of(content), used)
    return twin_key_of(content)


def pages(rows: Iterable[Item], size: int = _PAGE) -> Iterator[list[Item]]:
    stream = iter(rows)
    while page := list(islice(stream, size)):
        yield page


def in_batches(rows: Iterable[Item]) -> Iterator[Item]:
    """Yield the same rows, read ahead in batches, so that each stage of an import stays in the processor's cache."""
    return chain.from_iterable(pages(rows, 200))


def is_damage(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or str(error).startswith("no such ")


def discard(path: Path) -> None:
    for suffix in (*LOGS, "-shm", ""):
        durable.remove(path.with_name(path.name + suffix))
