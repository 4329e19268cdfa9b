"""Telling from its size and times, without reading it, that a file has not changed."""

import os

_TICK_NS = 100_000_000
"""Well over the step of the clock that stamps files."""
_COARSE_TICK_NS = 2_000_000_000
_COARSE_NS = 10_000_000


def mark(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def is_settled(status: os.stat_result, now: int) -> bool:
    """Whether any edit after `now`, in nanoseconds, will move the mark. Round times suggest a file system like FAT."""
    is_coarse = not (status.st_mtime_ns % _COARSE_NS and status.st_ctime_ns % _COARSE_NS)
    changed = status.st_mtime_ns if os.name == "nt" else status.st_ctime_ns  # On Windows, ctime is the creation.
    return now - changed > (_COARSE_TICK_NS if is_coarse else _TICK_NS)
