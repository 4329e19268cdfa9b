"""Tells how the last `start` ended, and how often in a row one has died at the same place."""

import json
import os
import re
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from tuner.core.hashing import digest, hash_bytes
from tuner.core.layout import Layout
from tuner.core.record import Record
from tuner.loop.runs import Run
from tuner.loop.watch.activity import IDLE, STARTING, WAITING, Heartbeat, read_heartbeat
from tuner.loop.watch.errorlog import read_tail
from tuner.loop.workspace import Workspace
from tuner.storage import durable
from tuner.storage.formats import FORMAT, require_known
from tuner.storage.logs import encode_row

DEATHS = 3
"""At one place, which block a run."""

Cause = Literal["killed", "memory", "crash", "exception"]

_SAMPLED = 1 << 15
_NO_MEMORY = re.compile(r"MemoryError|bad_alloc|out of memory|can(no|')t allocate memory", re.IGNORECASE)
_LESS_MEMORY = "lower `batch_size` or the number of workers, use a smaller model, or give it more memory"
_KILLED_AT_REST = "It was not working on a case at the time, so nothing was lost."
_ADVICE: dict[Cause, str] = {
    "killed": f"A lack of memory is the usual cause, and `dmesg` would show it. If so, {_LESS_MEMORY}. "
    "If not, look for a time limit of whatever starts the run.",
    "memory": f"{_LESS_MEMORY.capitalize()}.",
    "crash": "The error output names the line that called it. Upgrade or replace that library.",
    "exception": "If the traceback ends in your own code, fix that. If it ends in tuner's, report it as a bug.",
}


class Death(Record):
    """Why and where a run's process ended before it could say so."""

    cause: Cause
    where: str
    times: int
    """In a row, at this place."""
    tail: list[str]
    """The last lines of the error output."""
    advice: str

    @property
    def sentence(self) -> str:
        what = {
            "killed": "was killed",
            "memory": "ran out of memory",
            "crash": "crashed in native code",
            "exception": "ended in an exception",
        }
        resting = {STARTING: "while starting", IDLE: "while waiting for cases", WAITING: "while waiting for approval"}
        when = resting.get(self.where, f"at {self.where}")
        return f"The run {what[self.cause]} {when}" + (f", {self.times} times." if self.times > 1 else ".")


class Attempt(Record):
    """How one `start` ended, as attempt.json keeps it."""

    ending: str | None = None
    """None from its beginning until it has ended, or is found to have died."""
    message: str = ""
    death: Death | None = None
    """The latest, which may be that of an earlier `start`."""
    marks: list[str] = []
    """Of the place of that death. Another that shares a mark with it is at the same place."""

    def died(self, cause: Cause, heartbeat: Heartbeat | None, tail: Sequence[str], marks: Sequence[str]) -> "Attempt":
        """Return the attempt after a death. A kill of a run that was not at work says nothing, and is not counted."""
        before = self.death.times if self.death and set(marks) & set(self.marks) else 0
        at_work = heartbeat is not None and heartbeat.at_work
        times = before + (cause != "killed" or at_work)
        where = heartbeat.where if heartbeat else STARTING
        advice = _KILLED_AT_REST if cause == "killed" and not at_work else _ADVICE[cause]
        death = Death(cause=cause, where=where, times=times, tail=list(tail), advice=advice)
        return Attempt(ending="blocked" if times >= DEATHS else "dead", death=death, marks=list(marks))


def read_attempt(layout: Layout) -> Attempt | None:
    with suppress(OSError, ValueError, AttributeError, TypeError):
        row = json.loads(layout.attempt.read_bytes())
        require_known(row.pop("format", FORMAT), layout.attempt)
        return Attempt.model_validate(row)
    return None


def write_attempt(layout: Layout, attempt: Attempt) -> None:
    durable.write_atomic(layout.attempt, encode_row(attempt.compact()))


def diagnose(workspace: Workspace, attempt: Attempt) -> Attempt:
    """Work out what became of an attempt whose process is gone without a word. It changes nothing."""
    layout, heartbeat = workspace.layout, read_heartbeat(workspace.layout)
    if layout.stop.exists():
        return attempt.model_copy(update={"ending": "stopped"})
    tail = read_tail(layout)
    crashed = any(line.startswith("Fatal Python error") for line in tail)
    last_words = "\n".join(tail if crashed else tail[-3:])
    cause: Cause = "memory" if _NO_MEMORY.search(last_words) else "crash" if crashed else "killed"
    return attempt.died(cause, heartbeat, tail, [stored_mark(workspace)])


def stored_mark(workspace: Workspace) -> str:
    """Hash all that a resumed run would not have to do again: replies, tries, decisions and checkpoints."""
    figures = []
    # Not the tries' keys: one that rests on code which cannot be known gets a new key in every command.
    for query in ("SELECT max(rowid) FROM replies", "SELECT count(DISTINCT case_id || stage) FROM tries"):
        with suppress(sqlite3.OperationalError):  # There is no such table yet.
            figures.append(workspace.database.query(query)[0][0])
    folder = workspace.layout.scratch("")
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.suffix != durable.TEMP_SUFFIX)
    return digest(figures, step_mark(workspace), [(path.relative_to(folder).as_posix(), _ends(path)) for path in files])


def step_mark(workspace: Workspace) -> str:
    """Return a hash that changes as the run goes from one wave, candidate or version to the next."""
    run, head = workspace.runs.latest(), workspace.versions.history.head
    candidates = [workspace.runs.candidate(number) for number in (run.step if run else [])]
    place = run and run.model_copy(update={"scored_on": ""}).compact()  # A grader's variables are no progress.
    return digest(place, [candidate and candidate.state for candidate in candidates], head and head.id)


def _ends(path: Path) -> str:
    """Hash enough of a file to tell one checkpoint from the next, but not from the same one written again."""
    with suppress(OSError), path.open("rb") as file:
        head, size = file.read(_SAMPLED), file.seek(0, os.SEEK_END)
        file.seek(max(size - _SAMPLED, 0))
        return f"{size} {hash_bytes(head + file.read())}"
    return ""


RunState = Literal["new", "running", "idle", "waiting", "stalled", "dead", "blocked", "paused", "stopped", "finished"]


class Health(Record):
    """Whether a run is at work, stalled, dead or at rest."""

    running: bool
    """Whether a process holds the project, even an idle or a stalled one."""
    state: RunState
    pulse: Heartbeat | None = None
    """Of a live run, or the last of a dead one."""
    death: Death | None = None
    message: str = ""
    """Why the last `start` did not reach its proof, and what to do."""


def at_rest(attempt: Attempt, run: Run | None, heartbeat: Heartbeat | None) -> Health:
    """Return the health of a project in which no process is at work."""
    got_through = run is not None and run.ended and heartbeat is not None and heartbeat.phase != STARTING
    if attempt.ending == "blocked" or (attempt.ending == "dead" and not got_through):
        state: RunState = "blocked" if attempt.ending == "blocked" else "dead"
        return Health(running=False, state=state, pulse=heartbeat, death=attempt.death)
    if run is None or run.ended:
        # A `start` that fails its first checks, as with a wrong key, has not yet stored its run.
        message = attempt.message if attempt.ending == "error" else ""
        return Health(running=False, state="finished" if run else "new", message=message)
    if run.continuous and attempt.ending == "stopped":
        return Health(running=False, state="paused")
    return Health(running=False, state="stopped", message=attempt.message)
