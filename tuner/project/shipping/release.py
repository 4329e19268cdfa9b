"""Taking the version that is to be shipped out of the project. That needs no writer's lock."""

import sqlite3
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.core.config.sandbox import SandboxSettings
from tuner.core.config.variables import load_environment
from tuner.core.errors import InputError, TunerError
from tuner.core.events import Event
from tuner.core.system import Objects, System
from tuner.core.text import count, some
from tuner.levers.outdated import outdated_cases
from tuner.loop.workspace import Workspace
from tuner.storage.objects import MISSING_HINT
from tuner.systems.history import Version
from tuner.systems.secrets import without_secrets
from tuner.systems.working import scan


@dataclass(frozen=True)
class Release:
    """A version with its tags and files, which later changes to the project do not reach."""

    root: Path
    version: Version
    tags: list[str]
    system: System
    sandbox: SandboxSettings
    """Where its skills' scripts run."""


class _ObjectsInMemory:
    """Keeps text files in memory, so that neither a purge nor another git branch takes them from an application."""

    def __init__(self, objects: Objects, shas: Iterable[str], weights: Collection[str]) -> None:
        self._objects = objects
        self._paths = {sha: objects.path(sha) for sha in shas}
        self._data = {sha: objects.read(sha) for sha in self._paths if sha not in weights}

    def read(self, sha: str) -> bytes:
        return self._data[sha] if sha in self._data else self._objects.read(sha)

    def path(self, sha: str) -> Path:
        return self._paths[sha]

    def size(self, sha: str) -> int:
        return self.path(sha).stat().st_size

    def intact(self, sha: str) -> bool:
        return sha in self._data or self._objects.intact(sha)

    def put(self, data: bytes, *, mend: bool = False) -> str:
        raise TypeError("A release does not change.")


def take(workspace: Workspace, name: str | int | None, *, with_weights: bool = True) -> Release:
    """Read a version, by default the latest, and check every file against its hash."""
    version = workspace.versions.history.head if name is None else workspace.version(name)
    if version is None:
        raise InputError("The project has no version yet.", "Record one with `tuner snapshot`.")
    evidence, objects = workspace.evidence(), workspace.versions.objects
    files = without_secrets(workspace.layout.root, version.roots, workspace.versions.system(version.hash))[0].files
    weights = {sha for path, sha in files.items() if path.startswith("adapters/") and not path.endswith(".json")}
    needed = {path: sha for path, sha in files.items() if with_weights or sha not in weights}
    for path, sha in needed.items():
        if objects.intact(sha):
            continue
        if sha in evidence.purged:
            raise TunerError(f"{path} of {version.version} held a case that was purged.", "Use a later version.")
        raise TunerError(f"{path} of {version.version} is missing or damaged (object {sha}).", MISSING_HINT)
    load_environment(workspace.layout.root)
    tags = sorted(tag for tag, id in evidence.tags.items() if id == version.id)
    system = System(files, _ObjectsInMemory(objects, needed.values(), weights))
    sandbox = SandboxSettings()
    with suppress(InputError):  # A slip in tuner.yaml must not keep a recorded version from being served.
        sandbox = workspace.settings.sandbox
    return Release(workspace.layout.root, version, tags, system, sandbox)


def warn_if_behind(workspace: Workspace, name: str | int | None, release: Release) -> None:
    """Warn if the version lacks unsaved edits, or the corrections made to its cases."""
    # Most commands take the working files when no version is named, so a user may expect their edits here.
    if name is None and scan(workspace.layout, workspace.roots).hash != release.version.hash:
        text = f"This is {release.version.version}, without your unsaved edits. `tuner snapshot` records them."
        workspace.emit(Event("warning", text))
    if text := outdated_warning(workspace, release):
        workspace.emit(Event("warning", text))


def outdated_warning(workspace: Workspace, release: Release) -> str:
    """Say so if the version still teaches what a case said before it was corrected or retired."""
    # A version must load where its cases are absent, broken or read-only.
    with suppress(TunerError, OSError, sqlite3.Error):
        if workspace.cases.files.cases.is_file() and (ids := outdated_cases(release.system, workspace.cases)):
            cases = f"{count(len(ids), 'corrected or retired case')}: {some(ids)}"
            hint = "Run `tuner start` to update them in a new version."
            return f"{release.version.version} still holds examples or notes from {cases}. {hint}"
    return ""
