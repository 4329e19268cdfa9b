"""The one way that tuner changes a file: whole or not at all, and on the disk before the call returns."""

import errno
import os
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tuner.core.errors import TunerError

TEMP_SUFFIX = ".tuner-tmp"
_READERS_SECONDS = 10.0

hooks: list[Callable[[str, Path], None]] = []
"""Each is called just before every effect, with its name and path. Tests watch the order or inject faults here."""

anchors: list[Path] = []
"""The folders of projects that are in use. One that is gone was moved, and must not be made again."""


def require_in_place(folder: Path) -> None:
    if folder in anchors and not folder.is_dir():
        raise TunerError(f"{folder} was moved or deleted.", "If it was moved, run the command again there.")


def announce(effect: str, path: Path) -> None:
    for hook in hooks:
        hook(effect, path)


@contextmanager
def replacing(path: Path, *, executable: bool | None = None) -> Iterator[BinaryIO]:
    """Open a file to write to, which takes the place of `path`, and its permissions, if the block ends well."""
    make_folder(path.parent)
    temporary = path.with_name(f".{os.urandom(6).hex()}{TEMP_SUFFIX}")
    try:
        announce("write", path)
        with _naming(path), temporary.open("xb") as file:
            yield file
            _set_mode(temporary, path, executable)
            _sync(file, path)
        rename(temporary, path)
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_atomic(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def append_lines(path: Path, lines: Iterable[bytes]) -> None:
    """Add lines, given without their line ends. The caller holds whatever lock guards the file."""
    make_folder(path.parent)
    size = path.stat().st_size if path.exists() else 0
    announce("append", path)
    try:
        with _naming(path), path.open("a+b") as file:
            if size:
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":
                    file.write(b"\n")
            file.writelines(line + b"\n" for line in lines)
            _sync(file, path)
    except OSError:
        with suppress(OSError):  # A full disk takes part of a line.
            os.truncate(path, size)
        raise
    if not size:
        sync_folder(path.parent)


def truncate(path: Path, size: int) -> None:
    announce("truncate", path)
    with path.open("r+b") as file:
        file.truncate(size)
        _sync(file, path)


def rename(source: Path, target: Path) -> None:
    make_folder(target.parent)
    announce("rename", target)
    after_readers(lambda: source.replace(target))
    sync_folder(target.parent)


def remove(path: Path) -> None:
    announce("remove", path)
    with suppress(FileNotFoundError):
        after_readers(path.unlink)
        sync_folder(path.parent)


def after_readers(change: Callable[[], object]) -> None:
    """Replace or delete a file. Windows refuses while a reader or a virus scanner has it open, so wait for them."""
    deadline = time.monotonic() + (_READERS_SECONDS if sys.platform == "win32" else 0)
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            change()
            return
        time.sleep(0.02)
    change()


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        require_in_place(folder)
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    announce("fsync-folder", folder)
    if os.name == "nt":  # Windows cannot open a folder.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put the path into an `OSError`, since a write to an open file fails without saying which."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


def _sync(file: BinaryIO, path: Path) -> None:
    file.flush()
    announce("fsync", path)
    _fsync(file.fileno())


def _fsync(descriptor: int) -> None:
    """Wait until the data is on the disk. On macOS, `fsync` stops at the drive's cache."""
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:  # A network drive may not offer it.
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):
                raise
    os.fsync(descriptor)


def _set_mode(temporary: Path, path: Path, executable: bool | None) -> None:
    mode = stat.S_IMODE((path if path.is_file() else temporary).stat().st_mode)
    if executable is not None:
        mode = mode | (mode & 0o444) >> 2 if executable else mode & ~0o111
    temporary.chmod(mode)


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """Yield a place to fill, which becomes `folder` if the block ends well. It never replaces a file."""
    staging = folder.with_name(f".{os.urandom(6).hex()}{TEMP_SUFFIX}")
    try:
        make_folder(staging)
        yield staging
        for parent, _, names in os.walk(staging, topdown=False):
            for name in names:  # A library that wrote here has not synced its files.
                with Path(parent, name).open("r+b") as file:
                    _sync(file, Path(parent, name))
            sync_folder(Path(parent))
        if folder.is_dir():  # Windows renames onto no folder, even an empty one.
            folder.rmdir()
        rename(staging, folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
