"""Checks state.db, and makes a new one of what can be read."""

import json
import sqlite3
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from tuner.core.errors import TunerError
from tuner.core.layout import Layout
from tuner.core.protocols import Approval, Candidate
from tuner.core.text import count
from tuner.evaluation.tries import TryStore, unpack
from tuner.loop.rounds import RoundStore, read_round
from tuner.loop.runs import Run, RunStore
from tuner.loop.workspace import Workspace
from tuner.models.ledger import Ledger
from tuner.models.replies import ReplyStore, read_reply
from tuner.storage import durable
from tuner.storage.aside import Aside
from tuner.storage.database import TABLES, Database, is_unavailable, logs_of
from tuner.storage.salvage import salvage

_PAGE = 2000
_READERS: dict[str, Callable[[sqlite3.Row], object]] = {
    "replies": read_reply,
    "tries": unpack,
    "rounds": read_round,
    "runs": lambda row: Run.model_validate_json(row["body"]),
    "candidates": lambda row: Candidate.model_validate_json(row["body"]),
    "approvals": lambda row: row["body"] and Approval.model_validate_json(row["body"]),
    "effects": lambda row: json.loads(row["body"]),
}
_NOUNS = {
    "replies": ("reply", "replies"),
    "tries": ("try", "tries"),
    "rounds": ("round",),
    "candidates": ("candidate",),
    "effects": ("tool's result", "tools' results"),
}


def check_state(workspace: Workspace) -> Iterator[str]:
    """Yield a sentence if state.db is lost or damaged."""
    layout = workspace.layout
    if workspace.state_is_gone or layout.state_lost.exists():
        yield ".tuner/state.db was deleted or emptied. It held cached replies, tuning progress and spending."
    if cause := _damage(workspace):
        yield f".tuner/state.db is damaged: {cause}."


def _damage(workspace: Workspace) -> str:
    if workspace.state_is_gone or not workspace.layout.state.exists():
        return ""
    try:
        database = workspace.database
        if (said := database.query("PRAGMA integrity_check(1)")[0][0]) != "ok":
            return str(said).split("\n")[-1]
        with closing(_fresh(Path(":memory:"))) as fresh:
            for table, _ in fresh.query(TABLES):
                if _columns(database, table) not in ([], _columns(fresh, table)):
                    return f"the table '{table}' has other columns than it should"
        for table, _ in database.query(TABLES):
            if bad := sum(not _is_sound(table, row) for row in _rows(database, table)):
                return f"{count(bad, 'row')} of '{table}' cannot be read"
    except (sqlite3.DatabaseError, UnicodeError) as error:
        if is_unavailable(error):
            raise
        return str(error).partition(" with text ")[0]
    return ""


def _columns(database: Database, table: str) -> list[str]:
    return [row["name"] for row in database.query(f'PRAGMA table_info("{table}")')]


def _rows(database: Database, table: str) -> Iterator[sqlite3.Row]:
    """Yield a table's rows a page at a time, so that no read stays open long beside a run."""
    sql, last = f'SELECT rowid AS _row, * FROM "{table}" WHERE rowid > ? ORDER BY rowid LIMIT {_PAGE}', -1
    while rows := database.query(sql, (last,)):
        yield from rows
        last = rows[-1][0]


def _is_sound(table: str, row: sqlite3.Row) -> bool:
    if table in ("spend", "spend_total"):
        return all(isinstance(row[name], int | float) for name in ("calls", "input_tokens", "output_tokens", "cost"))
    try:
        if table in _READERS:
            _READERS[table](row)
    except (ValueError, TypeError, IndexError, zlib.error):
        return False
    return True


def _fresh(path: Path) -> Database:
    database = Database(path)
    for store in (ReplyStore, Ledger, TryStore, RoundStore, RunStore):
        store(database)
    return database


def mend_state(workspace: Workspace, aside: Aside) -> Iterator[str]:
    """Begin a lost state.db anew, or rebuild a damaged one. The caller is alone with the project."""
    layout = workspace.layout
    if workspace.state_is_gone or layout.state_lost.exists():
        RunStore(workspace.database)
        durable.remove(layout.state_lost)
        yield "Created a new .tuner/state.db: `tuner start` runs the train cases again, and spending counts from 0."
    if _damage(workspace):
        workspace.close_state()
        yield _rebuild(layout, aside)


def _rebuild(layout: Layout, aside: Aside) -> str:
    with tempfile.TemporaryDirectory(durable.TEMP_SUFFIX, ".", layout.local) as scratch:
        with closing(_fresh(Path(scratch, "new.db"))) as fresh:
            saved = salvage(layout.state, fresh, _is_sound, Path(scratch))
            ledger = Ledger(fresh)
            ledger.recount()
            calls = ledger.total().calls
        aside.keep(layout.state)
        for log in logs_of(layout.state):
            aside.move(log)
        durable.remove(Path(f"{layout.state}-shm"))
        durable.rename(fresh.path, layout.state)
    rows = ", ".join(count(saved[table], *noun) for table, noun in _NOUNS.items() if table in saved)
    return f"Made a new .tuner/state.db of what could be read: {rows}, and the spending on {count(calls, 'call')}."


def _broken_steps(workspace: Workspace) -> Iterator[tuple[Run, list[Candidate], list[Candidate]]]:
    """Yield each run whose open step has lost something, its remaining candidates, and those without files."""
    if not workspace.has_state:
        return
    for run in filter(None, (workspace.runs.latest(), workspace.runs.by_hand())):
        left = [candidate for number in run.step if (candidate := workspace.runs.candidate(number))]
        lacking = [c for c in left if c.state in ("proposed", "passed") and not _has_files(workspace, c)]
        if lacking or len(left) < len(run.step):
            yield run, left, lacking


def _has_files(workspace: Workspace, candidate: Candidate) -> bool:
    """Say whether a candidate's own files are intact. Those shared with its parent are checked as a version's."""
    try:
        own, parents = (workspace.versions.system(hash).files.values() for hash in (candidate.hash, candidate.parent))
    except TunerError:
        return workspace.versions.drafts.intact(candidate.hash)
    return all(map(workspace.versions.drafts.intact, set(own) - set(parents)))


def _lost(run: Run, left: list[Candidate], lacking: list[Candidate]) -> list[int]:
    whole = {candidate.number for candidate in left if candidate not in lacking}
    return [number for number in run.step if number not in whole]


def check_steps(workspace: Workspace) -> Iterator[str]:
    """Yield a sentence for each candidate that waits for the gate but is damaged or missing."""
    for run, left, lacking in _broken_steps(workspace):
        lost = _lost(run, left, lacking)
        yield from (f"c{number} waits for the gate, but is damaged or missing." for number in lost)


def mend_steps(workspace: Workspace) -> Iterator[str]:
    """Drop the damaged candidates of open steps, so that their runs can go on."""
    for run, left, lacking in list(_broken_steps(workspace)):
        lost = _lost(run, left, lacking)
        run.step = [candidate.number for candidate in left]
        run.frozen = run.frozen if left else None
        dropped = {"state": "dropped", "why": "its files were damaged"}
        workspace.runs.put(run, [candidate.model_copy(update=dropped) for candidate in lacking])
        yield from (f"Dropped c{number}, so that the run can go on." for number in lost)
