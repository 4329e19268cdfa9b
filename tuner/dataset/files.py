"""The files under dataset/, and how to tell cheaply that one has changed."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

_TICK = 0.011
"""Longer than the step of the clock that stamps files."""


@dataclass(frozen=True)
class Files:
    folder: Path

    @property
    def cases(self) -> Path:
        return self.folder / "cases.jsonl"

    @property
    def revisions(self) -> Path:
        return self.folder / "revisions.jsonl"

    @property
    def splits(self) -> Path:
        return self.folder / "splits.jsonl"

    @property
    def notes(self) -> Path:
        return self.folder / "notes.jsonl"

    @property
    def sources(self) -> Path:
        return self.folder / "sources.jsonl"

    @property
    def purged(self) -> Path:
        return self.folder / "purged.jsonl"

    def logs_signature(self) -> str:
        return f"{signature(self.revisions)} {signature(self.splits)}"


def signature(path: Path) -> str:
    try:
        found = path.stat()
    except FileNotFoundError:
        return "-"
    return f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}:{found.st_ino}"


def firm_signature(path: Path) -> str:
    """Waits out the tick in which the file was written: a second edit within it would look like none."""
    found = signature(path)
    if found != "-" and 0 <= (age := time.time() - path.stat().st_ctime) < _TICK:
        time.sleep(_TICK - age)
    return found


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
