"""`retry`: opens another round for difficult cases."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tuner.core.errors import InputError
from tuner.core.record import Record
from tuner.loop.pools import matches, require_classes
from tuner.loop.rounds import Round
from tuner.loop.workspace import Workspace
from tuner.project.status import by_split

_NOT_DIFFICULT = {
    "completed": "it is completed",
    "failed": "it ended in an error, so the next `tuner start` runs it again anyway",
    "pending": "tuning has not finished with it",
    "parked": "tuning has not finished with it",
    "dev": "it is a dev case, and only train cases can be retried",
    "test": "it is a test case, and only train cases can be retried",
    "ungradable": "nothing grades it",
}


@dataclass(frozen=True)
class Standing:
    """Where a case stands, as far as `retry` needs to know."""

    class_: str
    state: str
    """Its round's state, or else the split that keeps it from having one."""
    tokens: int = 0


class Skip(Record):
    """A named case that gets no new round, and why."""

    id: str
    why: str


class RetryPlan(Record):
    """The cases that `retry` takes and skips."""

    take: list[str]
    skip: list[Skip]
    tokens: int
    """What these cases' own tries used in their last round."""
    version: str | None = None
    """The version that the next round starts on, once it has been opened."""


def plan(cases: Mapping[str, Standing], patterns: Sequence[str], difficult: bool, classes: Sequence[str]) -> RetryPlan:
    """Choose the cases to retry. Patterns add to `difficult`, and `classes` narrows both."""
    named, skip = set(), []
    for pattern in dict.fromkeys(patterns):
        found = [pattern] if pattern in cases else [id for id in cases if matches(id, pattern)]
        named.update(found)
        if not found:
            skip.append(Skip(id=pattern, why="there is no such active case"))
    take = []
    for id, case in cases.items():
        outside = f"it is of the class '{case.class_}'" if classes and case.class_ not in classes else ""
        if why := outside or _NOT_DIFFICULT.get(case.state):
            skip += [Skip(id=id, why=why)] if id in named else []
        elif id in named or difficult or not patterns:
            take.append(id)
    return RetryPlan(take=take, skip=skip, tokens=sum(cases[id].tokens for id in take))


def retry(
    workspace: Workspace,
    patterns: Sequence[str],
    difficult: bool,
    classes: Sequence[str],
    confirm: Callable[[RetryPlan], bool],
) -> RetryPlan:
    if not (patterns or difficult or classes):
        raise InputError("Say which cases to retry.", "Give ids or globs, --difficult, or --class NAME.")
    with workspace.writing():
        splits, known = by_split(workspace), workspace.rounds.current()
        require_classes(classes, {entry.class_ for entry in splits["train"]})
        rounds = {e.id: known.get((e.id, e.key)) or Round(case=e.id, key=e.key) for e in splits["train"]}
        cases = {
            e.id: Standing(e.class_, rounds[e.id].state, rounds[e.id].tokens)
            if e.id in rounds
            else Standing(e.class_, split)
            for split, entries in splits.items()
            for e in entries
        }
        planned = plan(cases, patterns, difficult, classes)
        if not planned.take or not confirm(planned):
            return planned
        version = workspace.versions.snapshot(workspace.roots)
        opened = [rounds[id].next() for id in planned.take]
        for round in opened:
            text = f"Round {round.number} starts on {version.version} ({version.hash[:8]})."
            workspace.cases.note(round.case, text, once=f"retry {round.key} {round.number} {version.id}")
        with workspace.database.transaction():
            workspace.rounds.put(opened)
            if (run := workspace.runs.latest()) and not run.ended:
                run.turns = {}  # A run that was stopped goes on with its levers fresh for the new round.
                workspace.runs.put(run)
        return planned.model_copy(update={"version": version.version})
