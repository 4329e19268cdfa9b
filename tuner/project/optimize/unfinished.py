"""Keeps the temporary project of an `optimize` call until its proof, so that the same call can go on with it."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from tuner.core.errors import LockedError
from tuner.core.record import Record
from tuner.core.scratch import scratch_prefix
from tuner.storage import durable
from tuner.storage.locks import locked

_MARK = "unfinished.json"


class Mark(Record):
    """Tells which calls may go on with a folder's run."""

    start: str
    """A hash of the prompts and the seed."""
    setup: str
    """A hash of the cases and the settings."""
    states: dict[str, list[str]]
    """For each function, the state that its replies are stored under, and others that are known to stand for it.

    A function may change its own state, as by counting its calls, so that at the end of each call is among them.
    """

    def after(self, earlier: "Mark") -> "Mark":
        """Return this mark with the earlier one's states for each function that has not changed since."""
        same = {name: old for name, new in self.states.items() if new[0] in (old := earlier.states.get(name, []))}
        return self.model_copy(update={"states": self.states | same})

    def adding(self, states: Mapping[str, str]) -> "Mark":
        more = {name: list(dict.fromkeys([*known, states[name]])) for name, known in self.states.items()}
        return self.model_copy(update={"states": more})

    def write(self, folder: Path) -> None:
        durable.write_atomic(folder / _MARK, self.model_dump_json().encode())


def new_folder(held: ExitStack) -> Path:
    """Make a folder that outlasts this process, and lock it until `held` closes."""
    folder = Path(tempfile.mkdtemp(prefix=scratch_prefix("optimize"))).resolve()
    held.enter_context(locked(folder / "lock", wait=0, busy=""))
    return folder


def take_over(mark: Mark, held: ExitStack) -> tuple[Path, Mark] | None:
    """Find and lock the latest folder in which the same task, in the same state, left the same prompts unfinished."""
    for folder in sorted(_folders(), key=lambda found: found[1], reverse=True):
        with suppress(OSError, ValueError, LockedError):
            if _is_related(mark, folder[0]):
                held.enter_context(locked(folder[0] / "lock", wait=0, busy=""))
                return folder[0], _read(folder[0])  # Its run may have ended meanwhile.
    return None


def discard(folder: Path) -> None:
    (folder / _MARK).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


def _folders() -> Iterator[tuple[Path, float]]:
    """List this user's folders with their times. Another's could name any code as its provider."""
    for folder in Path(tempfile.gettempdir()).glob("tuner-optimize-*"):
        with suppress(OSError):
            if os.name == "nt" or folder.lstat().st_uid == os.getuid():
                yield folder.resolve(), (folder / _MARK).stat().st_mtime


def _is_related(mark: Mark, folder: Path) -> bool:
    earlier = _read(folder)
    return earlier.start == mark.start and mark.states["task"][0] in earlier.states["task"]


def _read(folder: Path) -> Mark:
    return Mark.model_validate_json((folder / _MARK).read_bytes())
