"""The files under dataset/, and how to tell cheaply that one has changed."""

import time
from datetime import UTC, datetime
from pathlib import Path

_TICK = 0.011
"""Longer than the step of the clock that stamps files."""


class Files:
    """The paths of the files under dataset/."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cases = folder / "cases.jsonl"
        self.revisions = folder / "revisions.jsonl"
        self.splits = folder / "splits.jsonl"
        self.notes = folder / "notes.jsonl"
        self.ratings = folder / "ratings.jsonl"
        self.audits = folder / "audits.jsonl"
        self.modes = folder / "modes.jsonl"
        self.sources = folder / "sources.jsonl"
        self.purged = folder / "purged.jsonl"

    def logs_signature(self) -> str:
        return f"{signature(self.revisions)} {signature(self.splits)}"


def signature(path: Path) -> str:
    try:
        found = path.stat()
    except FileNotFoundError:
        return "-"
    return f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}:{found.st_ino}"


def firm_signature(path: Path) -> str:
    """Return a file's signature once the tick in which it was written is over: an edit within it would not show."""
    found = signature(path)
    if found != "-" and 0 <= (age := time.time() - path.stat().st_ctime) < _TICK:
        time.sleep(_TICK - age)
    return found


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
