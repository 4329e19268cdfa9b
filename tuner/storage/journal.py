"""A change to several files and a log, all or nothing: the intent is written first, and carried out until done."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from pydantic import ValidationError

from tuner.core.errors import DamageError, InputError, TunerError
from tuner.core.hashing import digest, hash_bytes, hash_file
from tuner.core.places import file_of, is_place
from tuner.core.record import Record
from tuner.storage import durable
from tuner.storage.aside import Aside
from tuner.storage.logs import append_rows, encode_row, read_rows
from tuner.storage.objects import ObjectStore, copy_checked


class FileChange(Record):
    """One file's hash before and after a change, or None for no file. Both are stored before the intent is written."""

    path: str
    before: str | None
    after: str | None
    executable: bool | None = None


class Intent(Record):
    """A planned change: the files to replace, and the row to log."""

    changes: list[FileChange]
    row: dict[str, Any]
    """What the log gets once the files are in place. It has an `id`."""
    follows: str | None
    """The id of the log's last row when the change began."""


class Parts(Protocol):
    """Reads and writes a text that is only a part of its file. `data` is the content of that file."""

    def read(self, place: str, data: bytes, /) -> bytes: ...

    def written(self, place: str, text: bytes, data: bytes, /, *, remember: bool) -> bytes: ...


class Journal:
    """Carries out a change to several files, and finishes it after a kill. The caller holds the writer's lock."""

    def __init__(self, root: Path, folder: Path, log: Path, objects: ObjectStore, parts: Parts) -> None:
        self._root = root
        self._file = folder / "intent.json"
        self._aside = folder / "aside"
        self._log = log
        self._objects = objects
        self._parts = parts

    @property
    def pending(self) -> bool:
        return self._file.exists()

    def intent(self) -> Intent:
        """Read the change that is pending."""
        try:
            return Intent.model_validate(next(read_rows(self._file)))
        except (StopIteration, ValidationError, DamageError):
            name = self._file.relative_to(self._root).as_posix()
            raise DamageError(f"{name} is damaged, so a change that was cut short cannot be finished.") from None

    def abandon(self, aside: Aside) -> None:
        """Move the pending change aside. The files stay as it left them."""
        for path in (*self._aside.glob("*"), self._file):
            aside.move(path)

    def commit(self, intent: Intent) -> list[str]:
        removed = {self._root / change.path for change in intent.changes if change.after is None}
        for change in intent.changes:
            path = self._confine(change.path)
            if change.after and (staying := [file for file in _in_the_way(path) if file not in removed]):
                raise TunerError(
                    f"{staying[0].relative_to(self._root).as_posix()} is in the way of the file {change.path}.",
                    "No file was changed. Move it, then run the command again.",
                )
        durable.write_atomic(self._file, encode_row(intent.model_dump(mode="json")) + b"\n")
        return self.recover()

    def recover(self) -> list[str]:
        """Finish the change that was begun, if any. Returns the paths that somebody else edited meanwhile."""
        if not self.pending:
            return []
        intent = self.intent()
        # A merge repeats a row that both branches made, and only its first place counts.
        ids = list(dict.fromkeys(row.get("id") for row in read_rows(self._log)))
        edited = []
        # Any other last row means that the change is done, or that the user has moved to another branch.
        if (ids[-1] if ids else None) == intent.follows:
            # Removals go first: a file may be giving way to a folder of the same name.
            ordered = sorted(intent.changes, key=lambda change: change.after is not None)
            edited = [change.path for change in ordered if not self._apply(change)]
            append_rows(self._log, [intent.row])
        durable.remove(self._file)
        return edited

    def _apply(self, change: FileChange) -> bool:
        path = self._confine(file_of(change.path))
        aside = self._aside / digest(change.path, change.before, change.after)
        if is_place(change.path):
            return self._apply_inside(path, change, aside)
        now = hash_file(path) if path.is_file() else None
        if now not in (change.before, change.after) or (change.after and _in_the_way(path)):
            return False
        if now == change.before:
            self._replace(path, change, aside)
        if aside.exists():
            # The link aside catches an edit that landed between the look at the file and its replacement.
            if hash_file(aside) not in (change.before, change.after):
                durable.rename(aside, path)
                return False
            aside.unlink()
        if change.after is None:
            self._prune(path.parent)
        return True

    def _apply_inside(self, path: Path, change: FileChange, aside: Path) -> bool:
        """Change a prompt inside a file. The rest of the file is taken as it is now, whatever was done to it."""
        if change.after is None:
            return True
        try:
            _set_aside(path, aside)
            data = aside.read_bytes()
            if (now := hash_bytes(self._parts.read(change.path, data))) == change.before != change.after:
                text = self._objects.read(change.after)
                durable.write_atomic(path, self._parts.written(change.path, text, data, remember=True))
                if aside.read_bytes() != data:
                    durable.rename(aside, path)
                    return False
            return now in (change.before, change.after)
        except (InputError, FileNotFoundError):
            return False
        finally:
            aside.unlink(missing_ok=True)

    def _replace(self, path: Path, change: FileChange, aside: Path) -> None:
        if change.before is not None:
            _set_aside(path, aside)
        if change.after is None:
            durable.remove(path)
        else:
            if path.is_dir() and not path.is_symlink():
                for folder in sorted([path, *path.rglob("*")], reverse=True):
                    folder.rmdir()
            with self._objects.path(change.after).open("rb") as source:
                copy_checked(source, path, change.after, executable=change.executable)

    def _confine(self, relative: str) -> Path:
        path, inner = self._root / relative, Path(relative)
        if inner.is_absolute() or ".." in inner.parts or path.parent.resolve() != self._root.resolve() / inner.parent:
            raise TunerError(
                f"{relative} is reached through a link, and tuner writes only inside the project.",
                "Replace the linked folder with a real one, then run the command again.",
            )
        return path

    def _prune(self, folder: Path) -> None:
        with suppress(OSError):
            while folder != self._root:
                folder.rmdir()
                folder = folder.parent


def _in_the_way(path: Path) -> list[Path]:
    """List the files in a folder of that name, or a file where one of its folders should be."""
    if path.is_dir():
        return sorted(inside for inside in path.rglob("*") if inside.is_symlink() or not inside.is_dir())
    return [parent for parent in path.parents if parent.is_file()]


def _set_aside(path: Path, aside: Path) -> None:
    aside.parent.mkdir(parents=True, exist_ok=True)
    aside.unlink(missing_ok=True)
    try:
        os.link(path.resolve(), aside)
    except OSError:
        shutil.copy2(path, aside)
