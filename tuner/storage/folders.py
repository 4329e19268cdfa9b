"""A new folder that appears whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tuner.storage import durable


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """A place to fill, which becomes `folder` if the block ends well. The rename fails rather than replace a file."""
    staging = folder.with_name(f".{secrets.token_hex(6)}{durable.TEMP_SUFFIX}")
    try:
        durable.make_folder(staging)
        yield staging
        for parent, _, names in os.walk(staging, topdown=False):
            for name in names:  # A library that wrote here has not synced its files.
                _sync(Path(parent, name))
            durable.sync_folder(Path(parent))
        if folder.is_dir():  # Windows renames onto no folder, even an empty one.
            folder.rmdir()
        durable.rename(staging, folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _sync(path: Path) -> None:
    durable.announce("fsync", path)
    with path.open("r+b") as file:
        os.fsync(file.fileno())
