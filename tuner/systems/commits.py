"""A git commit for each kept version: the system as that version has it, and the history up to it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import PurePosixPath

from tuner.core.errors import InputError
from tuner.core.hashing import hash_bytes, hash_file
from tuner.core.layout import AGENTS_FILES
from tuner.core.places import file_of, is_place
from tuner.core.text import clip
from tuner.storage.objects import LARGE
from tuner.systems.git import Changes, Entry, Repository
from tuner.systems.history import Version
from tuner.systems.prompts import Prompts
from tuner.systems.store import VersionStore
from tuner.systems.tracking import covers
from tuner.systems.working import scan

_TRAILER = "Tuner-Version: "
_LOG, _EVIDENCE, _OBJECTS = "systems/systems.jsonl", "systems/evidence.jsonl", "systems/objects/"
_FILE, _PROGRAM = "100644", "100755"
_SEARCHED = 500


@dataclass(frozen=True)
class Commit:
    """The git commit that was made for a version."""

    version: str
    hash: str
    too_large: list[str]
    """Files of the system that were left out."""


class Committer:
    """Commits kept versions to git. It refuses at once a project whose versions could not be committed."""

    def __init__(self, versions: VersionStore) -> None:
        self._versions, self._root = versions, versions.layout.root
        self._git = Repository(self._root)
        self._git.require_identity()
        ignored = self._git.ignored(name for name in AGENTS_FILES if (self._root / name).exists())
        if ignored and not ignored & self._git.index().keys():
            raise InputError(f"git ignores {min(ignored)}.", "Take it out of .gitignore, or use --no-commit.")

    def catch_up(self, after: str) -> Iterator[Commit]:
        """Commit each version that was kept since the row `after`, unless git has it or a later one."""
        versions = self._versions.history.versions
        later = [
            version for number, row in enumerate(versions) if row.id == after for version in versions[number + 1 :]
        ]
        if any(version.origin == "apply" for version in later):
            known = self._known()
            last = max((number for number, version in enumerate(later) if version.id in known), default=-1)
            yield from (self._commit(version) for version in later[last + 1 :] if version.origin == "apply")

    def _known(self) -> str:
        """Return text with the id of each version that git has: the log, and messages in case that is ignored."""
        if (head := self._git.head()) is None:
            return ""
        log = self._git.tree(head).get(_LOG)
        return self._git.messages(head, _SEARCHED) + (self._git.read(_LOG, log).decode(errors="replace") if log else "")

    def _commit(self, version: Version) -> Commit:
        git = self._git
        git.require_at_rest()
        parent, staged = git.head(), git.index()
        before, files = git.tree(parent) if parent else {}, self._versions.system(version.hash).files
        store = self._versions.objects
        exposed = self._versions.exposed()
        places = {sha: store.unchecked(sha).relative_to(self._root).as_posix() for sha in store}
        objects = set(places.values())
        tracked = before | staged
        paths = self._admitted([*(path for path in files if not is_place(path)), *objects, _LOG, _EVIDENCE], tracked)
        paths -= {path for path, sha in files.items() if sha in exposed} | {places.get(sha) for sha in exposed}
        sizes = {path: store.size(sha) for path, sha in files.items() if path in paths}
        too_large = [path for path, size in sizes.items() if size >= LARGE and path not in tracked]
        wanted = self._system(version, [path for path in sizes if path not in too_large])
        wanted |= self._sources(version, before)
        wanted |= self._history(version, [path for path in objects if path in paths and path not in before], paths)
        changes: dict[str, Entry | None] = {path: new for path, new in wanted.items() if before.get(path) != new}
        left_out = scan(self._versions.layout, version.roots).left_out
        for path, old in before.items():
            is_ours = covers(version.roots, path) or path.startswith(_OBJECTS)
            is_gone = path not in files and path not in objects and path not in left_out
            if is_ours and old.mode in (_FILE, _PROGRAM) and is_gone:
                changes[path] = None
        commit = git.write_commit(parent, changes, _message(version))
        # The index goes first: after a kill between the two, the version is still due, and both are done again.
        git.stage(self._to_stage(changes, before, staged))
        git.advance(parent, commit)
        return Commit(version.version, commit, too_large)

    def _admitted(self, paths: Sequence[str], tracked: dict[str, Entry]) -> set[str]:
        """Drop the paths that git ignores, and those behind a symbolic link or in another repository."""

        @cache
        def is_foreign(place: PurePosixPath) -> bool:
            there = self._root / place
            return bool(place.name) and (there.is_symlink() or (there / ".git").exists() or is_foreign(place.parent))

        own = {path for path in paths if not is_foreign(PurePosixPath(path))}
        return own - self._git.ignored(own - tracked.keys())

    def _system(self, version: Version, paths: Sequence[str]) -> dict[str, Entry]:
        """Store a version's files in git: from the working files in one call, and from objects where they differ."""
        system = self._versions.system(version.hash)
        present = [path for path in paths if (self._root / path).is_file()]
        stored = zip(present, self._git.store_files(present), strict=True)
        blobs = {path: blob for path, blob in stored if hash_file(self._root / path) == system.files[path]}
        blobs |= {path: self._git.store(path, system.read(path)) for path in paths if path not in blobs}
        return {path: Entry(_PROGRAM if path in version.executable else _FILE, blob) for path, blob in blobs.items()}

    def _sources(self, version: Version, before: dict[str, Entry]) -> dict[str, Entry]:
        """Write a version's prompts into their files as git has them, so that no unfinished code is committed."""
        system, prompts, sources = self._versions.system(version.hash), Prompts(self._root), dict[str, bytes]()
        for place in filter(is_place, system.files):
            if (entry := before.get(path := file_of(place))) and entry.mode in (_FILE, _PROGRAM):
                with suppress(InputError):  # The prompt is in code that is not committed yet.
                    data = sources.get(path) or self._git.read(path, entry)
                    sources[path] = prompts.written(place, system.read(place), data)
        return {path: Entry(before[path].mode, self._git.store(path, data)) for path, data in sources.items()}

    def _history(self, version: Version, objects: Sequence[str], admitted: set[str]) -> dict[str, Entry]:
        blobs = dict(zip(objects, self._git.store_files(objects), strict=True))
        for path in (_LOG, _EVIDENCE):
            if path in admitted and (self._root / path).exists():
                rows = [row for row in (self._root / path).read_bytes().splitlines(True) if row.endswith(b"\n")]
                blobs[path] = self._git.store(path, b"".join(_up_to(rows, version) if path == _LOG else rows))
        return {path: Entry(_FILE, blob) for path, blob in blobs.items()}

    def _to_stage(self, changes: Changes, before: dict[str, Entry], staged: dict[str, Entry]) -> Changes:
        """Return the changes for the index: all but those over content that the user staged and no version holds."""

        def is_users(path: str) -> bool:
            entry = staged.get(path)
            if entry is None or entry in (before.get(path), changes[path]) or path.startswith("systems/"):
                return False
            return not self._versions.objects.find(hash_bytes(self._git.read(path, entry)))

        return {path: entry for path, entry in changes.items() if not is_users(path)}


def _up_to(rows: Sequence[bytes], version: Version) -> Sequence[bytes]:
    for number, row in enumerate(rows, 1):
        with suppress(ValueError):
            if json.loads(row)["id"] == version.id:
                return rows[:number]
    return rows


def _message(version: Version) -> str:
    subject = clip(f"Keep {version.version}: {version.message}".replace("\0", " ").rstrip(": "), 72)
    body = f"The {version.lever} lever made it as {version.candidate}, and it passed the gate."
    return f"{subject}\n\n{body}\n\n{_TRAILER}{version.id}\n"
