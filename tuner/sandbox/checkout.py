"""The checkout that a coding agent works in, and what it changed there."""

import os
from collections.abc import Collection, Iterator
from difflib import unified_diff
from pathlib import Path

from tuner.core.text import decode
from tuner.sandbox.history import commit_id, copy_history, keep_out_of_status, start_history, unignored
from tuner.sandbox.repo import LEFT_OUT, Repo, matches
from tuner.sandbox.tree import Changes, Link, Tree, changes_between, overlaid, read_tree, write_tree

_FIXED_TIME = 1_577_836_800
_LONGEST_COMPARED = 500_000
_LONGEST_PART = 20_000
_LONGEST_DIFF = 100_000


class Checkout:
    """A repository's files and history in a new folder, less what is hidden, with other files laid over them."""

    def __init__(self, repo: Repo, work: Path, over: Changes, private: Collection[Path]) -> None:
        """`private` are more files and folders to hide, where the repo holds them."""
        self._work = work
        inside = (path.relative_to(repo.folder) for path in {*private, *repo.private} if repo.folder in path.parents)
        paths, globs = tuple(f"{path.as_posix()}/" for path in inside), repo.manifest.hidden

        def hidden(name: str) -> bool:
            return f"{name}/".startswith(paths) or matches(name, [*globs, ".env"])

        shown = {name: data for name, data in repo.tree().items() if not hidden(name)}
        self._start = overlaid(shown, over)
        work.mkdir()
        write_tree(work, self._start)
        if commit := repo.manifest.commit or commit_id(repo.folder, "HEAD"):
            copy_history(repo.folder, commit, work, hidden)
        else:
            start_history(work, [name for name in self._start if name not in over])
        keep_out_of_status(work, self._start, over)
        # A listing of the folder is then the same in each try, and so the model's stored reply to it is found.
        for path in (work, *work.rglob("*")):
            os.utime(path, (_FIXED_TIME, _FIXED_TIME), follow_symlinks=False)

    def changes(self) -> dict[str, bytes | None]:
        """Compare the files with the start, whether they were committed or not. New ones that git ignores are left."""
        new = (name for name in unignored(self._work) if not matches(name, [*LEFT_OUT, "node_modules"]))
        return changes_between(self._start, read_tree(self._work, {*self._start, *new}))

    def diff(self, changes: Changes) -> str:
        parts = ("\n".join(_diff(name, self._start, data)) for name, data in changes.items())
        return _cut("\n".join(_cut(part, _LONGEST_PART) for part in parts), _LONGEST_DIFF)


def _diff(name: str, start: Tree, new: bytes | None) -> Iterator[str]:
    old = start.get(name)
    yield "--- /dev/null" if old is None else f"--- a/{name}"
    yield "+++ /dev/null" if new is None else f"+++ b/{name}"
    if isinstance(new, Link):
        yield f"(a link to {decode(new)})"
    elif old == new:
        yield "(its mode changed)"
    elif any(b"\0" in data or len(data) > _LONGEST_COMPARED for data in (old, new) if data):
        yield "(a binary or large file)"
    else:
        yield from list(unified_diff(decode(old or b"").splitlines(), decode(new or b"").splitlines(), lineterm=""))[2:]


def _cut(text: str, most: int) -> str:
    text = text.encode(errors="replace").decode()
    return text if len(text) <= most else f"{text[:most]}\n[{len(text) - most:,} more characters]"
