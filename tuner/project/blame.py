"""`blame`: finds, for each line of a file, the version and the cases that put it there."""

import json
import os
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from tuner.core.errors import InputError, TunerError
from tuner.core.protocols import Candidate
from tuner.core.record import Record
from tuner.core.system import System
from tuner.core.text import decode, marked_encoding
from tuner.loop.workspace import CANDIDATE, WORKING, Workspace
from tuner.systems.blame import Traced, trace
from tuner.systems.history import Version


class BlamedLine(Record):
    """One line of a file, with the version and the cases that put it there."""

    line: int
    text: str
    version: str
    """`working` for a line that is not recorded yet."""
    cases: list[str]
    """Empty for a line that no lever wrote."""
    or_earlier: bool


class Blame(Record):
    """The lines of a file, each with its origin."""

    file: str
    version: str
    lines: list[BlamedLine]
    versions: list[Version]
    """Those that the lines name."""


def blame(workspace: Workspace, file: Path, name: str | int | None) -> Blame:
    """Trace each line of a file, as a version or the working files have it, to the version that wrote it."""
    label, system = workspace.resolve(name)
    versions = workspace.versions.history.versions
    if label != WORKING:
        versions = versions[: versions.index(workspace.version(label)) + 1]
    path = _path_in(system, workspace.layout.root, file)
    data = system.read(path)
    if path.endswith(".safetensors") or (b"\0" in data and not marked_encoding(data)):
        raise InputError(f"{path} is not text.", "`tuner diff` shows how an adapter changed.")
    read = cache(partial(lines_of, workspace, path))
    traced = trace(versions, lambda version: read(version.hash), _split(data) if label == WORKING else None)
    edits = cache(partial(_edits, workspace))

    def cases(line: Traced) -> list[str]:
        if line.version is None or line.version.origin != "apply":
            return []
        wrote = (e for e in edits(line.version.id) if line.text in (read(e.hash) or ()))
        return named_in(line.text) or next((edit.cases for edit in wrote), line.version.cases)

    lines = [
        BlamedLine(
            line=number,
            text=line.text,
            version=line.version.version if line.version else WORKING,
            cases=cases(line),
            or_earlier=line.or_earlier,
        )
        for number, line in enumerate(traced, 1)
    ]
    named = {line.version for line in lines}
    return Blame(file=path, version=label, lines=lines, versions=[v for v in versions if v.version in named])


def _path_in(system: System, root: Path, file: Path) -> str:
    """Return the system's name for a file that is given from the current folder, or else from the project's."""
    here = Path(os.path.relpath(file.parent.resolve() / file.name, root)).as_posix()
    return here if here in system.files or file.is_absolute() else Path(os.path.normpath(file)).as_posix()


def _split(data: bytes) -> list[str]:
    return text.removesuffix("\n").split("\n") if (text := decode(data)) else []


def lines_of(workspace: Workspace, path: str, hash: str) -> list[str] | None:
    """Return a file's lines in the system of that hash, or None if they are not on this machine."""
    with suppress(TunerError):
        system = workspace.versions.system(hash)
        return _split(system.read(path)) if path in system.files else []
    return None


def _edits(workspace: Workspace, row: str) -> list[Candidate]:
    """List the single edits that a kept candidate was put together from, oldest first, if this machine made it."""
    version = workspace.versions.history.row(row)
    number = CANDIDATE.fullmatch(version.candidate or "") if version else None
    kept = workspace.runs.candidate(int(number[1])) if number and workspace.layout.state.exists() else None
    return single_edits(workspace, kept) if version and kept and kept.hash == version.hash else []


def single_edits(workspace: Workspace, candidate: Candidate) -> list[Candidate]:
    """List the drafts whose lines a candidate holds, oldest first: its parts, what it builds on, and itself."""
    found, waiting = {}, [candidate]
    while waiting:
        edit = waiting.pop()
        found[edit.number] = edit
        earlier = (workspace.runs.candidate(n) for n in (*edit.parts, edit.builds_on) if n and n not in found)
        waiting += filter(None, earlier)
    return [edit for _, edit in sorted(found.items()) if edit.cases and not edit.parts]


def named_in(text: str) -> list[str]:
    """Return the cases that a line names, as a worked example and a note name those that they were made from."""
    with suppress(ValueError, RecursionError):
        if text.startswith("{"):
            row = json.loads(text)
            named = row.get("cases") if isinstance(row.get("cases"), list) else [row.get("case")]
            return [id for id in named if isinstance(id, str)]
    return []
