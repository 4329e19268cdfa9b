"""The system and the evidence as a git commit holds them. Nothing is checked out."""

import os
import posixpath
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.core.errors import InputError, TunerError
from tuner.core.git import GitError, run_git, start_git
from tuner.core.layout import AGENTS_FILES, Layout
from tuner.core.places import file_of
from tuner.core.system import System
from tuner.core.usercode import SCRIPTS
from tuner.storage.objects import ObjectStore
from tuner.systems.bounds import parse_manifest
from tuner.systems.evidence import Evidence
from tuner.systems.gitfiles import top_of
from tuner.systems.history import History
from tuner.systems.prompts import Prompts
from tuner.systems.secrets import without_secrets
from tuner.systems.tracking import covers, tracked_places, union

_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\nsize \d+\n")
_LINK = "120000"
_MOST_LINKS = 8


@dataclass(frozen=True)
class Committed:
    """The system and the evidence that one git commit holds."""

    commit: str
    system: System
    evidence: Evidence | None


def read_ref(layout: Layout, ref: str, roots: Sequence[str], working: System, objects: ObjectStore) -> Committed | None:
    """Read the system and the evidence of a commit. Return None if there is no such ref, no repository or no git."""
    if not (top := top_of(layout.root)).joinpath(".git").exists() or not shutil.which("git"):
        return None
    try:
        named = run_git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}", allow=1)
    except GitError as error:
        raise TunerError(f"git cannot read '{ref}'. {error.message}", "Fix the repository, then try again.") from None
    if not (commit := named.decode().strip()):
        return None
    tree = _Tree(top, commit, layout.root, objects)
    recorded_roots, recorded = tree.last_version() or ([], working.files)
    roots = union(roots, recorded_roots) if recorded_roots else roots
    files = tree.files(roots)
    for place in tracked_places(roots):
        with suppress(InputError):  # The commit is older than that prompt.
            if data := tree.content(file_of(place)):
                files[place] = objects.put(Prompts(layout.root).read(place, data))
    if files.keys().isdisjoint(AGENTS_FILES):
        raise InputError(f"The commit {commit[:8]} ({ref}) has no agents.yaml here.", "Name a commit that has one.")
    files |= {p: sha for p, sha in recorded.items() if p not in files and _beyond_git(top, layout.root / file_of(p))}
    evidence = tree.store("systems/evidence.jsonl")
    system, _ = without_secrets(layout.root, roots, System(files, objects))
    return Committed(commit, system, Evidence(layout, objects.path(evidence)) if evidence else None)


def changed_code(root: Path, commit: str, roots: Sequence[str]) -> list[str]:
    """List the project's source files, outside the system, that the working tree changes or lacks from a commit."""
    listed = run_git(root, "diff", "--name-only", "--relative", "--diff-filter=MD", "--no-renames", "-z", commit, "--")
    paths = [path for path in os.fsdecode(listed).split("\0") if path.endswith(SCRIPTS) and not covers(roots, path)]
    return [path for path in paths if not _differs_only_in_prompts(root, commit, path, roots)]


def _differs_only_in_prompts(root: Path, commit: str, path: str, roots: Sequence[str]) -> bool:
    prompts, places = Prompts(root), [place for place in tracked_places(roots) if file_of(place) == path]
    with suppress(InputError):
        old = run_git(root, "cat-file", "blob", f"{commit}:./{path}") if places else b""
        return bool(places) and prompts.surroundings(places, old) == prompts.surroundings(places)
    return False


def _beyond_git(top: Path, file: Path) -> bool:
    """Tell whether no commit can hold a file, such as an ignored adapter. It was part of the system all the same."""
    try:
        return bool(run_git(top, "check-ignore", str(file.resolve()), allow=1))
    except GitError:  # It lies in a submodule, or behind a link that leaves the repository.
        return True


class _Tree:
    """The files of a commit. Paths are from the project's folder, which may lie anywhere in the repository."""

    def __init__(self, top: Path, commit: str, root: Path, objects: ObjectStore) -> None:
        self._objects = objects
        self._reader = start_git(top, "cat-file", "--batch")  # GitPython's own reader takes only SHA-1 names.
        self._folder = root.relative_to(top).as_posix()
        listed = os.fsdecode(run_git(top, "ls-tree", "-r", "-z", "--full-tree", commit)).split("\0")
        entries = ((facts.split(), path) for facts, _, path in (line.partition("\t") for line in listed if line))
        self._blobs = {path: (mode, blob) for (mode, kind, blob), path in entries if kind == "blob"}

    def files(self, roots: Sequence[str]) -> dict[str, str]:
        return {path: self._put(blob) for path, blob in self._walk(roots, self._folder, "", _MOST_LINKS)}

    def store(self, path: str) -> str | None:
        entry = self._blobs.get(posixpath.normpath(f"{self._folder}/{path}"))
        return self._put(entry[1]) if entry else None

    def content(self, path: str) -> bytes:
        entry = self._blobs.get(posixpath.normpath(f"{self._folder}/{path}"))
        return self._read(entry[1]) if entry else b""

    def last_version(self) -> tuple[Sequence[str], Mapping[str, str]] | None:
        """Return the roots and the files of the latest version, if `systems/` was committed."""
        with suppress(TunerError):
            if (log := self.store("systems/systems.jsonl")) and (head := History(self._objects.path(log)).head):
                self.store(f"systems/objects/{head.hash[:2]}/{head.hash[2:]}")
                return head.roots, parse_manifest(head.hash, self._objects.read(head.hash))
        return None

    def _walk(self, roots: Sequence[str], place: str, name: str, links: int) -> Iterator[tuple[str, str]]:
        """Yield the tracked files at or under `place`, named as if they lay at `name`. A link stands for its target."""
        prefix = "" if place == "." else f"{place}/"
        for path in [place] if place in self._blobs else [p for p in self._blobs if p.startswith(prefix)]:
            mode, blob = self._blobs[path]
            called = name if path == place else posixpath.join(name, path.removeprefix(prefix))
            if mode != _LINK and covers(roots, called):
                yield called, blob
            elif mode == _LINK and links and (covers(roots, called) or any(r.startswith(f"{called}/") for r in roots)):
                written = self._read(blob).decode(errors="replace")
                target = posixpath.normpath(posixpath.join(posixpath.dirname(path), written))
                if target != "." and not f"{path}/".startswith(f"{target}/"):
                    yield from self._walk(roots, target, called, links - 1)

    def _read(self, blob: str) -> bytes:
        self._reader.stdin.write(f"{blob}\n".encode())
        self._reader.stdin.flush()
        header = self._reader.stdout.readline().split()
        if len(header) != 3:
            raise TunerError(f"git lacks the object {blob[:8]}.", "Fetch the commit in full, then try again.")
        return bytes(self._reader.stdout.read(int(header[2]) + 1)[:-1])

    def _put(self, blob: str) -> str:
        """Store a blob and return its SHA-256. A Git LFS pointer already names its content by that."""
        data = self._read(blob)
        return pointer[1].decode() if (pointer := _LFS_POINTER.fullmatch(data)) else self._objects.put(data)
