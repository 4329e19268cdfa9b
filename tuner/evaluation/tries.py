"""Every try that this machine has made, with its trajectory."""

import zlib
from dataclasses import dataclass

from tuner.core.tries import Try
from tuner.storage.database import Database

_SCHEMA = """
CREATE TABLE IF NOT EXISTS tries (
    number INTEGER PRIMARY KEY, key TEXT NOT NULL, case_id TEXT NOT NULL, stage TEXT NOT NULL, body BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS tries_by_key ON tries (key);
CREATE INDEX IF NOT EXISTS tries_by_case ON tries (case_id);
"""


@dataclass(frozen=True)
class StoredTry:
    stage: str
    result: Try


class TryStore:
    def __init__(self, database: Database) -> None:
        database.define(_SCHEMA)
        self._database = database

    def get(self, key: str) -> Try | None:
        rows = self._database.query("SELECT body FROM tries WHERE key = ? ORDER BY number DESC LIMIT 1", (key,))
        return unpack(rows[0]["body"]) if rows else None

    def put(self, key: str, stage: str, result: Try) -> None:
        row = (key, result.case, stage, pack(result))
        self._database.execute("INSERT INTO tries (key, case_id, stage, body) VALUES (?, ?, ?, ?)", row)

    def latest(self, most: int) -> list[Try]:
        """Newest first."""
        rows = self._database.query("SELECT body FROM tries ORDER BY number DESC LIMIT ?", (most,))
        return [unpack(row["body"]) for row in rows]

    def of_case(self, case: str) -> list[StoredTry]:
        rows = self._database.query("SELECT stage, body FROM tries WHERE case_id = ? ORDER BY number", (case,))
        return [StoredTry(row["stage"], unpack(row["body"])) for row in rows]


def pack(result: Try) -> bytes:
    return zlib.compress(result.model_dump_json(exclude_defaults=True).encode(), 1)


def unpack(body: bytes) -> Try:
    return Try.model_validate_json(zlib.decompress(body))
