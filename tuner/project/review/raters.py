"""Opens a project's ratings, and names the person who gives them."""

import getpass
from contextlib import suppress
from pathlib import Path

from tuner.core.errors import InputError
from tuner.core.git import GitError, run_git
from tuner.dataset.ratings import RatingStore
from tuner.loop.workspace import Workspace
from tuner.project.overview.masking import known_keys, report_mask


def open_ratings(workspace: Workspace) -> RatingStore:
    """Open the ratings, so that none of the project's keys is stored in one."""
    return RatingStore(workspace.cases, lambda: report_mask(known_keys(workspace)))


def rater_name(root: Path, given: str | None = None) -> str:
    """Return the name that was given, or else git's `user.name`, or else the login name."""
    if given is None:
        with suppress(GitError):
            given = run_git(root, "config", "user.name", allow=1).decode(errors="replace").strip()
        with suppress(OSError, KeyError):
            given = given or getpass.getuser()
    if not (name := " ".join((given or "").split())):
        raise InputError("Ratings need the name of who gives them.", "Give --rater NAME.")
    return name
