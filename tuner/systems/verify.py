"""Checking the versions against their hashes."""

import json
from collections.abc import Iterator

from tuner.core.errors import TunerError
from tuner.systems.evidence import Evidence
from tuner.systems.history import Version
from tuner.systems.store import VersionStore
from tuner.systems.tracking import covers

_MANIFEST = "the list of files"


def check_versions(store: VersionStore, evidence: Evidence) -> Iterator[str]:
    """A sentence for each piece of damage."""
    damaged = {sha for sha in store.objects if not store.objects.intact(sha)}
    try:
        purged = evidence.purged
    except TunerError as error:
        yield str(error)
        purged = set()
    for sha in sorted(filter(store.objects.find, purged)):
        yield f"Object {sha} was purged, but is back. Delete it."
    try:
        versions = store.history.versions
    except TunerError as error:
        yield str(error)
        versions = []
    ids = {version.id for version in versions}
    needed: dict[tuple[str, str], list[str]] = {}
    for version in versions:
        if version.id != version.content_id:
            yield f"The row of {version.version} in systems.jsonl was altered."
        if version.follows and version.follows not in ids:
            yield f"The row before {version.version} is missing from systems.jsonl."
        for sha, path in _needs(store, version, damaged):
            needed.setdefault((sha, path), []).append(version.version)
            if path != _MANIFEST and not covers(version.roots, path):
                yield f"{version.version} holds {path}, which is outside its tracked paths."
    for (sha, path), labels in needed.items():
        if sha in damaged or not (store.objects.find(sha) or sha in purged):
            yield f"Object {sha} is {'damaged' if sha in damaged else 'missing'}: {path} of {', '.join(labels)}."
    for sha in sorted(damaged - {sha for sha, _ in needed}):
        yield f"Object {sha} is damaged; no version needs it."


def _needs(store: VersionStore, version: Version, damaged: set[str]) -> Iterator[tuple[str, str]]:
    yield version.hash, _MANIFEST
    if version.hash not in damaged and store.objects.find(version.hash):
        yield from ((sha, path) for path, sha in json.loads(store.objects.read(version.hash)).items())
