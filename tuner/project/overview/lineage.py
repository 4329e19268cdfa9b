"""Lists the versions and the candidates, each with what it changed."""

from collections.abc import Sequence
from typing import Any, TypedDict

from tuner.core.errors import TunerError
from tuner.core.keys import Mask
from tuner.core.protocols import Candidate
from tuner.loop.workspace import Workspace
from tuner.systems.diff import FileDiff, diff
from tuner.systems.evidence import Evidence
from tuner.systems.history import History

_LINES = 400
_LINES_OF_DATA = 12
"""Of a whole file that tuner wrote, such as a pool of examples, which would bury the prose."""
_LINE_WIDTH = 4000
_FILES = 50


class ShownFile(TypedDict):
    """The start of one changed file's patch."""

    path: str
    change: str
    added: int
    removed: int
    lines: list[str]
    more: int
    """Lines of the patch that are left out."""
    note: str


class Changes(TypedDict):
    """The files and adapters that differ between two systems."""

    files: list[ShownFile]
    more: int
    adapters: list[dict[str, Any]]


class ShownVersion(TypedDict):
    """A version as the report shows it."""

    name: str
    hash: str
    origin: str
    lever: str | None
    message: str
    at: str
    tags: list[str]
    parent: str | None
    changes: Changes | None
    """Against its parent, or for the first, against nothing. None where the files are not on this machine."""


class ShownCandidate(TypedDict):
    """A candidate as the report shows it."""

    name: str
    hash: str
    on: str
    """The version that it was proposed on."""
    version: str | None
    lever: str
    summary: str
    state: str
    why: str
    audit: str
    gated: bool
    gained: list[str]
    lost: list[str]
    changes: Changes | None
    """None also where it was kept, since its version has them."""


def lineage(
    workspace: Workspace, history: History, evidence: Evidence, known: dict[tuple[str, str], Changes], mask: Mask
) -> tuple[list[ShownVersion], list[ShownCandidate]]:
    """List the versions and the candidates, oldest first. `known` holds earlier diffs, and gains the new ones."""

    def changes(before: str | None, after: str) -> Changes | None:
        if (pair := (before or "", after)) not in known:
            try:
                known[pair] = changes_between(workspace, before, after, mask)
            except TunerError:
                return None
        return known[pair]

    tags, kept = evidence.tags, {(version.candidate, version.hash): version for version in history.versions}
    versions = [
        ShownVersion(
            name=version.version,
            hash=version.hash,
            origin=version.origin,
            lever=version.lever,
            message=mask(version.message),
            at=version.at,
            tags=sorted(name for name, id in tags.items() if id == version.id),
            parent=parent.version if (parent := history.row(version.follows or "")) else None,
            changes=changes(version.parent, version.hash),
        )
        for version in history.versions
    ]
    candidates = _candidates(workspace, evidence)
    return versions, [
        ShownCandidate(
            name=candidate.label,
            hash=candidate.hash,
            on=on,
            version=version.version if (version := kept.get((candidate.label, candidate.hash))) else None,
            lever=candidate.lever,
            summary=mask(candidate.summary),
            state="kept" if version else candidate.state,
            why=mask(candidate.why),
            audit=mask(candidate.audit),
            gated=candidate.gated,
            gained=mask.all(candidate.gained),
            lost=mask.all(candidate.lost),
            changes=None if version else changes(candidate.parent, candidate.hash),
        )
        for candidate, on in zip(candidates, proposed_on(candidates, history), strict=True)
    ]


def proposed_on(candidates: Sequence[Candidate], history: History) -> list[str]:
    """Name the version that each candidate was proposed on.

    A candidate names only its parent's hash, which a restore gives to a second version. Their order tells which.
    """
    places, floor = [], 0
    kept = {(version.candidate, version.hash): version for version in history.versions}
    positions = {version.id: position for position, version in enumerate(history.versions)}
    for candidate in candidates:
        holders = [position for position, version in enumerate(history.versions) if version.hash == candidate.parent]
        if (version := kept.get((candidate.label, candidate.hash))) and version.follows in positions:
            holders = [positions[version.follows]]
        if holders:
            floor = next((position for position in holders if position >= floor), holders[-1])
        places.append(history.versions[floor].version if holders else candidate.parent[:8])
    return places


def _candidates(workspace: Workspace, evidence: Evidence) -> list[Candidate]:
    """List this machine's candidates, open ones too, and those from git. Two branches may each have made a `c4`."""
    fields = Candidate.model_fields
    recorded = [Candidate(**{key: row[key] for key in row if key in fields}) for row in evidence.rows("candidate")]
    return list({(c.number, c.hash): c for c in (*recorded, *workspace.runs.candidates())}.values())


def changes_between(workspace: Workspace, before: str | None, after: str, mask: Mask) -> Changes:
    """Compare two systems, which are given by hash, as the page's `diffView` draws it."""
    new = workspace.versions.system(after)
    old = workspace.versions.system(before) if before else new.changed(dict.fromkeys(new.files))
    found = diff(("", ""), old, new, {}, workspace.layout.root, workspace.roots)
    folders = tuple(f"{adapter.path}/" for adapter in found.adapters)
    files = [file for file in found.files if not file.path.startswith(folders)]
    return Changes(
        files=[_shown_file(file, mask) for file in files[:_FILES]],
        more=len(files[_FILES:]),
        adapters=mask.all([adapter.model_dump() for adapter in found.adapters]),
    )


def _shown_file(file: FileDiff, mask: Mask) -> ShownFile:
    lines = file.patch.split("\n")[:-1]
    most = _LINES_OF_DATA if file.change != "changed" and file.path.endswith((".json", ".jsonl")) else _LINES
    return ShownFile(
        path=mask(file.path),
        change=file.change,
        added=sum(line.startswith("+") for line in lines),
        removed=sum(line.startswith("-") for line in lines),
        lines=[line[:1] + mask.cut(line[1:], _LINE_WIDTH) for line in lines[:most]],
        more=len(lines[most:]),
        note=file.note,
    )
