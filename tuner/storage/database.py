"""SQLite, shared between threads and between processes."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tuner.storage import durable
from tuner.storage.formats import FORMAT, require_known

_PATIENCE = 60.0


class Database:
    """A commit is on the disk when it returns, unless the file is `derived` and so can be rebuilt."""

    def __init__(self, path: Path, *, derived: bool = False) -> None:
        durable.make_folder(path.parent)
        self.path = path
        self._lock = threading.RLock()
        self._connection = sqlite3.connect(path, timeout=_PATIENCE, isolation_level=None, check_same_thread=False)
        self._connection.row_factory = sqlite3.Row
        try:
            self._prepare(derived)
        except BaseException:
            self._connection.close()
            raise

    def define(self, schema: str) -> None:
        """Each store brings its own `CREATE … IF NOT EXISTS` statements."""
        with self._lock:
            self._connection.executescript(schema)

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[sqlite3.Row]:
        with self._lock:
            return self._connection.execute(sql, values).fetchall()

    def execute(self, sql: str, values: Sequence[Any] = ()) -> None:
        with self.transaction() as connection:
            connection.execute(sql, values)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All or nothing. One that is opened inside another joins it."""
        with self._lock:
            if self._connection.in_transaction:
                yield self._connection
                return
            self._connection.execute("BEGIN IMMEDIATE")
            try:
                yield self._connection
                durable.announce("commit", self.path)
                self._connection.commit()
            except BaseException:
                self._connection.rollback()
                raise

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _prepare(self, derived: bool) -> None:
        found = self.query("PRAGMA user_version")[0][0]
        require_known(found, self.path)
        self.query(f"PRAGMA synchronous = {'NORMAL' if derived else 'FULL'}")
        deadline = time.monotonic() + _PATIENCE
        while not found:
            try:
                self.query("PRAGMA journal_mode = WAL")
                self.query(f"PRAGMA user_version = {FORMAT}")
                return
            except sqlite3.OperationalError as error:
                # Switching to WAL does not wait for another process that is doing the same.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
