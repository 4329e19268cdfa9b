"""SQLite, shared between threads and between processes."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from tuner.storage import durable
from tuner.storage.checksums import seal
from tuner.storage.disk import is_on_network, is_writable
from tuner.storage.formats import FORMAT, require_known
from tuner.storage.grouping import GroupCommit

Result = TypeVar("Result")
_BUSY_TIMEOUT = 60.0
_UNAVAILABLE = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
)
LOGS = ("-wal", "-journal")
"""The endings of the files that SQLite needs beside a database after a crash."""
TABLES = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
_SEALED_WITH = {"replies": "key, backend, model, stage, case_id", "rounds": "case_id, key, number, state"}


class Database:
    """One SQLite file. A commit is on the disk when it returns, unless the file is `derived` and can be rebuilt.

    `alone` is for a caller that keeps everyone else out. It needs no shared memory, and so opens on a full disk.
    """

    def __init__(self, path: Path, *, derived: bool = False, alone: bool = False) -> None:
        durable.make_folder(path.parent)
        self.path = path
        self._lock = threading.RLock()
        self._connection = _connect(path)
        self._has_written = False
        self._writer: int | None = None
        """The thread that has a transaction open."""
        self._group = GroupCommit(self.transaction)
        self._reader: sqlite3.Connection | None = None
        self._reading = threading.Lock()
        try:
            if alone:
                self.query("PRAGMA locking_mode = EXCLUSIVE")
            self._prepare(derived)
        except BaseException:
            self._connection.close()
            raise

    def define(self, schema: str) -> None:
        """Run a store's `CREATE … IF NOT EXISTS` statements."""
        with self._lock:
            self._connection.executescript(schema)

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[sqlite3.Row]:
        with self._lock:
            return self._connection.execute(sql, values).fetchall()

    def peek(self, sql: str, values: Sequence[Any] = ()) -> list[sqlite3.Row]:
        """Run a query without waiting for another thread's commit. Not for a database in memory."""
        if self._writer == threading.get_ident():
            return self.query(sql, values)
        with self._reading:
            self._reader = self._reader or _connect(self.path)
            return self._reader.execute(sql, values).fetchall()

    def queue(self, work: Callable[[], Result]) -> Callable[[], Result]:
        """Have `work` done, all or nothing and by any thread, in a commit that it shares with other queued work.

        The function that this returns waits for that commit, and then returns or raises what `work` did.
        """
        if self._writer == threading.get_ident():
            result = work()
            return lambda: result
        return self._group.add(work)

    def flush(self) -> None:
        """Commit the queued work that nobody has waited for."""
        self._group.flush()

    def execute(self, sql: str, values: Sequence[Any] = ()) -> None:
        with self.transaction() as connection:
            connection.execute(sql, values)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Run the block all or nothing. One that is opened inside another joins it."""
        with self._lock:
            if self._connection.in_transaction:
                yield self._connection
                return
            self._connection.execute("BEGIN IMMEDIATE")
            try:
                self._writer = threading.get_ident()
                yield self._connection
                durable.announce("commit", self.path)
                self._connection.commit()
                self._has_written = True
            except BaseException:
                self._connection.rollback()
                raise
            finally:
                self._writer = None

    def shrink(self) -> None:
        """Give the space of deleted rows back. While it works, it needs as much again as the rows that stay."""
        durable.announce("vacuum", self.path)
        self.query("VACUUM")
        self.query("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock, self._reading:
            if self._reader:
                self._reader.close()
            if self._has_written:  # Closing copies SQLite's log into the file, which is a durable write of its own.
                self._has_written = False
                durable.announce("checkpoint", Path(f"{self.path}-wal"))
            self._connection.close()

    def _prepare(self, derived: bool) -> None:
        found = self.query("PRAGMA user_version")[0][0]
        require_known(found, self.path)
        self.query(f"PRAGMA synchronous = {'NORMAL' if derived else 'FULL'}")
        self.query("PRAGMA fullfsync = ON")  # Only macOS heeds it.
        # Write-ahead logging needs shared memory, which a network drive cannot give.
        mode = "delete" if is_on_network(self.path) else "wal"
        if found and self.query("PRAGMA journal_mode")[0][0] != mode:
            with suppress(sqlite3.OperationalError):  # It was moved here. A later command, alone with it, will do.
                self.query(f"PRAGMA journal_mode = {mode}")
        if 0 < found < FORMAT:
            # One that is read-only or damaged can still be read, or repaired, as it is.
            with suppress(sqlite3.DatabaseError), self.transaction() as connection:
                _migrate(connection, derived=derived)
        deadline = time.monotonic() + _BUSY_TIMEOUT
        while not found:
            try:
                self.query(f"PRAGMA journal_mode = {mode}")
                self.query(f"PRAGMA user_version = {FORMAT}")
                return
            except sqlite3.OperationalError as error:
                # Switching to WAL does not wait for another process that is doing the same.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)


def logs_of(path: Path) -> list[Path]:
    return [log for suffix in LOGS if (log := Path(f"{path}{suffix}")).exists()]


def is_unavailable(error: BaseException) -> bool:
    """Tell whether the disk or another process is an error's cause, and not what the file holds."""
    return (getattr(error, "sqlite_errorcode", None) or 0) & 0xFF in _UNAVAILABLE


def _connect(path: Path) -> sqlite3.Connection:
    # Merely to read, SQLite makes files beside the database. Where it cannot, and none is there, nobody is writing.
    frozen = path.exists() and not logs_of(path) and not is_writable(path.parent)
    name = f"{path.resolve().as_uri()}?immutable=1" if frozen else path
    connection = sqlite3.connect(name, timeout=_BUSY_TIMEOUT, isolation_level=None, check_same_thread=False, uri=frozen)
    connection.row_factory = sqlite3.Row
    return connection


def _migrate(connection: sqlite3.Connection, *, derived: bool) -> None:
    """Bring an older format up to date: empty an index, or give rows checksums. The caller holds a transaction."""
    if connection.execute("PRAGMA user_version").fetchone()[0] >= FORMAT:  # Another process was first.
        return
    connection.create_function("seal", -1, seal)
    for table, _ in connection.execute(TABLES).fetchall():
        if derived:
            connection.execute(f'DROP TABLE "{table}"')
        elif columns := _SEALED_WITH.get(table):
            connection.execute(f"""UPDATE {table} SET body = seal(body, {columns}) WHERE body NOT LIKE '{{"sum":%'""")
        if table == "replies" and not derived:
            # Format 1 did not note a back end's variables and imports, so they are taken to be those that it next has.
            connection.execute("INSERT OR IGNORE INTO served SELECT DISTINCT 'heir of ' || backend, '' FROM replies")
    connection.execute(f"PRAGMA user_version = {FORMAT}")
