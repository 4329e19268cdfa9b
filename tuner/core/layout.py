"""Where things lie in a user's project."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.core.errors import InputError

SETTINGS_FILES = ("tuner.yaml", "tuner.yml")
AGENTS_FILES = ("agents.yaml", "agents.yml")
SYSTEM_ROOTS = (*AGENTS_FILES, "agents", "adapters")

_CROWDED = (
    *(".tuner", ".tuner/indexes", ".tuner/journal", ".tuner/journal/aside"),
    *(".tuner/candidates", ".tuner/candidates/large", "systems/objects", "systems/objects/large"),
)
"""Folders in which everything is tuner's."""
_OWN = (
    *("systems", "systems/systems.jsonl", "systems/evidence.jsonl", "dataset"),
    *(f"dataset/{log}.jsonl" for log in ("cases", "revisions", "splits", "notes", "sources", "purged")),
    *(f"dataset/{log}.jsonl" for log in ("ratings", "audits", "modes")),
)


@dataclass(frozen=True)
class Layout:
    """The paths of tuner's files and folders in one project."""

    root: Path

    @classmethod
    def find(cls, start: Path) -> "Layout":
        """Return the project at `start`, or the nearest one above it."""
        start = start.resolve()
        if not start.is_dir():
            raise InputError(f"There is no folder {start}.", "Check the path, or make a project with `tuner init`.")
        for folder in (start, *start.parents):
            if any((folder / name).is_file() for name in SETTINGS_FILES):
                _refuse_links(folder)
                return cls(folder)
        raise InputError(
            f"There is no tuner.yaml in {start} or above it.",
            "Name the project with -C DIR, or make one with `tuner init --example support`.",
        )

    @property
    def settings(self) -> Path:
        paths = [self.root / name for name in SETTINGS_FILES]
        return next((path for path in paths if path.is_file()), paths[0])

    @property
    def dataset(self) -> Path:
        return self.root / "dataset"

    @property
    def systems(self) -> Path:
        return self.root / "systems"

    @property
    def local(self) -> Path:
        """This machine's own state, which git does not carry."""
        return self.root / ".tuner"

    @property
    def state(self) -> Path:
        return self.local / "state.db"

    @property
    def state_made(self) -> Path:
        """An empty file, by which a deleted `state` is told from one that never was."""
        return self.local / "state.made"

    @property
    def state_lost(self) -> Path:
        """A marker that exists from when `state` is found deleted until a repair."""
        return self.local / "state.lost"

    @property
    def damaged(self) -> Path:
        return self.local / "damaged"

    @property
    def use_lock(self) -> Path:
        """The lock shared by all that use `state` or the candidates' objects. `gc` and a repair hold it alone."""
        return self.local / "use.lock"

    @property
    def indexes(self) -> Path:
        return self.local / "indexes"

    def scratch(self, lever: str) -> Path:
        return self.local / "levers" / lever

    @property
    def stop(self) -> Path:
        return self.local / "stop"

    @property
    def lock(self) -> Path:
        return self.local / "loop.lock"

    @property
    def pulse(self) -> Path:
        return self.local / "pulse.json"

    @property
    def heartbeat_lock(self) -> Path:
        """The lock held while the heartbeat is a live process's. Other commands than `start` take `lock` too."""
        return self.local / "pulse.lock"

    @property
    def attempt(self) -> Path:
        return self.local / "attempt.json"

    @property
    def events(self) -> Path:
        return self.local / "events.jsonl"

    @property
    def errors(self) -> Path:
        return self.local / "stderr.log"

    @property
    def crash(self) -> Path:
        return self.local / "crash.log"


def _refuse_links(root: Path) -> None:
    """Raise if one of tuner's own paths is a link. git carries links, and even a report writes a lock or an index."""
    for link in _links(root):
        raise InputError(
            f"{link.relative_to(root).as_posix()} is a link to {link.readlink()}, and tuner would write through it.",
            "Delete the link. If you made it yourself, put what it leads to in its place.",
        )


def _links(root: Path) -> Iterator[Path]:
    yield from filter(Path.is_symlink, (root / path for path in (*_OWN, *_CROWDED)))
    for folder in _CROWDED:
        with suppress(OSError), os.scandir(root / folder) as entries:
            yield from (Path(entry) for entry in entries if entry.is_symlink())


def starters() -> dict[str, Path]:
    """Map each starter's name to its folder, which is inside the package in a wheel and beside it in a checkout."""
    package = Path(__file__).parents[1]
    home = package / "starters" if (package / "starters").is_dir() else package.parent
    return {file.parent.name: file.parent for file in sorted(home.glob("systems/*/tuner.yaml"))}
