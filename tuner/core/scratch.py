"""Temporary folders whose names show that tuner made them, so that `gc` never takes a user's folder for one."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tuner.core.hashing import digest

_NAME = re.compile(r"(tuner-[a-z]+-[0-9a-f]{4})([0-9a-f]{8})[a-z0-9_]{8}")


@contextmanager
def scratch_folder(kind: str) -> Iterator[Path]:
    """Make an empty folder for the block. If a kill leaves it behind, `gc` deletes it after a day."""
    with tempfile.TemporaryDirectory(prefix=scratch_prefix(kind), ignore_cleanup_errors=True) as folder:
        yield Path(folder).resolve()


def scratch_prefix(kind: str) -> str:
    """Begin the name of a temporary folder, for `tempfile` to end."""
    start = f"tuner-{kind}-{os.urandom(2).hex()}"
    return start + _checksum(start)


def is_scratch(name: str) -> bool:
    """Tell whether `scratch_folder` gave a folder this name."""
    return bool((found := _NAME.fullmatch(name)) and found[2] == _checksum(found[1]))


def _checksum(start: str) -> str:
    return digest(start)[:8]
