"""The reply store. Each reply is written before it is used, under the hash of the whole request."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from sqlite3 import Row

from tuner.core.hashing import canonical, hash_bytes
from tuner.core.messages import Reply, Request
from tuner.models.connection import Connection
from tuner.storage.checksums import as_bytes, seal, unseal
from tuner.storage.database import Database

_SCHEMA = """
CREATE TABLE IF NOT EXISTS replies (
    key TEXT PRIMARY KEY, backend TEXT NOT NULL, model TEXT NOT NULL, stage TEXT NOT NULL, case_id TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS served (backend TEXT PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS quirks (backend TEXT NOT NULL, quirk TEXT NOT NULL, PRIMARY KEY (backend, quirk));
"""
_GET = f"SELECT {as_bytes('key', 'backend', 'model', 'stage', 'case_id', 'body')} FROM replies WHERE key = ?"


@dataclass(frozen=True)
class Call:
    """A request on its way, with what it is for."""

    key: str
    connection: Connection
    request: Request
    stage: str
    case: str
    step: str | None = None
    """What it is booked under, in place of the meter's step."""

    @property
    def backend(self) -> str:
        return self.connection.name

    @property
    def model(self) -> str:
        return self.connection.route.model.name

    @property
    def is_analysts(self) -> bool:
        return self.request.model == "analyst"


def reply_key(backend: str, request: Request, draw: str, attempt: int) -> str:
    """Hash all that decides a reply.

    `backend` stands for endpoint, model, revision and dtype. The name that a config gives the model is left out.
    """
    asked = request.model_dump(mode="json", exclude_defaults=True, exclude={"model", "adapter", "case"})
    return hash_bytes(canonical([backend, request.adapter and request.adapter.hash, asked, draw, attempt]))


def read_reply(row: Row, key: str | None = None) -> Reply:
    """Read a stored reply. Raises `ValueError` if the row is damaged, or was not stored under `key`."""
    columns = (key or row["key"], row["backend"], row["model"], row["stage"], row["case_id"])
    return Reply.model_validate_json(unseal(row["body"], *columns))


class ReplyStore:
    """Stores replies by key, and for each back end its quirks and the model that last answered."""

    def __init__(self, database: Database) -> None:
        database.define(_SCHEMA)
        self._database = database
        self._served = {row["backend"]: row["name"] for row in database.query("SELECT * FROM served")}
        self._quirks = {(row["backend"], row["quirk"]) for row in database.query("SELECT * FROM quirks")}

    def get(self, key: str) -> Reply | None:
        """Return the stored reply. A damaged one counts as none, so it is asked for again."""
        for row in self._database.peek(_GET, (key,)):
            with suppress(ValueError):
                return read_reply(row, key)
        return None

    def put(self, answered: Sequence[tuple[Call, Reply]]) -> list[Reply]:
        """Store replies in one transaction. Where another process was first, its reply is the one returned."""
        kept = []
        with self._database.transaction() as connection:
            for call, reply in answered:
                columns = (call.key, call.backend, call.model, call.stage, call.case)
                row, earlier = (*columns, seal(reply.model_dump_json(), *columns)), None
                fresh = connection.execute("INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?, ?, ?)", row).rowcount
                if not fresh and not (earlier := self.get(call.key)):  # It is damaged.
                    connection.execute("REPLACE INTO replies VALUES (?, ?, ?, ?, ?, ?)", row)
                kept.append(earlier or reply)
                self.note_served(call.backend, reply.served_by)
        return kept

    def adopt(self, other: "ReplyStore") -> None:
        """Copy in the replies of another store."""
        rows = other._database.query("SELECT * FROM replies")
        with self._database.transaction() as connection:
            connection.executemany("INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?, ?, ?)", map(tuple, rows))

    def note_served(self, backend: str, served_by: str) -> None:
        if served_by and self._served.get(backend) != served_by:
            self._database.execute("REPLACE INTO served VALUES (?, ?)", (backend, served_by))
            self._served[backend] = served_by

    def inherits(self, backend: str, former: str) -> bool:
        """Whether the replies of format 1 under the name `former` are this back end's: the first to ask gets them."""
        if self._served.get(heir := f"heir of {former}") == "":
            self.note_served(heir, backend)
        return backend != former and self._served.get(heir) == backend

    def serving(self, backend: str) -> str:
        """Name the model that last answered for this back end, or return an empty string."""
        return str(self._served.get(backend, ""))

    def is_current(self, backend: str, served_by: str) -> bool:
        return not served_by or self.serving(backend) in ("", served_by)

    def quirks(self, backend: str) -> frozenset[str]:
        """Return the ways in which requests have had to be changed for this back end to take them."""
        return frozenset(quirk for name, quirk in self._quirks if name == backend)

    def add_quirks(self, backend: str, quirks: frozenset[str]) -> list[str]:
        """Remember quirks that worked, and return those that are new."""
        if not quirks:
            return []
        with self._database.transaction() as connection:
            rows = {(backend, quirk) for quirk in quirks} - self._quirks
            connection.executemany("INSERT OR IGNORE INTO quirks VALUES (?, ?)", rows)
            self._quirks = self._quirks | rows
        return sorted(quirk for _, quirk in rows)

    def forget_quirks(self, backend: str) -> None:
        self._database.execute("DELETE FROM quirks WHERE backend = ?", (backend,))
        self._quirks = {row for row in self._quirks if row[0] != backend}
