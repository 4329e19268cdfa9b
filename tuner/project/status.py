"""`status`: reads where a project stands. It takes no lock and runs none of the project's code."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from tuner.core.hashing import canonical
from tuner.core.layout import Layout
from tuner.dataset.store import Entry
from tuner.evaluation.reading import in_agreement
from tuner.loop.rounds import Counts, State, tally
from tuner.loop.runs import Run
from tuner.loop.search.state import Goal
from tuner.loop.watch.activity import read_heartbeat, utc_now
from tuner.loop.watch.health import Attempt, Health, at_rest, diagnose, read_attempt
from tuner.loop.workspace import Workspace
from tuner.project.outdated import Today
from tuner.storage import durable
from tuner.storage.locks import is_locked
from tuner.systems.working import scan

_PLACES = ("train", "dev", "test", "ungradable")
_GRACE = 3.0
"""Seconds that a watcher waits for a run to appear, as after `tuner start &`."""


class Status(Health):
    """The state of a project: its run, version, cases and last proof."""

    version: str | None
    hash: str | None
    edited: bool
    """Whether your current files differ from `version`."""
    unfinished: bool
    """Whether a run has started and hasn't reached its proof."""
    waiting: str | None = None
    """The candidate that is waiting for approval, even if the run has stopped."""
    goal: Goal | None = None
    """Set if the last run was a search by cost or latency, which doesn't work through the train cases."""
    restore_to: str | None = None
    """The version to go back to, if a search changed the model and no proof has shown the margin."""
    cases: Counts
    classes: dict[str, Counts]
    splits: dict[str, int]
    last_proof: dict[str, Any] | None
    outdated_proof: dict[str, Any] | None = None
    """The last proof moves here once its test cases or graders have changed, or the cases are no longer held out."""


def by_split(workspace: Workspace) -> dict[str, list[Entry]]:
    place, waiting = _placing(workspace), set(_left_by_graders(workspace))
    splits: dict[str, list[Entry]] = {name: [] for name in _PLACES}
    for entry in workspace.cases.entries():
        splits["ungradable" if entry in waiting else place(entry.split, entry.gradable)].append(entry)
    return splits


def _placing(workspace: Workspace) -> Callable[[str, bool], str]:
    """Return a function that tells where the loop takes a case to be: in its split, unless nothing grades it."""
    graded = _has_graders(workspace)
    return lambda split, gradable: split if graded or gradable else "ungradable"


def _has_graders(workspace: Workspace) -> bool:
    return bool(workspace.settings.graders or workspace.graders)


def _grades_traces(workspace: Workspace) -> bool:
    if not workspace.settings.graders:
        return bool(workspace.graders)
    from tuner.graders.grading import grades_traces

    return bool(workspace.graders) or any(map(grades_traces, workspace.settings.graders))


def _left_by_graders(workspace: Workspace) -> list[Entry]:
    """List the traces that need review although the project has graders."""
    return workspace.cases.unreviewed_traces() if _has_graders(workspace) and not _grades_traces(workspace) else []


def read_health(workspace: Workspace) -> Health:
    layout = workspace.layout
    # Read on both sides of the locks, since a run that begins or ends meanwhile would look dead.
    attempt = read_attempt(layout)
    if is_locked(layout.heartbeat_lock):
        heartbeat = read_heartbeat(layout)
        return Health(running=True, state=heartbeat.state(utc_now()) if heartbeat else "running", pulse=heartbeat)
    if workspace.running:
        return Health(running=True, state="running")
    if attempt != read_attempt(layout):
        return read_health(workspace)
    if attempt and attempt.ending is None:
        attempt = diagnose(workspace, attempt)
    health = at_rest(attempt or Attempt(), workspace.runs.latest(), read_heartbeat(layout))
    if health.message and health.state in ("new", "finished") and _changed_since_start(layout):
        return health.model_copy(update={"message": ""})
    return health


def _changed_since_start(layout: Layout) -> bool:
    """Whether the settings, keys, cases or results are newer than the last `start`, whose error is then out of date."""
    files = [layout.settings, layout.root / "agents.yaml", layout.root / ".env"]
    for file in (*files, *layout.dataset.glob("*.jsonl"), *layout.systems.glob("*.jsonl")):
        with suppress(OSError):
            if file.stat().st_mtime_ns > layout.attempt.stat().st_mtime_ns:
                return True
    return False


def read_status(workspace: Workspace) -> Status:
    workspace.recover_if_idle()
    health = read_health(workspace)
    history, run = workspace.versions.history, workspace.runs.latest()
    head = history.head
    proofs: dict[bool, dict[str, Any]] = {}
    # An earlier proof of the same two versions holds again once its cases are put back.
    for proof in Today(workspace, workspace.evidence()).proofs(only_last=True):
        outdated = proof.pop("outdated")
        proofs[outdated] = in_agreement(proof)
    unfinished = run is not None and not run.ended
    return Status(
        version=head.version if head else None,
        hash=head.hash if head else None,
        edited=head is None or scan(workspace.layout, workspace.roots).hash != head.hash,
        **dict(health),
        unfinished=unfinished,
        waiting=held.label if (held := workspace.runs.waiting()) else None,
        goal=run.search.goal if run and run.search else None,
        restore_to=_restore_to(workspace, run),
        last_proof=proofs.get(False),
        outdated_proof=None if False in proofs else proofs.get(True),
        # An open run checks its completed cases again at its end.
        **_counts(workspace, head.hash if head and not unfinished else None),
    )


def _restore_to(workspace: Workspace, run: Run | None) -> str | None:
    """Name the version that the model in place replaced, unless a proof has shown the margin for it."""
    history = workspace.versions.history
    if not (head := history.head) or head.lever != "model":
        return None
    if run and run.search and run.proof and run.proof["last"] == head.version:
        shown = bool(run.proof["within_margin"])
    else:
        proofs = (row for row in workspace.evidence().rows("proof") if row["proof"].get("within_margin"))
        shown = any((last := history.row(row["last"])) and last.hash == head.hash for row in proofs)
    return replaced.version if not shown and (replaced := history.row(head.follows or "")) else None


def watch_status(workspace: Workspace, every: float) -> Iterator[Status]:
    """Yield each status that differs from the one before, until no run is going on."""
    began, last = time.monotonic(), None
    while True:
        if (status := read_status(workspace)) != last:
            yield status
        has_ended = last is not None and last.running
        if not status.running and (has_ended or time.monotonic() - began >= _GRACE):
            return
        last = status
        time.sleep(every if status.running else min(every, _GRACE / 8))


def _counts(workspace: Workspace, system: str | None) -> dict[str, Any]:
    """Return the case counts, cached until a case or a round changes so that a large project answers quickly."""
    file = workspace.layout.indexes / "counts.json"
    stamp = [workspace.cases.stamp(), workspace.rounds.stamp(), _has_graders(workspace), _grades_traces(workspace)]
    stamp += [workspace.layout.state.stat().st_ino, workspace.runs.of_branch(), system]
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (known := json.loads(file.read_bytes()))["stamp"] == stamp:
            return dict(known["counts"])
    counts = _count_afresh(workspace, system)
    with suppress(OSError):
        durable.write_atomic(file, canonical({"stamp": stamp, "counts": counts}))
    return counts


def _count_afresh(workspace: Workspace, system: str | None) -> dict[str, Any]:
    """Count the cases by the index, looking only at those that have a round."""
    census, states = workspace.cases.census(), workspace.rounds.states(system)
    place, splits, train = _placing(workspace), dict.fromkeys(_PLACES, 0), Counter[tuple[str, State]]()
    for name, split, gradable, number in census:
        splits[place(split, gradable)] += number
        if place(split, gradable) == "train":
            train[name, "pending"] += number
    for entry in (waiting := set(_left_by_graders(workspace))):
        splits[entry.split] -= 1
        splits["ungradable"] += 1
        train[entry.class_, "pending"] -= entry.split == "train"
    for entry in workspace.cases.find([id for id, _ in states]):
        if place(entry.split, entry.gradable) == "train" and entry not in waiting:
            train[entry.class_, "pending"] -= 1
            train[entry.class_, states.get((entry.id, entry.key), "pending")] += 1
    total, classes = tally(+train)
    by_class = {name: counted.model_dump() for name, counted in classes.items()}
    return {"cases": total.model_dump(), "classes": by_class, "splits": splits}
