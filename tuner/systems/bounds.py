"""Guards what may be written to the working files, since rows, manifests and the journal can come with a clone."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from tuner.core.errors import TunerError
from tuner.core.places import file_of
from tuner.storage.journal import Intent
from tuner.systems.history import Version
from tuner.systems.tracking import covers, is_in_environment, root_problem

_UNCHANGED = "Nothing was changed."


def parse_manifest(hash: str, data: bytes) -> dict[str, str]:
    try:
        files = json.loads(data)
    except (ValueError, RecursionError):
        files = None
    if not isinstance(files, dict) or not all(isinstance(sha, str) for sha in files.values()):
        raise TunerError(
            f"Object {hash} is not a version's list of files.", "Restore the systems/ folder from git or a backup."
        )
    return files


def require_inside(folder: Path, roots: Sequence[str], paths: Iterable[str], name: str) -> None:
    for root in roots:
        if cause := root_problem(root):
            raise TunerError(f"{name} claims to track {root}, which {cause}.", _UNCHANGED)
    for path in paths:
        if not covers(roots, path):
            raise TunerError(f"{name} holds {path}, which is outside its tracked paths.", _UNCHANGED)
        if is_in_environment(folder, path):
            raise TunerError(f"{name} would change {path}, which lies in a Python environment.", _UNCHANGED)


def require_unlinked(folder: Path, paths: Iterable[str], error: type[TunerError] = TunerError) -> None:
    """Refuse to replace a linked file: that would cut the link, and writing through it would change another file."""
    for path in map(file_of, paths):
        file = folder / path
        if any((folder / above).is_symlink() for above in Path(path).parents[:-1]):
            raise error(
                f"{path} is reached through a link, and tuner does not write through one.",
                "Replace the linked folder with a real one, then run the command again.",
            )
        if file.is_symlink() or _is_hard_link(folder, file):
            kind = f"a link to {file.readlink()}" if file.is_symlink() else "a hard link"
            raise error(
                f"{path} is {kind}, and changing it would break the link.",
                "Replace it with a real copy. To keep sharing it, make the other path a symbolic link to this file.",
            )


def _is_hard_link(folder: Path, file: Path) -> bool:
    """Tell whether a file has another name, other than a link that a cut-short change left in the journal."""
    others = file.stat().st_nlink - 1 if file.is_file() else 0
    return others > 0 and others > sum(map(file.samefile, folder.glob(".tuner/journal/aside/*")))


def is_sound(folder: Path, intent: Intent) -> bool:
    """Tell whether tuner could have written this intent: it changes only tracked paths."""
    try:
        require_inside(folder, Version.model_validate(intent.row).roots, (change.path for change in intent.changes), "")
    except (TunerError, ValueError):
        return False
    return True
