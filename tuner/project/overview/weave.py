"""Holds all versions of each changed file as one list of lines, from which the page can diff any two.

This is the weave of SCCS: a line stands once, with the revisions that have it, so the size grows only with the edits.
"""

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import TypedDict

from tuner.core.adapters import CONFIG
from tuner.core.errors import TunerError
from tuner.core.hashing import digest
from tuner.core.keys import Mask
from tuner.core.system import System
from tuner.loop.workspace import Workspace
from tuner.project.overview.reasons import LINE_WIDTH
from tuner.systems.diff import text_of
from tuner.systems.history import History
from tuner.systems.secrets import secrets_in

_LARGEST_FILE = 500_000
_ROOM = 4_000_000
"""Characters, for all files together."""
_LONG_FILE = 2_000

Line = tuple[str, list[int]]
"""A text, and the revisions at which it comes and goes in turn: [0, 2, 5] is 0, 1, and 5 onwards."""


class WovenFile(TypedDict):
    """Every revision of one file."""

    path: str
    revisions: list[int | None]
    """For each version, which revision it has. None where it has no such file."""
    lines: list[Line]
    unshown: dict[int, str]
    """The revisions that have no lines here, each with the reason."""


class Weave(TypedDict):
    """The files that are not the same in all versions."""

    files: list[WovenFile]
    missing: list[str]
    """The versions whose list of files is not on this machine."""


def weave(workspace: Workspace, history: History, mask: Mask) -> Weave:
    """Weave the files of all versions. One that may hold a secret, or is too large, gets no lines."""
    systems: list[System | None] = []
    for version in history.versions:
        try:
            systems.append(workspace.versions.system(version.hash))
        except TunerError:
            systems.append(None)
    here = {system.hash: system for system in systems if system}.values()
    paths = {path for system in here for path in system.files}
    adapters = sorted({path.removesuffix(CONFIG) for path in paths if path.endswith(f"/{CONFIG}")})
    changing = sorted(
        path
        for path in paths
        if not path.startswith(tuple(adapters)) and len({system.files.get(path) for system in here}) > 1
    )
    root = workspace.layout.root
    secret = {(p, s.files.get(p)) for s in (here if changing else ()) for p in secrets_in(root, workspace.roots, s)}
    files, room = [], _ROOM
    for path in changing:
        holders = {s.files[path]: s for s in here if path in s.files}
        lines, unshown = list[Line](), {}
        for revision, (sha, system) in enumerate(holders.items()):
            text, why = ("", "not shown, since it may hold a secret") if (path, sha) in secret else _read(system, path)
            if why or len(text) > min(_LARGEST_FILE, room):
                unshown[revision] = why or "too large for the report; tuner diff shows it"
            else:
                room -= add_revision(lines, text.removesuffix("\n").split("\n") if text else [], revision)
        revisions = _numbered([system.files.get(path) if system else None for system in systems], list(holders))
        shown = [(mask.cut(text, LINE_WIDTH), turns) for text, turns in lines]
        files.append(WovenFile(path=mask(path), revisions=revisions, lines=shown, unshown=unshown))
    files += [
        _adapter(mask(folder), [system.under(folder) if system else {} for system in systems]) for folder in adapters
    ]
    missing = [version.version for version, system in zip(history.versions, systems, strict=True) if not system]
    return Weave(files=files, missing=missing)


def _adapter(folder: str, files: Sequence[Mapping[str, str]]) -> WovenFile:
    """Return an adapter as one file without lines, given its files in each version."""
    hashes = [digest(each) if each else None for each in files]
    distinct = list(dict.fromkeys(filter(None, hashes)))
    unshown = dict.fromkeys(range(len(distinct)), "trained weights, which the history describes")
    return WovenFile(path=folder, revisions=_numbered(hashes, distinct), lines=[], unshown=unshown)


def _numbered(hashes: Sequence[str | None], revisions: Sequence[str]) -> list[int | None]:
    return [revisions.index(hash) if hash else None for hash in hashes]


def _read(system: System, path: str) -> tuple[str, str]:
    """Return a file's text, or else why there is none."""
    try:
        text = text_of(system, path)
    except TunerError:
        return "", "its content was purged, or is not on this machine"
    return text or "", "binary or very large" if text is None else ""


def add_revision(lines: list[Line], texts: Sequence[str], revision: int) -> int:
    """Weave the next revision into `lines`, and return how many characters that added."""
    live = [place for place, (_, turns) in enumerate(lines) if len(turns) % 2]
    kept = {live[old]: new for old, new in _matches([lines[place][0] for place in live], texts)}
    woven, added, old_start, new_start = list[Line](), 0, 0, 0
    for old_end, new_end in (*kept.items(), (len(lines), len(texts))):
        # Between two lines that stay, one that comes back takes its old place, so that it is no change against then.
        gap, fresh = lines[old_start:old_end], texts[new_start:new_end]
        back, done = dict(_matches([text for text, _ in gap], fresh)), 0
        for place, (text, turns) in enumerate(gap):
            if place in back:
                woven += [(new, [revision]) for new in fresh[done : back[place]]]
                done = back[place] + 1
            woven.append((text, [*turns, revision] if (place in back) != bool(len(turns) % 2) else turns))
        woven += [(new, [revision]) for new in fresh[done:]] + lines[old_end : old_end + 1]
        added += sum(map(len, fresh)) - sum(len(fresh[place]) for place in back.values())
        old_start, new_start = old_end + 1, new_end + 1
    lines[:] = woven
    return added


def _matches(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    if not (old and new):
        return []
    blocks = SequenceMatcher(None, old, new, autojunk=len(new) > _LONG_FILE).get_matching_blocks()
    return [(block.a + step, block.b + step) for block in blocks for step in range(block.size)]
