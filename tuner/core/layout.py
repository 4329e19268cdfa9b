"""Where things lie in a user's project."""

from dataclasses import dataclass
from pathlib import Path

from tuner.core.errors import InputError

SETTINGS_FILES = ("tuner.yaml", "tuner.yml")
AGENTS_FILES = ("agents.yaml", "agents.yml")
SYSTEM_ROOTS = (*AGENTS_FILES, "agents", "adapters")


@dataclass(frozen=True)
class Layout:
    root: Path

    @classmethod
    def find(cls, start: Path) -> "Layout":
        """The project at `start`, or the nearest one above it."""
        start = start.resolve()
        if not start.is_dir():
            raise InputError(f"There is no folder {start}.", "Check the path, or make a project with `tuner init`.")
        for folder in (start, *start.parents):
            if any((folder / name).is_file() for name in SETTINGS_FILES):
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
    def pulse_lock(self) -> Path:
        """Held while the pulse is that of a live process. Other commands than `start` take `lock` too."""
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
