"""What may be written to the working files. Rows, manifests and even the journal can come with a clone."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from tuner.core.errors import TunerError
from tuner.core.paths import on_disk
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
        raise TunerError(f"Object {hash} is not a version's list of files.", "Put systems/ back from git or a backup.")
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


def require_unlinked(folder: Path, paths: Iterable[str]) -> None:
    for path in paths:
        if any((folder / above).is_symlink() for above in on_disk(Path(), path).parents[:-1]):
            raise TunerError(
                f"{path} is reached through a link, and tuner writes only inside the project.",
                "Replace the linked folder with a real one, then run the command again.",
            )


def is_sound(folder: Path, intent: Intent) -> bool:
    """Whether tuner could have written it."""
    try:
        require_inside(folder, Version.model_validate(intent.row).roots, (change.path for change in intent.changes), "")
    except (TunerError, ValueError):
        return False
    return True
