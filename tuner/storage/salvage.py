"""Copying the rows that can still be read out of a damaged SQLite file."""

import shutil
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from tuner.storage.database import LOGS, TABLES, Database

_HEADER = 100
_BATCH = 256
_MISSES = 4000
"""Ever wider steps past unreadable rows, after which a table is given up. They span 200,000 rows."""
_UNREADABLE = (sqlite3.DatabaseError, UnicodeError, MemoryError)

Sound = Callable[[str, sqlite3.Row], bool]
"""Whether a row of that table is worth having."""


def salvage(damaged: Path, fresh: Database, sound: Sound, scratch: Path) -> dict[str, int]:
    """Copy the readable rows into `fresh`, and count them by table. `damaged` is read through a copy in `scratch`."""
    copy = scratch / "damaged.db"
    for suffix in ("", *LOGS):
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{damaged}{suffix}", f"{copy}{suffix}")
    if not _tables(copy):
        _renew_header(copy)
    saved = {}
    with closing(_open(copy)) as source, fresh.transaction() as target:
        for definition in _tables(copy).values():
            with suppress(*_UNREADABLE):  # Most exist already, and a definition may itself be damaged.
                target.execute(definition)
        for table, _ in target.execute(TABLES).fetchall():
            names = [column[1] for column in target.execute(f'PRAGMA table_info("{table}")')]
            saved[table] = sum(_insert(target, table, names, row, sound) for row in _rows(source, table))
    return saved


def _open(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None)
    connection.row_factory = sqlite3.Row
    # SQLite then puts up with a file that is shorter than its header says, and with a broken definition.
    with suppress(*_UNREADABLE):
        connection.execute("PRAGMA writable_schema = ON")
    return connection


def _tables(path: Path) -> dict[str, str]:
    found = {}
    with suppress(*_UNREADABLE), closing(_open(path)) as connection:
        for name, definition in connection.execute(TABLES):
            if isinstance(definition, str) and definition.startswith(f"CREATE TABLE {name} ("):
                found[name] = definition
    return found


def _renew_header(copy: Path) -> None:
    with closing(sqlite3.connect(":memory:")) as model:
        model.execute("CREATE TABLE any (thing)")
        header = bytearray(model.serialize()[:_HEADER])
    header[28:32] = bytes(4)  # The count of pages, which SQLite then takes from the file's size.
    with copy.open("r+b") as file:
        file.write(header)


def _rows(source: sqlite3.Connection, table: str) -> Iterator[sqlite3.Row]:
    """Yield a table's rows, each with its number first. Past a broken page, look for the next good number."""
    sql = f'SELECT rowid AS _row, * FROM "{table}" WHERE rowid >= ? ORDER BY rowid LIMIT ?'
    position, batch, misses = 0, _BATCH, 0
    while misses < _MISSES:
        try:
            rows = source.execute(sql, (position, batch)).fetchall()
        except _UNREADABLE as error:
            if str(error).startswith(("no such ", "file is not a database")):
                return
            if batch == 1:
                position, misses = position + 1 + misses**2 // 100_000, misses + 1
            batch = 1
            continue
        if not rows:
            return
        yield from rows
        position, batch, misses = max(position, rows[-1][0]) + 1, min(2 * batch, _BATCH), 0


def _insert(target: sqlite3.Connection, table: str, names: Sequence[str], row: sqlite3.Row, sound: Sound) -> int:
    """Insert a sound row by position, since a column's name may be damaged. Numbers stay, and so does the order."""
    if len(row) != len(names) + 1:
        return 0
    named = target.execute("SELECT " + ", ".join(f'? AS "{name}"' for name in names), row[1:]).fetchone()
    if not sound(table, named):
        return 0
    columns, marks = ", ".join(f'"{name}"' for name in names), ", ".join("?" * len(row))
    return target.execute(f'INSERT OR IGNORE INTO "{table}" (rowid, {columns}) VALUES ({marks})', row).rowcount
