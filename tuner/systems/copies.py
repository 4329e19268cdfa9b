"""Earlier copies of the project's files, in git. They are read as stored, so none of git's filters runs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from git import Git


def committed(root: Path, path: str) -> bytes:
    """As the last commit has it, or else empty."""
    with _asking(root) as git:
        if git:
            return _blob(git, f"HEAD:./{path}")
    return b""


def ever_committed(root: Path, path: str) -> Iterator[bytes]:
    """Each content that it has had on any branch, the latest first."""
    with _asking(root) as git:
        if git:
            listed = git.rev_list("--all", "--full-history", "--objects", "--", f":(literal){path}")
            for id, _, name in (line.partition(" ") for line in listed.split("\n")):
                if f"/{name}".endswith(f"/{path}"):
                    yield _blob(git, id)


@contextmanager
def _asking(root: Path) -> Iterator[Git | None]:
    """Whatever git cannot answer, it has no copy of."""
    try:
        import git
    except ImportError:  # GitPython raises this where git itself is not installed.
        yield None
        return
    asked = git.Git(root)
    # Fetching a blob that a partial clone lacks would run whatever command the repository's config names.
    asked.update_environment(GIT_ALLOW_PROTOCOL="", GIT_NO_LAZY_FETCH="1")
    with suppress(git.GitError):
        yield asked


def _blob(git: Git, name: str) -> bytes:
    return bytes(git.cat_file("blob", name, stdout_as_string=False, strip_newline_in_stdout=False))
