"""`dataset purge`: takes a case's text out of every store.

A version's identity is its bytes, so a file that holds the text cannot be mended in place. Its object is deleted and
the deletion is recorded: the version keeps its row and its scores, and can no longer be restored.
"""

import json
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from ruamel.yaml.scalarstring import LiteralScalarString

from tuner.core.config.edit import with_key
from tuner.core.errors import TunerError
from tuner.core.places import file_of, is_place, trimmed
from tuner.core.record import Record
from tuner.dataset.erasing import Traces, erase
from tuner.dataset.lines import encode
from tuner.dataset.queries import Filter, select
from tuner.levers.prose.analysis_store import AnalysisStore
from tuner.loop.workspace import Workspace
from tuner.storage import durable
from tuner.storage.database import Database
from tuner.systems.bounds import require_unlinked
from tuner.systems.prompts import Prompts
from tuner.systems.working import Scan, scan

_CACHES = ("replies", "tries", "rounds")
"""Tables whose rows can be made again, and so are deleted. In the others the text is blanked."""


class Purge(Record):
    """What a purge will change, or once it is `done`, what it changed."""

    cases: list[str]
    versions: list[str]
    """Those made from the cases. An adapter among their files has learnt from them, and stays."""
    unrestorable: list[str]
    """Versions that lose a file which holds the text."""
    files: list[str]
    """Working files that the text is taken out of."""
    judge_instructions: bool = False
    """Whether it is taken out of `judge_instructions` in tuner.yaml, where `judge align` may have quoted it."""
    shared_with: list[str]
    """Other cases with the same input, which keep it."""
    sources: list[str]
    """The user's own files that the cases came from, which tuner leaves alone."""
    kept: list[str] = []
    """Working files with text of the user's own that the cases also had, which stays."""
    left_in: list[str] = []
    version: str | None = None
    """The new one, if working files changed."""
    done: bool = False


def purge(workspace: Workspace, names: Sequence[str], confirm: Callable[[Purge], bool] = lambda plan: True) -> Purge:
    """Remove cases from every store, if `confirm` agrees. They go last, so a killed purge can be run again."""
    root = workspace.layout.root
    with workspace.writing():
        cases = list(select(workspace.cases, Filter(ids=names, status="all")))
        ids = {case.id for case in cases}
        traces, working = Traces(workspace.cases, ids), scan(workspace.layout, workspace.roots)
        files = _working_files(workspace, working)
        own = _users_own(workspace, traces, list(files.values()))
        finder = _Finder(traces.only(traces.since.keys() - own), ids)
        store = workspace.versions.objects
        objects = {sha for sha in store if finder.holds(store.unchecked(sha))}
        objects |= {sha for sha in workspace.evidence().purged if store.find(sha)} - {*working.files.values()}
        plan = Purge(
            cases=sorted(ids),
            versions=_made_from(workspace, ids, objects),
            unrestorable=_holding(workspace, objects),
            files=[path for path, file in files.items() if finder.holds(file)],
            judge_instructions=finder.traces.are_in(workspace.settings.judge_instructions.encode()),
            kept=[path for path, file in files.items() if traces.only(own).are_in_file(file)],
            shared_with=finder.traces.shared_with,
            sources=sorted({case.source.file for case in cases if case.source}),
        )
        if plan.files:  # A symbolic link is followed, so it stands.
            real = ((root / path).resolve().relative_to(root.resolve()).as_posix() for path in plan.files)
            require_unlinked(root, real)
        if not ids or not confirm(plan):
            return plan
        version = _purge_system(workspace, plan, finder, objects)
        if plan.judge_instructions:
            _purge_instructions(workspace, finder.traces)
        _purge_database(workspace.database, finder)
        for id in ids:  # An analysis may put the case in other words, which no search would find.
            durable.remove(AnalysisStore.in_project(workspace.layout).path(id))
        for path in _local_files(workspace):
            # The report and source code spell text their own way, a checkpoint has learnt it, and damage may hide it.
            is_opaque = path.name == "report.html" or path.parent.name in ("checkpoints", "spellings")
            if is_opaque or path.is_relative_to(workspace.layout.damaged) or finder.holds(path):
                durable.remove(path)
        erase(workspace.cases, ids, finder.traces)
        stores = (workspace.layout.dataset, workspace.layout.systems)
        left = [p for folder in stores for p in folder.rglob("*") if p.is_file() and finder.traces.are_in_file(p)]
        left += [root / path for path in map(file_of, working.left_out) if finder.holds(root / path)]
        left_in = [path.relative_to(root).as_posix() for path in left]
        return plan.model_copy(update={"left_in": left_in, "version": version, "done": True})


def _working_files(workspace: Workspace, working: Scan) -> dict[str, Path]:
    """Map each path of the system to a file with its content. For a prompt inside source, that is an object."""
    drafts = workspace.versions.drafts
    prompts = {place: drafts.path(drafts.put(text)) for place, text in working.texts.items()}
    return {path: prompts.get(path) or workspace.layout.root / path for path in working.files}


class _Finder:
    """Finds and removes the purged cases' text, and the worked examples made from them."""

    def __init__(self, traces: Traces, ids: Collection[str]) -> None:
        self.traces = traces
        self.ids = ids
        self._examples = tuple(b'{"case": ' + encode(id) + b', "' for id in ids)

    def holds(self, path: Path) -> bool:
        """Say whether a file has the text, or a worked example of the case, however short or common its text is."""
        if self.traces.are_in_file(path):
            return True
        with path.open("rb") as file:
            return file.peek(1)[:1] == b"{" and any(line.startswith(self._examples) for line in file)

    def cleaned(self, data: bytes) -> bytes:
        lines = data.splitlines(keepends=True)
        return self.traces.redact(b"".join(line for line in lines if not line.startswith(self._examples)))


def _files_of(workspace: Workspace, system: str | None) -> set[str]:
    """Return the objects of a system, or none in a clone that lacks its list of files."""
    with suppress(TunerError):
        return set(json.loads(workspace.versions.objects.read(system or "")).values())
    return set()


def _holding(workspace: Workspace, objects: set[str]) -> list[str]:
    return [row.version for row in workspace.versions.history.versions if objects & _files_of(workspace, row.hash)]


def _made_from(workspace: Workspace, ids: set[str], objects: set[str]) -> list[str]:
    made = [row for row in workspace.versions.history.versions if ids.intersection(row.cases)]
    brought = {sha for row in made for sha in _files_of(workspace, row.hash) - _files_of(workspace, row.parent)}
    return _holding(workspace, objects | brought)


def _purge_system(workspace: Workspace, plan: Purge, finder: _Finder, objects: set[str]) -> str | None:
    root, versions, evidence = workspace.layout.root, workspace.versions, workspace.evidence()
    if (run := workspace.runs.latest()) and not run.ended:
        # Its candidates, and the version that it would be proven against, may hold the text.
        first = versions.history.row(run.first)
        if run.step or (first and first.version in plan.unrestorable):
            run.ended = True
            workspace.runs.put(run)
    prompts = Prompts(root)
    for name in plan.files:
        path = (root / file_of(name)).resolve()
        if is_place(name):
            durable.write_atomic(path, prompts.written(name, trimmed(finder.cleaned(prompts.read(name)))))
        else:
            durable.write_atomic(path, finder.cleaned(path.read_bytes()))
    version = versions.snapshot(workspace.roots, "purged a case", quiet=True).version if plan.files else None
    evidence.add_once("purge", {"cases": plan.cases, "objects": sorted(objects)})
    for sha in objects:
        durable.remove(versions.objects.unchecked(sha))
    with evidence.lock():
        if finder.traces.are_in_file(evidence.path):
            evidence.redact(finder.traces.redact)
    return version


def _purge_instructions(workspace: Workspace, traces: Traces) -> None:
    cleaned = traces.redact(workspace.settings.judge_instructions.encode()).decode()
    edited = with_key(workspace.document, ["judge_instructions"], LiteralScalarString(cleaned))
    durable.write_atomic(workspace.layout.settings.resolve(), edited.raw)


def _local_files(workspace: Workspace) -> Iterator[Path]:
    """List candidates, levers' scratch files and all else under .tuner/, apart from the open databases."""
    for path in sorted(workspace.layout.local.rglob("*")):
        if (
            path.is_file()
            and path.suffix != ".lock"
            and not str(path).startswith((str(workspace.layout.state), str(workspace.layout.indexes / "cases.db")))
        ):
            yield path


def _purge_database(database: Database, finder: _Finder) -> None:
    """Delete or blank the rows that hold the text. It goes by content, so a table added later is covered too."""
    tables = database.query("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'")
    with database.transaction() as connection:
        for (table,) in tables:
            changes = []
            for row in connection.execute(f'SELECT rowid AS _row, * FROM "{table}"'):
                values = dict(row)
                hits = {name: value for name, value in values.items() if finder.traces.are_in(_as_bytes(value))}
                is_text = all(isinstance(value, str) for value in hits.values())
                # A text can be recovered from its embedding, and nothing tells which vectors are of which text.
                embedded = table == "replies" and b'"vectors":[' in _as_bytes(values["body"])
                if embedded or values.get("case_id") in finder.ids or (hits and (table in _CACHES or not is_text)):
                    changes.append((f'DELETE FROM "{table}" WHERE rowid = ?', [row[0]]))
                    continue
                for name, text in hits.items():
                    blanked = finder.traces.redact(text.encode()).decode()
                    changes.append((f'UPDATE "{table}" SET "{name}" = ? WHERE rowid = ?', [blanked, row[0]]))
            for change in changes:
                connection.execute(*change)
    # Deleted rows linger in free pages and in the write-ahead log.
    database.query("VACUUM")
    if database.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
        raise TunerError("Another tuner is reading .tuner/state.db.", "Run the purge again when it has finished.")


def _as_bytes(value: object) -> bytes:
    if isinstance(value, bytes):
        with suppress(zlib.error):
            return zlib.decompress(value)
        return value
    return value.encode() if isinstance(value, str) else b""


@dataclass(frozen=True)
class _FirstCopy:
    """A file's content, as it first came into the system."""

    file: Path
    by_hand: bool
    at: datetime


def _users_own(workspace: Workspace, traces: Traces, working: Sequence[Path]) -> set[str]:
    """Return the texts that first came into the system by the user's hand, and were not copied from the case.

    That holds for what was recorded before the case had it, and for an answer that stands without the case's input.
    """
    copies = [copy for copy in _first_copies(workspace, working) if traces.are_in_file(copy.file)]
    firsts = {text: next((c for c in copies if traces.only([text]).are_in_file(c.file)), None) for text in traces.since}
    written = {text: first for text, first in firsts.items() if first and first.by_hand}
    log = workspace.cases.files.revisions

    def is_older(text: str, first: _FirstCopy) -> bool:
        since = datetime.fromisoformat(traces.since[text])  # To the second, so the files' times settle a tie.
        return first.at < since or (first.at == since and first.file.stat().st_mtime_ns < log.stat().st_mtime_ns)

    older = {text for text, first in written.items() if is_older(text, first)}
    inputs = traces.only(traces.since.keys() - traces.answers - older)
    return older | {text for text in traces.answers & written.keys() if not inputs.are_in_file(written[text].file)}


def _first_copies(workspace: Workspace, working: Sequence[Path]) -> Iterator[_FirstCopy]:
    store, seen = workspace.versions, set[str]()
    for version in store.history.versions:
        with suppress(TunerError, ValueError):  # A clone may lack its list of files.
            for sha in set(store.system(version.hash).files.values()) - seen:
                seen.add(sha)
                if file := store.objects.find(sha):
                    yield _FirstCopy(file, version.origin != "apply", datetime.fromisoformat(version.at))
    never = datetime.max.replace(tzinfo=UTC)
    yield from (_FirstCopy(file, True, never) for file in working)
