"""The files of a folder, held in memory: each path with its bytes, whose class says what kind of file it is."""

import os
import stat
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from tuner.core.errors import LimitError

MAX_FILES = 20_000
MAX_BYTES = 100 << 20

Tree = dict[str, bytes]
Changes = Mapping[str, bytes | None]
"""New contents by path. None stands for a file that was deleted."""


class Executable(bytes):
    """The contents of a file that may be run."""


class Link(bytes):
    """The target of a symbolic link."""


def changes_between(before: Tree, after: Tree) -> dict[str, bytes | None]:
    pairs = ((name, before.get(name), after.get(name)) for name in sorted({*before, *after}))
    return {name: new for name, old, new in pairs if (old, type(old)) != (new, type(new))}


def overlaid(tree: Tree, changes: Changes) -> Tree:
    """Apply changes. A file that takes the place of a folder removes it, and the other way round."""
    written = {name: data for name, data in changes.items() if data is not None}
    folders = {folder for name in written for folder in _folders(name)}
    kept = (name for name in tree if name not in changes and name not in folders)
    return {name: tree[name] for name in kept if written.keys().isdisjoint(_folders(name))} | written


def write_tree(folder: Path, tree: Mapping[str, bytes]) -> None:
    """Write files into an empty folder. Links come last, so that nothing is written through one."""
    for name in tree:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for name, data in sorted(tree.items(), key=lambda entry: isinstance(entry[1], Link)):
        if isinstance(data, Link):
            (folder / name).symlink_to(os.fsdecode(data))
            continue
        (folder / name).write_bytes(data)
        if isinstance(data, Executable):
            (folder / name).chmod(0o755)


def read_tree(folder: Path, names: Iterable[str] | None = None) -> Tree:
    """Read these files, or all, from a folder that a model has written to. No link is followed."""
    tree: Tree = {}
    size, folder = 0, folder.resolve()
    for name in sorted(_walk(folder) if names is None else names):
        path = folder / name
        if os.path.realpath(path.parent) != str(path.parent) or not os.path.lexists(path):
            continue
        status = path.lstat()
        size += status.st_size
        if size > 2 * MAX_BYTES or len(tree) > 2 * MAX_FILES:
            raise LimitError(f"The try left more than {2 * MAX_FILES:,} files or {MAX_BYTES >> 19} MB.")
        if stat.S_ISLNK(status.st_mode):
            tree[name] = Link(os.fsencode(path.readlink()))
        elif stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK):
            tree[name] = (Executable if status.st_mode & stat.S_IXUSR else bytes)(path.read_bytes())
    return tree


def packed(changes: Changes) -> Any:
    """Turn files into JSON data, so that a trajectory can carry them to the graders."""
    return {
        b64encode(os.fsencode(name)).decode(): data if data is None else [type(data).__name__, b64encode(data).decode()]
        for name, data in changes.items()
    }


def unpacked(data: Any) -> Changes:
    kinds = {kind.__name__: kind for kind in (bytes, Executable, Link)}
    entries = (data or {}).items()
    return {os.fsdecode(b64decode(name)): file and kinds[file[0]](b64decode(file[1])) for name, file in entries}


def _walk(folder: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__"]
        yield from (Path(parent, name).relative_to(folder).as_posix() for name in (*folders, *files))


def _folders(name: str) -> Iterator[str]:
    return map(str, PurePosixPath(name).parents)
