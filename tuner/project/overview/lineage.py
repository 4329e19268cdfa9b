"""Lists the versions and the candidates, each with what it changed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypedDict

from tuner.core.errors import TunerError
from tuner.core.keys import Mask
from tuner.core.protocols import Candidate
from tuner.loop.workspace import Workspace
from tuner.project.blame import named_in
from tuner.project.overview.reasons import LINE_WIDTH, Reason, ReasonFinder
from tuner.systems.diff import FileDiff, diff
from tuner.systems.evidence import Evidence
from tuner.systems.history import History, Version

_LINES = 400
_LINES_OF_DATA = 12
"""Of a whole file that tuner wrote, such as a pool of examples, which would bury the prose."""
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
    named: list[tuple[int, list[str]]]
    """The places of the added lines that name their own cases, as a few-shot example does, with those cases."""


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
    reasons: list[Reason]
    restores: str | None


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
    mended: list[str]
    broke: list[str]
    """`gained` and `lost` are the gate's cases. `mended` and `broke` are train cases, from the race before it."""
    sources: list[str]
    """The candidates that were merged into it, or that it builds on."""
    kept_in: str | None
    """The version that holds its edit, although it was not kept itself."""
    changes: Changes | None
    """None also where it was kept, since its version has them."""
    reasons: list[Reason]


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

    finder, tags = ReasonFinder(workspace, mask), evidence.tags
    local = {(candidate.label, candidate.hash): candidate for candidate in workspace.runs.candidates()}

    def shown_version(version: Version) -> ShownVersion:
        changed, made = changes(version.parent, version.hash), local.get((version.candidate or "", version.hash))
        return ShownVersion(
            name=version.version,
            hash=version.hash,
            origin=version.origin,
            lever=version.lever,
            message=mask(version.message),
            at=version.at,
            tags=sorted(name for name, id in tags.items() if id == version.id),
            parent=parent.version if (parent := history.row(version.follows or "")) else None,
            changes=changed,
            reasons=finder.find(changed, version.cases, made) if version.origin == "apply" else [],
            restores=restored.version if (restored := history.row(version.restores or "")) else None,
        )

    versions, candidates = list(map(shown_version, history.versions)), _candidates(workspace, evidence)
    kept = {(version.candidate, version.hash): version.version for version in history.versions}
    show = partial(_shown_candidate, changes=changes, finder=finder, mask=mask)
    shown = [
        show(candidate, on, kept.get((candidate.label, candidate.hash)))
        for candidate, on in zip(candidates, proposed_on(candidates, history), strict=True)
    ]
    _find_kept_edits(candidates, shown, versions)
    return versions, shown


def _shown_candidate(
    candidate: Candidate,
    on: str,
    version: str | None,
    changes: Callable[[str, str], Changes | None],
    finder: ReasonFinder,
    mask: Mask,
) -> ShownCandidate:
    changed = None if version else changes(candidate.parent, candidate.hash)
    return ShownCandidate(
        name=candidate.label,
        hash=candidate.hash,
        on=on,
        version=version,
        lever=candidate.lever,
        summary=mask(candidate.summary),
        state="kept" if version else candidate.state,
        why=mask(candidate.why),
        audit=mask(candidate.audit),
        gated=candidate.gated,
        gained=mask.all(candidate.gained),
        lost=mask.all(candidate.lost),
        mended=mask.all(candidate.mended),
        broke=mask.all(candidate.broke),
        sources=[f"c{number}" for number in (*candidate.parts, candidate.builds_on) if number],
        kept_in=None,
        changes=changed,
        reasons=[] if version else finder.find(changed, candidate.cases, candidate),
    )


def _find_kept_edits(
    candidates: Sequence[Candidate], shown: Sequence[ShownCandidate], versions: Sequence[ShownVersion]
) -> None:
    """Set `kept_in` for the parts of a kept candidate, and for its forerunners and rivals whose whole edit it holds."""
    edits = {version["name"]: _edited_lines(version["changes"]) for version in versions}
    for winner, entry in zip(candidates, shown, strict=True):
        if not (version := entry["version"]):
            continue
        parts, behind = set(winner.parts), {winner.builds_on}
        for other, row in zip(reversed(candidates), reversed(shown), strict=True):
            if other.number in parts | behind:
                parts |= set(other.parts) if other.number in parts else set()
                behind |= {*other.parts, other.builds_on}
            related = other.number in behind or (other.state == "dropped" and other.parent == winner.parent)
            held = related and (lines := _edited_lines(row["changes"], whole=True)) and lines <= edits[version]
            if not row["version"] and (other.number in parts or held):
                row["kept_in"] = row["kept_in"] or version


def _edited_lines(changes: Changes | None, *, whole: bool = False) -> set[tuple[str, str]]:
    """Return the added and removed lines, by path. With `whole`, none unless they are all that changed."""
    if not changes:
        return set()
    if whole and (changes["more"] or changes["adapters"] or any(f["more"] or f["note"] for f in changes["files"])):
        return set()
    return {(file["path"], line) for file in changes["files"] for line in file["lines"] if line[0] in "+-"}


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
        places.append(
            history.versions[floor].version if holders or candidate.model else "files that are no version here"
        )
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
        lines=[line[:1] + mask.cut(line[1:], LINE_WIDTH) for line in lines[:most]],
        more=len(lines[most:]),
        note=file.note,
        named=[
            (n, mask.all(ids)) for n, line in enumerate(lines[:most]) if line[0] == "+" and (ids := named_in(line[1:]))
        ],
    )
