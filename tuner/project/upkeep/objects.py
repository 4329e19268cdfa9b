"""Mends damaged objects. An object's name is its hash, so a good copy from anywhere is the object itself."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tuner.core.errors import TunerError
from tuner.core.hashing import canonical, hash_bytes, hash_file
from tuner.core.layout import SYSTEM_ROOTS
from tuner.core.text import count
from tuner.loop.workspace import Workspace
from tuner.storage import durable
from tuner.storage.aside import Aside
from tuner.storage.objects import ObjectStore
from tuner.systems.git import ever_committed
from tuner.systems.verify import MANIFEST, damaged_in, needs
from tuner.systems.working import scan


def mend_objects(workspace: Workspace, aside: Aside) -> Iterator[str]:
    """Put objects back from good copies, and yield a sentence for each change.

    A damaged object that a version needs stays where it is if no good copy is found.
    """
    store, purged = workspace.versions, workspace.evidence().purged
    damaged, sources, asked = damaged_in(store.objects), _GoodCopies(workspace), set(purged)
    # A list of files that is mended shows more objects to be needed.
    while wanted := {
        sha: path
        for sha, path in _needed(workspace, damaged).items()
        if sha not in asked and (sha in damaged or not store.objects.find(sha))
    }:
        for sha, path in wanted.items():
            asked.add(sha)
            if found := sources.find(sha, path):
                _replace(store.objects, sha, found[0], aside)
                damaged.discard(sha)
                yield f"Put object {sha[:12]} ({path}) back from {found[1]}."
    spare = [store.objects.find(sha) for sha in sorted(damaged - _needed(workspace, damaged).keys())]
    spare += [store.drafts.find(sha) for sha in sorted(damaged_in(store.drafts))]
    for file in filter(None, spare):
        aside.move(file)
    if spare:
        yield f"Moved {count(len(spare), 'damaged object')} aside, which no version needs."


def _needed(workspace: Workspace, damaged: set[str]) -> dict[str, str]:
    """Map each object that the versions need to its path, also for the version that the journal is about to add."""
    store = workspace.versions
    systems = [version.hash for version in store.history.versions]
    if store.journal.pending:
        systems += filter(None, [store.journal.intent().row.get("hash")])
    return {sha: path for system in dict.fromkeys(systems) for sha, path in needs(store.objects, system, damaged)}


def _replace(objects: ObjectStore, sha: str, source: Path | bytes, aside: Aside) -> None:
    if old := objects.find(sha):
        aside.keep(old)
        durable.remove(old)  # One that was cut short or grew may lie where the good one does not belong.
    if isinstance(source, Path):
        objects.put_file(source, sha)
    else:
        objects.put(source)


class _GoodCopies:
    """Looks for an object in the working files, the candidates' store and git."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._working: Mapping[str, Path | bytes] | None = None

    def find(self, sha: str, path: str) -> tuple[Path | bytes, str] | None:
        """Return a good copy, and in words where it is from."""
        root, store = self._workspace.layout.root, self._workspace.versions
        if self._working is None:
            self._working = self._scan()
        if sha in self._working:
            return self._working[sha], "the working files"
        if (draft := store.drafts.find(sha)) and hash_file(draft) == sha:
            return draft, "the candidates' store"
        places = [f"systems/objects/{size}{sha[:2]}/{sha[2:]}" for size in ("", "large/")]
        for place in places if path == MANIFEST else [*places, path]:
            for data in ever_committed(root, place):
                if hash_bytes(data) == sha:
                    return data, "git"
        return None

    def _scan(self) -> dict[str, Path | bytes]:
        layout, found = self._workspace.layout, dict[str, Path | bytes]()
        tracked = {SYSTEM_ROOTS, *(tuple(version.roots) for version in self._workspace.versions.history.versions)}
        for roots in tracked:
            with suppress(TunerError):
                working = scan(layout, roots)
                found |= {sha: working.texts.get(path) or layout.root / path for path, sha in working.files.items()}
                found[working.hash] = canonical(working.files)
        return found
