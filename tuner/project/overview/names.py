"""Names the systems that tries were run on, so that a report never has to show a hash."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tuner.core.errors import TunerError
from tuner.core.hashing import hash_bytes
from tuner.core.system import Objects, System
from tuner.levers.without_examples import apart_from_examples
from tuner.loop.workspace import Workspace

_BY_HAND = ("eval", "run", "check", "compare")
WITHOUT_EXAMPLES = " without its examples"


class _Unsaved:
    """Reads from a store, and keeps in memory what is put into it, since a report changes nothing."""

    def __init__(self, store: Objects) -> None:
        self._store, self._added = store, dict[str, bytes]()

    def put(self, data: bytes, *, mend: bool = False) -> str:
        self._added[sha := hash_bytes(data)] = data
        return sha

    def read(self, sha: str) -> bytes:
        return self._added[sha] if sha in self._added else self._store.read(sha)

    def size(self, sha: str) -> int:
        return len(self.read(sha))

    def path(self, sha: str) -> Path:
        return self._store.path(sha)

    def intact(self, sha: str) -> bool:
        return self._store.intact(sha)


def bare_hashes(workspace: Workspace, systems: Iterable[str], known: dict[str, str]) -> None:
    """Add to `known` the hash of each system without its few-shot examples, which is how the prose lever runs it."""
    for hash in systems:
        if hash not in known:
            known[hash] = hash
            with suppress(TunerError):  # Its files may be gone, or may not load.
                system = workspace.versions.system(hash)
                known[hash] = apart_from_examples(System(system.files, _Unsaved(system.objects)))[0].hash


def unnamed(stage: str) -> str:
    """Describe a system that is no version and no candidate, by the stage that ran it."""
    if stage in _BY_HAND:
        return "unsaved edits"
    return "an experiment" if stage == "experiment" else "a draft"
