"""Files that only tell what is going on. They outlast a kill, but are not worth an fsync."""

from contextlib import suppress
from pathlib import Path

from tuner.storage.durable import TEMP_SUFFIX, after_readers
from tuner.storage.logs import drop_torn_line


def overwrite(path: Path, data: bytes) -> None:
    """Replace a file so that a reader sees the old content or the new. There is one writer at a time."""
    temporary = path.with_name(f".{path.name}{TEMP_SUFFIX}")
    temporary.write_bytes(data)
    after_readers(lambda: temporary.replace(path))


class RotatingLog:
    """Appends lines to a file. Past `most` bytes it becomes `NAME.1`, in place of the one before."""

    def __init__(self, path: Path, most: int) -> None:
        self._path, self._most = path, most
        drop_torn_line(path)

    def append(self, line: bytes) -> None:
        with self._path.open("ab") as file:
            file.write(line + b"\n")
            is_full = file.tell() > self._most
        if is_full:
            with suppress(PermissionError):  # On Windows, someone is following it. The next line tries again.
                self._path.replace(self._path.with_name(f"{self._path.name}.1"))
