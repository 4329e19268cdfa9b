"""Reading one commit of a git repository, and giving a folder the history that leads up to it."""

import os
from collections.abc import Callable, Collection
from io import BytesIO
from pathlib import Path

from tuner.core.errors import InputError
from tuner.core.git import GitError, run_git
from tuner.core.scratch import scratch_folder
from tuner.sandbox.tree import MAX_BYTES, MAX_FILES, Executable, Link, Tree

_KINDS = {b"100755": Executable, b"120000": Link}
_MAIN = "refs/heads/main"
# The user's own settings could sign a commit, run a hook or change line ends. The fixed date keeps a commit's id.
_PLAIN = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_PLAIN |= dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2020-01-01T00:00:00Z")
_CONFIG = "[user]\n\tname = agent\n\temail = agent@example.invalid\n"


def commit_id(repo: Path, name: str) -> str:
    """Return the id of a commit, branch or tag, or "" if the folder has none of that name."""
    if not (repo / ".git").exists():
        return ""
    asked = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    return run_git(repo, *asked, allow=1).decode().strip()


def tree_at(repo: Path, commit: str, wanted: Callable[[str], bool]) -> Tree:
    """Read the wanted files of a commit. Submodules are left out."""
    entries = []
    for line in _lines(run_git(repo, "ls-tree", "-r", "-l", "-z", commit)):
        about, _, name = line.partition("\t")
        mode, kind, blob, size = about.encode().split()
        if kind == b"blob" and {"..", ".git"}.isdisjoint(name.lower().split("/")) and wanted(name):
            entries.append((name, _KINDS.get(mode, bytes), blob, int(size)))
    if len(entries) > MAX_FILES or sum(size for *_, size in entries) > MAX_BYTES:
        limit = f"{MAX_FILES:,} files or {MAX_BYTES >> 20} MB"
        raise InputError(f"Commit {commit[:10]} is over the limit of {limit}.", "Leave some out with `exclude`.")
    blobs = BytesIO(run_git(repo, "cat-file", "--batch", given=b"".join(blob + b"\n" for _, _, blob, _ in entries)))
    tree: Tree = {}
    for name, make, _, length in entries:
        if blobs.readline().endswith(b"missing\n"):
            raise GitError(f"{repo} lacks the contents of {name}.", "Use a full clone.")
        tree[name] = make(blobs.read(length + 1)[:-1])
    return tree


def copy_history(repo: Path, commit: str, work: Path, hidden: Callable[[str], bool]) -> None:
    """Make `work` a repository at `commit`, with no object that is not in its past, and with no hidden file in it.

    Commits keep their ids, unless a hidden file has to be taken out of them.
    """
    listing = ("log", "--format=", "--name-only", "-z", "--no-renames", "--no-show-signature", "--root", "-m", commit)
    secret = sorted(filter(hidden, set(_lines(run_git(repo, *listing)))))
    if not secret:
        _fetch(repo, commit, work)
        return
    with scratch_folder("history") as whole:
        _fetch(repo, commit, whole)
        paths = "".join(f":(exclude,literal){name}\n" for name in secret)
        export = ("fast-export", "--no-data", "--reencode=no", "--full-history", "--sparse", "--stdin")
        commits = _git(whole, *export, given=os.fsencode(f"{_MAIN}\n--\n{paths}"))
        _git(whole, "fast-import", "--quiet", "--force", given=commits)
        _fetch(whole, commit_id(whole, _MAIN), work)


def start_history(work: Path, names: Collection[str]) -> None:
    """Make a plain folder a repository with one commit of these files."""
    _init(work)
    _git(work, "update-index", "--add", "-z", "--stdin", given=os.fsencode("".join(f"{name}\0" for name in names)))
    _git(work, "commit", "--quiet", "--allow-empty", "--message", "Initial commit")


def keep_out_of_status(work: Path, present: Collection[str], laid_over: Collection[str]) -> None:
    """Have git overlook the files that were laid over or left out, so that it neither commits nor restores them."""
    known = _lines(_git(work, "ls-files", "-z"))
    overlooked = "".join(f"{name}\0" for name in known if name in laid_over or name not in present)
    _git(work, "update-index", "--skip-worktree", "-z", "--stdin", given=os.fsencode(overlooked))
    escaped = ("".join(f"\\{c}" if c in "\\*?[ " else c for c in name) for name in laid_over)
    (work / ".git/info").mkdir(exist_ok=True)
    (work / ".git/info/exclude").write_bytes(os.fsencode("".join(f"/{name}\n" for name in escaped)))


def unignored(work: Path) -> list[str]:
    """List the files that no .gitignore covers. The folder's own .git is not used, since its config can run code."""
    with scratch_folder("history") as empty:
        _init(empty)
        options = (f"--git-dir={empty}/.git", f"--work-tree={work}")
        return _lines(_git(work, *options, "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"))


def _fetch(repo: Path, commit: str, work: Path) -> None:
    _init(work, "sha256" if len(commit) > 40 else "sha1")
    quietly = ("--quiet", "--no-tags", "--update-shallow", "--no-write-fetch-head", "--no-auto-gc")
    run_git(work, "-c", "protocol.version=2", "fetch", *quietly, str(repo), commit)
    _git(work, "update-ref", _MAIN, commit)
    _git(work, "read-tree", _MAIN)


def _init(work: Path, hashes: str = "sha1") -> None:
    _git(work, "init", "--quiet", "--template=", "--initial-branch=main", f"--object-format={hashes}")
    with (work / ".git/config").open("a") as config:
        config.write(_CONFIG)


def _git(folder: Path, *arguments: str, given: bytes = b"") -> bytes:
    return run_git(folder, *arguments, given=given, env=_PLAIN)


def _lines(listed: bytes) -> list[str]:
    return [os.fsdecode(line) for line in listed.split(b"\0") if line]
