"""OS locks: a dead process holds nothing. The files are never deleted, since that would let two holders in."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tuner.core.errors import LockedError
from tuner.storage import durable


@contextmanager
def locked(path: Path, *, wait: float, busy: str, hint: str = "Try again when it has finished.") -> Iterator[None]:
    """Hold the lock, or raise `LockedError(busy)` after `wait` seconds."""
    import portalocker

    durable.make_folder(path.parent)
    lock = portalocker.Lock(path, timeout=wait, check_interval=0.02)
    try:
        lock.acquire()
    except portalocker.LockException:
        raise LockedError(busy, hint) from None
    try:
        yield
    finally:
        lock.release()


def is_locked(path: Path) -> bool:
    """Probes with a shared lock, so that two readers do not take each other for a writer."""
    if not path.exists():
        return False
    with path.open("rb") as file:
        return not _can_share(file)


def _can_share(file: BinaryIO) -> bool:
    if sys.platform == "win32":
        import portalocker

        try:
            portalocker.lock(file, portalocker.LockFlags.SHARED | portalocker.LockFlags.NON_BLOCKING)
        except portalocker.LockException:
            return False
        portalocker.unlock(file)
    else:
        import fcntl  # What portalocker calls. Importing that would add a third to `status`.

        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return False
        fcntl.flock(file, fcntl.LOCK_UN)
    return True
