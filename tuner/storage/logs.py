"""Files of JSON rows that only grow. Each row carries the format number, so a union merge keeps a log valid."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tuner.core.errors import TunerError
from tuner.storage import durable
from tuner.storage.formats import FORMAT, require_known

_BLOCK = 1 << 16


def encode_row(row: Mapping[str, Any]) -> bytes:
    return json.dumps({"format": FORMAT, **row}, ensure_ascii=False).encode("utf-8", "backslashreplace")


def read_rows(path: Path) -> Iterator[dict[str, Any]]:
    """Every row, without its format number. A last line that a crash cut short was never written."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            row = _parse(line)
            if row is None and not line.endswith(b"\n"):
                return
            if row is None:
                conflict = line.startswith((b"<<<<<<<", b"=======", b">>>>>>>"))
                hint = "Keep the rows of both sides and delete git's conflict markers."
                raise TunerError(
                    f"{path}, line {number}, is not a JSON row.",
                    hint if conflict else "Put the file back from git or a backup, or delete that line.",
                )
            require_known(row.pop("format", None), path)
            yield row


def append_rows(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """The caller holds whatever lock guards the log."""
    drop_torn_line(path)
    durable.append_lines(path, map(encode_row, rows))


def drop_torn_line(path: Path) -> None:
    if not path.exists():
        return
    with path.open("rb") as file:
        start, tail = file.seek(0, os.SEEK_END), b""
        while start and b"\n" not in tail:
            step = min(_BLOCK, start)
            start = file.seek(start - step)
            tail = file.read(step) + tail
    unended = tail.rpartition(b"\n")[2]
    if unended and _parse(unended) is None:
        durable.truncate(path, start + len(tail) - len(unended))


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        row = json.loads(line)
    except ValueError:
        return None
    return row if isinstance(row, dict) else None
