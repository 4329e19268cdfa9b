"""Where a project stands. Reading it takes no lock and runs none of the project's code."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from tuner.core.config.settings import SMALL
from tuner.core.hashing import canonical
from tuner.core.record import Record
from tuner.dataset.store import Entry
from tuner.loop.rounds import State
from tuner.loop.workspace import Workspace
from tuner.storage import durable
from tuner.systems.working import scan


class Counts(Record):
    completed: int = 0
    difficult: int = 0
    failed: int = 0
    pending: int = 0
    """Not yet run, or missed and waiting for a lever."""


class Status(Record):
    version: str | None
    hash: str | None
    edited: bool
    """Whether the working files differ from that version."""
    running: bool
    unfinished: bool
    """Whether a run was begun and has not reached its proof."""
    cases: Counts
    classes: dict[str, Counts]
    splits: dict[str, int]
    last_proof: dict[str, Any] | None


def tally(cases: Iterable[tuple[str, State]]) -> tuple[Counts, dict[str, Counts]]:
    """From each case's class and state: the counts in all, and by class."""
    classes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name, state in cases:
        classes[name]["pending" if state == "parked" else state] += 1
    return Counts(**sum(classes.values(), Counter())), {name: Counts(**classes[name]) for name in sorted(classes)}


def by_split(workspace: Workspace) -> dict[str, list[Entry]]:
    """As the loop will take them: under 40 cases all are train."""
    entries, graded = workspace.cases.entries(), bool(workspace.settings.graders)
    small = sum(graded or entry.gradable for entry in entries) < SMALL
    splits: dict[str, list[Entry]] = {"train": [], "dev": [], "test": [], "ungradable": []}
    for entry in entries:
        splits["ungradable" if not (graded or entry.gradable) else "train" if small else entry.split].append(entry)
    return splits


def read_status(workspace: Workspace) -> Status:
    workspace.recover_if_idle()
    history, run = workspace.versions.history, workspace.runs.latest()
    head = history.head
    proof = None
    for row in workspace.evidence().rows("proof"):
        labels = {end: version.version for end in ("first", "last") if (version := history.row(row[end]))}
        proof = row["proof"] | labels
    return Status(
        version=head.version if head else None,
        hash=head.hash if head else None,
        edited=head is None or scan(workspace.layout, workspace.roots).hash != head.hash,
        running=workspace.running,
        unfinished=run is not None and not run.ended,
        last_proof=proof,
        **_counts(workspace),
    )


def _counts(workspace: Workspace) -> dict[str, Any]:
    """Kept until a case or a round changes, so that a large project answers as quickly as a small one."""
    file = workspace.layout.indexes / "counts.json"
    stamp = [workspace.cases.stamp(), workspace.rounds.stamp(), bool(workspace.settings.graders)]
    stamp.append(workspace.layout.state.stat().st_ino)
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (known := json.loads(file.read_bytes()))["stamp"] == stamp:
            return dict(known["counts"])
    splits, states = by_split(workspace), workspace.rounds.states()
    total, classes = tally((entry.class_, states.get((entry.id, entry.key), "pending")) for entry in splits["train"])
    counts = {
        "cases": total.model_dump(),
        "classes": {name: counted.model_dump() for name, counted in classes.items()},
        "splits": {name: len(entries) for name, entries in splits.items()},
    }
    with suppress(OSError):
        durable.write_atomic(file, canonical({"stamp": stamp, "counts": counts}))
    return counts
