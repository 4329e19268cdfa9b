"""`gc`: freeing rejected candidates, old workspaces and stored replies. It deletes no version's object."""

import json
import math
import sqlite3
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from tuner.core.events import Event
from tuner.core.messages import Usage
from tuner.core.record import Record
from tuner.evaluation.tries import TryStore
from tuner.loop.workspace import Workspace
from tuner.models.ledger import Ledger
from tuner.models.replies import ReplyStore
from tuner.project.upkeep.leftovers import dead_tries, delete, half_written, inside, size_of
from tuner.project.upkeep.needs import Needs, find_needs
from tuner.storage.disk import is_disks_fault, is_full, is_writable, read_only

_REPLIES = """
SELECT model, count(*), sum(length(CAST(body AS BLOB))),
    total(json_extract(body, '$.usage.input_tokens')), total(json_extract(body, '$.usage.output_tokens'))
FROM replies GROUP BY model
"""
_NUMBERED = "number IN (SELECT value FROM json_each(?))"


class Freed(Record):
    """How many things of one kind go, and their size."""

    count: int = 0
    bytes: int = 0


class Collection(Record):
    """What `gc` deleted, or would delete, and what it kept."""

    dry_run: bool
    candidates: list[str]
    """The rejected and dropped candidates whose files are deleted."""
    objects: Freed
    """Their files, old unsaved edits, and second copies of what a version holds."""
    workspaces: Freed
    experiments: list[str]
    """The finished experiments whose trained systems are deleted."""
    replies: Freed
    tries: Freed
    """The results of rejected and dropped candidates."""
    bytes: int
    repeat: Usage
    """The calls and tokens that it would take to get all of the deleted replies again."""
    repeat_cost: float | None
    """What that would cost, at each model's average price so far."""
    kept: list[str]
    """What was kept for now, and why."""


@dataclass
class _Stored:
    """What goes from state.db."""

    replies: Freed = field(default_factory=Freed)
    tries: list[int] = field(default_factory=list)
    try_bytes: int = 0
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None


def collect(workspace: Workspace, *, dry_run: bool, replies: bool) -> Collection:
    """Free what nothing needs. Files go first, since on a full disk the database needs their space to shrink in."""
    layout = workspace.layout
    if not (dry_run or is_writable(layout.local)):
        raise read_only(layout.local)
    with ExitStack() as held:
        # On a full disk, state.db can be read only by a process that has it to itself.
        if not dry_run or (is_writable(layout.local) and is_full(layout.local)):
            held.enter_context(workspace.alone())
            held.enter_context(workspace.cases.lock())
        needs = find_needs(workspace)
        objects, labels = _objects(workspace, needs)
        finished = [folder for folder in needs.finished if inside(folder)]
        spaces = [path for folder in finished for path in inside(folder)]
        spaces += needs.disposable
        spaces += [path for path in half_written(layout) if not any(map(path.is_relative_to, spaces))]
        spaces += dead_tries()
        stored = _stored(workspace, needs) if replies and workspace.has_state and not needs.unfinished else _Stored()
        freed = {"objects": _measured(objects), "workspaces": _measured(spaces)}
        if not dry_run:
            # Notes that name objects go before the objects, and a list of files before its files.
            for path in (*spaces, *objects):
                delete(path)
            stored = _forget(workspace, stored) if workspace.has_state else stored
    freed |= {"replies": stored.replies, "tries": Freed(count=len(stored.tries), bytes=stored.try_bytes)}
    return Collection(
        dry_run=dry_run,
        candidates=labels,
        experiments=[folder.name for folder in finished],
        **freed,
        bytes=sum(part.bytes for part in freed.values()),
        repeat=stored.usage,
        repeat_cost=stored.cost,
        kept=_kept(needs),
    )


def _measured(paths: list[Path]) -> Freed:
    return Freed(count=len(paths), bytes=sum(map(size_of, paths)))


def _objects(workspace: Workspace, needs: Needs) -> tuple[list[Path], list[str]]:
    """List the objects that go, and the candidates that lose their files.

    A needed object goes only if systems/objects/ holds a good copy.
    """
    store = workspace.versions
    unneeded = {sha for sha in store.drafts if needs.is_sure and sha not in needs.objects}
    doomed = unneeded | {sha for sha in store.drafts if store.objects.intact(sha)}
    lists = {candidate.hash for candidate in needs.candidates}
    paths = [store.drafts.find(sha) for sha in sorted(doomed, key=lambda sha: (sha not in lists, sha))]
    labels = [candidate.label for candidate in needs.candidates if candidate.hash in unneeded]
    return [path for path in paths if path and path.is_relative_to(store.drafts.folder)], labels


def _stored(workspace: Workspace, needs: Needs) -> _Stored:
    database, stored = workspace.database, _Stored()
    ReplyStore(database)
    spent = {line.model: line.spent for line in Ledger(database).lines(["model"])}
    for model, calls, size, read, written in database.query(_REPLIES):
        stored.replies = Freed(count=stored.replies.count + calls, bytes=stored.replies.bytes + size)
        stored.usage += (usage := Usage(calls=calls, input_tokens=int(read), output_tokens=int(written)))
        if (paid := spent.get(model)) and paid.cost:
            share = usage.tokens / paid.tokens if paid.tokens else calls / paid.calls
            stored.cost = (stored.cost or 0.0) + paid.cost * share
    rejected = {candidate.hash for candidate in needs.candidates} - needs.systems
    stored.tries = [heading.number for heading in TryStore(database).headings() if heading.system in rejected]
    sql = f"SELECT coalesce(sum(length(body)), 0) FROM tries WHERE {_NUMBERED}"
    stored.try_bytes = database.query(sql, [json.dumps(stored.tries)])[0][0]
    return stored


def _forget(workspace: Workspace, stored: _Stored) -> _Stored:
    """Delete replies and tries, and return what did go. Spending, rounds and the results of side effects stay."""
    database, gone = workspace.database, _Stored()
    try:
        if stored.replies.count or stored.tries:
            database.query("PRAGMA secure_delete = OFF")  # It would write every freed page once more.
            with database.transaction() as connection:
                connection.execute("DELETE FROM replies")
                connection.execute(f"DELETE FROM tries WHERE {_NUMBERED}", [json.dumps(stored.tries)])
            gone = stored
        if database.query("PRAGMA freelist_count")[0][0]:
            database.shrink()
    except sqlite3.Error as error:
        if not is_disks_fault(error):
            raise
        size = math.ceil(2 * database.path.stat().st_size / 1e6)
        text = f"There is no room to make .tuner/state.db smaller. With {size:,} MB free, `tuner gc` can."
        workspace.emit(Event("warning", text))
    return gone


def _kept(needs: Needs) -> list[str]:
    said = list(needs.unasked)
    if needs.unfinished:
        said.append(f"Still unfinished: {', '.join(needs.unfinished)}. Its files stay, and so do all stored replies.")
    if not needs.is_sure:
        said.append("A version's list of files cannot be read, so the candidates' files stay. See `tuner verify`.")
    return said
