"""Every try that this machine has made, with its trajectory."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from sqlite3 import Row
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from pydantic_core import from_json

from tuner.core.tries import Try
from tuner.storage.checksums import as_bytes, checksum
from tuner.storage.database import Database

_SCHEMA = """
CREATE TABLE IF NOT EXISTS tries (
    number INTEGER PRIMARY KEY, key TEXT NOT NULL, case_id TEXT NOT NULL, stage TEXT NOT NULL, body BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS tries_by_key ON tries (key);
CREATE INDEX IF NOT EXISTS tries_by_case ON tries (case_id);
"""
_SELECT = f"SELECT {as_bytes('key', 'case_id', 'stage', 'body')} FROM tries"
_PAGE = 2000
_SMALL_WINDOW = 12
"""In bits. For a short try, setting up zlib's usual tables takes several times as long as the packing."""
_HEAD = 200
"""Bytes of a try's JSON that reach past `system`, not counting the case's id."""


@dataclass(frozen=True)
class StoredTry:
    """A try, with the stage that it was made for."""

    stage: str
    result: Try


class Heading(NamedTuple):
    """What tells a stored try from the others."""

    number: int
    case: str
    key: str
    system: str


_HEADINGS: WeakKeyDictionary[Database, dict[tuple[int, bytes], Heading]] = WeakKeyDictionary()
"""Those that were read, for a report's next refresh. They go by the key too, since a purge frees numbers."""


class TryStore:
    """Stores tries in state.db, each under the hash of all that it rested on."""

    def __init__(self, database: Database) -> None:
        database.define(_SCHEMA)
        self._database = database

    def get(self, key: str) -> Try | None:
        """Find the latest try under a key. A damaged one counts as none, so it is made again."""
        rows = self._database.peek(f"{_SELECT} WHERE key = ? ORDER BY number DESC LIMIT 1", (key,))
        return next((Try.model_validate_json(data) for _, data in _intact(rows, key)), None)

    def put(self, key: str, stage: str, result: Try) -> None:
        self.queue(key, stage, result)()

    def queue(self, key: str, stage: str, result: Try) -> Callable[[], None]:
        """Store a try with the next commit, and return a function that waits until it is on the disk."""
        sql, body = "INSERT INTO tries (key, case_id, stage, body) VALUES (?, ?, ?, ?)", pack(result)
        body += checksum(body, key, result.case, stage).encode()
        return self._database.queue(lambda: self._database.execute(sql, (key, result.case, stage, body)))

    def flush(self) -> None:
        self._database.flush()

    def latest(self, most: int) -> list[Try]:
        """List the latest tries, newest first."""
        rows = self._database.query(f"{_SELECT} ORDER BY number DESC LIMIT ?", (most,))
        return [Try.model_validate_json(data) for _, data in _intact(rows)]

    def of_case(self, case: str) -> list[StoredTry]:
        rows = self._database.query(f"{_SELECT} WHERE case_id = ? ORDER BY number", (case,))
        return [StoredTry(stage, Try.model_validate_json(data)) for stage, data in _intact(rows)]

    def headings(self) -> Iterator[Heading]:
        """Yield every try's heading, oldest first, unpacking no trajectory and keeping no read open for long."""
        known, last = _HEADINGS.setdefault(self._database, {}), 0
        sql = f"SELECT number, {as_bytes('key')}, case_id, body FROM tries WHERE number > ? ORDER BY number LIMIT ?"
        while rows := self._database.query(sql, (last, _PAGE)):
            for last, key, case, body in rows:
                if (last, key) not in known:
                    head = from_json(zlib.decompressobj().decompress(body, _HEAD + 6 * len(case)), allow_partial=True)
                    known[last, key] = Heading(last, case, head["key"], head["system"])
                yield known[last, key]

    def apart(self, number: int) -> tuple[StoredTry, list[dict[str, Any]]] | None:
        """A try without its messages, and those as JSON data: making records of them is most of the cost."""
        for stage, unpacked in _intact(self._database.query(f"{_SELECT} WHERE number = ?", (number,))):
            data = from_json(unpacked)
            messages = data.get("trajectory", {}).pop("messages", [])
            return StoredTry(stage, Try.model_validate(data)), messages
        return None


def pack(result: Try) -> bytes:
    data = result.model_dump_json(exclude_defaults=True).encode()
    if len(data) > 1 << _SMALL_WINDOW:
        return zlib.compress(data, 1)
    packer = zlib.compressobj(1, wbits=_SMALL_WINDOW, memLevel=4)
    return packer.compress(data) + packer.flush()


def unpack(row: Row, key: str | None = None) -> bytes:
    """A try's JSON. Raises `ValueError` or `zlib.error` if the row is damaged, or was not stored under `key`."""
    unpacker, body = zlib.decompressobj(), row["body"]
    data, found = unpacker.decompress(body), unpacker.unused_data  # Format 1 has only zlib's own checksum.
    wanted = found and checksum(body[: -len(found)], key or row["key"], row["case_id"], row["stage"]).encode()
    if not unpacker.eof or found != wanted:
        raise ValueError("The try does not match its checksum.")
    return data


def _intact(rows: list[Row], key: str | None = None) -> Iterator[tuple[str, bytes]]:
    """The stage and the JSON of each that is not damaged."""
    for row in rows:
        with suppress(ValueError, TypeError, zlib.error):
            yield row["stage"].decode(), unpack(row, key)
