"""Reads and writes revisions.jsonl: every state that a case has had, numbered by place among that case's rows."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from tuner.core.errors import DamageError
from tuner.core.record import Record
from tuner.dataset.files import now
from tuner.dataset.lines import encode
from tuner.storage import durable
from tuner.storage.formats import FORMAT, require_known
from tuner.storage.logs import drop_torn_line

Head = tuple[int, str, int]
"""A case's latest revision: its number, its state, and its offset in the log."""


class Revision(Record):
    """One state of a case, with when and by which command it was recorded."""

    id: str
    rev: int
    at: str
    by: str
    case: dict[str, Any]


def append(log: Path, by: str, changes: Iterable[tuple[str, str, bytes]]) -> None:
    """Log changes, each given as the new state, the state that it follows, and the case's line."""
    start = encode({"format": FORMAT, "at": now(), "by": by})[:-1]
    drop_torn_line(log)
    durable.append_lines(
        log,
        (b'%b,"state":"%b","after":"%b","case":%b}' % (start, a.encode(), b.encode(), line) for a, b, line in changes),
    )


def rows(log: Path, holding: bytes = b"") -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the log's rows with their offsets. Lines without the bytes `holding` are passed over unparsed."""
    if not log.exists():
        return
    offset = 0
    with log.open("rb") as file:
        for number, line in enumerate(file, 1):
            if holding in line and not line.isspace():
                if row := _parse(line, log):
                    yield offset, row
                elif line.endswith(b"\n"):
                    raise DamageError(f"{log}, line {number}, is not a revision.")
            offset += len(line)


def heads(log: Path) -> dict[str, Head]:
    found: dict[str, Head] = {}
    for offset, row in rows(log):
        rev, state, _ = found.get(id := row["case"]["id"], (0, "", 0))
        # Two branches that made the same change made one revision.
        found[id] = (rev + (state != row["state"]), row["state"], offset)
    return found


def case_at(log: Path, offset: int) -> dict[str, Any]:
    with log.open("rb") as file:
        file.seek(offset)
        return dict(from_json(file.readline())["case"])


def history(log: Path, id: str | None = None) -> Iterator[Revision]:
    """Yield the revisions of one case or of all, oldest first."""
    latest: dict[str, tuple[int, str]] = {}
    for _, row in rows(log, b"" if id is None else encode(id)):
        rev, state = latest.get(name := row["case"]["id"], (0, ""))
        if id in (None, name) and state != row["state"]:
            latest[name] = (rev + 1, row["state"])
            yield Revision(id=name, rev=rev + 1, at=row["at"], by=row["by"], case=row["case"])


def of_cases(log: Path, ids: Iterable[str]) -> dict[str, list[dict[str, Any]]]:
    """Return the rows of each of these cases, oldest first."""
    found: dict[str, list[dict[str, Any]]] = {id: [] for id in ids}
    for _, row in rows(log):
        if row["case"]["id"] in found:
            found[row["case"]["id"]].append(row)
    return found


def _parse(line: bytes, log: Path) -> dict[str, Any] | None:
    try:
        row: dict[str, Any] = from_json(line)
        if row["format"] != FORMAT:
            require_known(row["format"], log)
        return row if row["case"]["id"] and row["state"] and row["at"] and row["by"] and "after" in row else None
    except (ValueError, KeyError, TypeError):
        return None
