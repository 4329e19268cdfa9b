"""`modes`: groups failures into named kinds, and counts each kind by version."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache, partial

from tuner.agent.retrieval import vectors
from tuner.core.events import Event
from tuner.core.record import Record
from tuner.core.text import clip
from tuner.dataset.modes import Modes, Origin, Row, add_rows
from tuner.loop.engine import Engine
from tuner.loop.workspace import Workspace
from tuner.project.modes.failures import LOGGED, Column, Failure, Observed, observe
from tuner.project.modes.grouping import BY_WORDS, LEAST_BY_MEANING, Grouping, Similarity
from tuner.project.modes.naming import BATCH, for_the_analyst, sort_batch
from tuner.project.modes.rules import OTHER_CONFUSIONS
from tuner.project.overview.masking import known_keys, report_mask

OTHER = "other"
_EXAMPLES = 5
_WIDTH = 600
_MOST_AT_ONCE = 1000
"""Failures that one command shows the analyst."""


class Example(Record):
    """One failure of a kind."""

    case: str
    split: str
    versions: list[str]
    input: str
    expected: str
    reply: str
    feedback: str
    notes: list[str]
    cause: str


class Count(Record):
    """How many cases fail in one way on one version, of how many it was run on."""

    failed: int
    of: int


class Trend(Record):
    """A kind's counts on the first and the last version, on the cases that both were run on."""

    first: str
    last: str
    before: int
    after: int
    of: int


class FailureMode(Record):
    """A kind of failure, with its counts and examples."""

    id: str
    name: str
    description: str
    origin: Origin | None
    """None for the failures that are in no kind."""
    cases: list[str]
    """Those that have failed in this way, on any version."""
    counts: list[Count | None]
    """For each of `FailureModes.versions`. None where nothing is known."""
    rated_only: bool
    """Whether the graders mostly overlook it, so that it is counted on the replies that people or its line rated."""
    trend: Trend | None
    examples: list[Example]
    suggested_line: str
    """Empty if the kind was named after dev cases."""
    rubric: list[str]
    """The lines that were made of it."""
    undo: str
    """What `undo` would take back: `rename`, `merge`, `rubric`, or nothing."""


class FailureModes(Record):
    """The kinds of failure on train and dev cases. Those that are commonest on the latest version come first."""

    versions: list[str]
    run: list[int]
    """How many cases each of them was run on. For `logged`, how many logged replies were rated."""
    kinds: list[FailureMode]
    unsaved: bool
    """Whether some kinds were found just now, and are not stored."""
    unseen: int
    """How many failures the analyst has yet to sort. Without an analyst, 0."""
    model: str
    """What `group` would call: `analyst`, `embeddings`, or nothing."""


def stored_modes(workspace: Workspace) -> Modes:
    return Modes(workspace.cases.files.modes)


def save(workspace: Workspace, rows: Sequence[Row]) -> None:
    """Store rows, with the project's keys taken out of their texts."""
    mask, texts = report_mask(known_keys(workspace)), {"name", "description", "line", "text"}
    masked = [row.model_copy(update={key: mask(text) for key, text in row if key in texts}) for row in rows]
    with workspace.cases.lock():
        add_rows(workspace.cases.files.modes, masked)


def group(workspace: Workspace, engine: Engine) -> FailureModes:
    """Sort the failures that have no stored kind, by the analyst or the embedding model if there is one."""
    observed, model, settings = observe(workspace), engine.role_model("modes", ""), engine.settings
    for role in {"analyst", "embeddings"} & engine.roles.keys():
        engine.client.check(engine.roles[role])
    unseen = for_the_analyst(observed.failures, stored_modes(workspace))[:_MOST_AT_ONCE] if settings.analyst else []
    for done in range(0, len(unseen), BATCH):
        engine.emit(Event("progress", "sorting failures", {"done": done, "total": len(unseen)}))
        save(workspace, list(sort_batch(model, unseen[done : done + BATCH], stored_modes(workspace))))
    by_meaning = Similarity(partial(vectors, settings=settings, model=model), LEAST_BY_MEANING)
    grouping = Grouping(observed, stored_modes(workspace), by_meaning if settings.embeddings else BY_WORDS)
    save(workspace, list(grouping.unsaved()))
    return failure_modes(workspace, observed=observed)


def failure_modes(workspace: Workspace, examples: int = _EXAMPLES, observed: Observed | None = None) -> FailureModes:
    """Count the failures by kind and version. This calls no model, and stores nothing."""
    observed, settings = observed or observe(workspace), workspace.settings
    grouping = Grouping(observed, stored := stored_modes(workspace))
    members, elsewhere = grouping.members(), cases_seen_elsewhere(observed, stored)
    ids = {*members, *elsewhere, *(stored.home(change.mode) for change in stored.changes)} & {"", *grouping.modes}
    kinds = [_kind(id, grouping, members.get(id, []), elsewhere[id], observed.columns, examples) for id in ids]
    found = FailureModes(
        versions=[column.name for column in observed.columns],
        run=[len(column.run) for column in observed.columns],
        kinds=sorted(kinds, key=_place),
        unsaved=any(id and id not in stored.named for id in ids),
        unseen=len(for_the_analyst(observed.failures, stored)) if settings.analyst else 0,
        model="analyst" if settings.analyst else "embeddings" if settings.embeddings else "",
    )
    return FailureModes.model_validate(report_mask(known_keys(workspace)).all(found.model_dump()))


def cases_seen_elsewhere(observed: Observed, stored: Modes) -> defaultdict[str, set[str]]:
    """Return, by kind, its cases that this machine has no tries of. Kinds travel with git, and tries do not."""
    here = {id for column in observed.columns for id in column.run} | {f.case.id for f in observed.failures}
    found = defaultdict(set)
    for row in stored.assignments.values():
        if row.mode and row.case in observed.cases and row.case not in here:
            found[stored.home(row.mode)].add(row.case)
    return found


def _place(kind: FailureMode) -> tuple[bool, bool, int, int, str]:
    latest = next((count.failed for count in reversed(kind.counts) if count), 0)
    return kind.id == OTHER, kind.name == OTHER_CONFUSIONS, -latest, -len(kind.cases), kind.name


def _kind(
    id: str, grouping: Grouping, failures: Sequence[Failure], others: set[str], columns: Sequence[Column], examples: int
) -> FailureMode:
    mode, changes = grouping.modes.get(id), grouping.stored.changes_of(id)
    name = (grouping.stored.given_name(id) or mode.name) if mode else "Not in any kind"
    lines = {change.line_id: change.text for change in changes if change.kind == "rubric"}
    by_graders = sum(failure.missed and not any(map(failure.misses, lines.values())) for failure in failures)
    rated_only = 2 * by_graders < len(failures)
    failed = {column.name: {f.case.id for f in failures if column.name in f.versions} for column in columns}
    seen = {c.name: frozenset(_rated(c, lines) | failed[c.name]) if rated_only else c.cases for c in columns}
    return FailureMode(
        id=id or OTHER,
        name=name,
        description=mode.description if mode else "",
        origin=mode.origin if mode else None,
        cases=sorted({failure.case.id for failure in failures} | others),
        counts=[Count(failed=len(failed[version]), of=len(of)) if of else None for version, of in seen.items()],
        rated_only=rated_only,
        trend=_trend(seen, failed),
        examples=_examples(failures, list(seen), examples),
        suggested_line=mode.line or f"The reply is free of this fault: “{name}”" if mode and not mode.held_out else "",
        rubric=list(dict.fromkeys(lines.values())),
        undo=changes[-1].kind if changes else "",
    )


def _rated(column: Column, lines: Collection[str]) -> set[str]:
    """Return the cases whose reply a person rated, or the judge held to one of these rubric lines."""
    return column.rated | {id for id, parts in column.run.items() if not parts.isdisjoint(lines)}


def _trend(seen: dict[str, frozenset[str]], failed: dict[str, set[str]]) -> Trend | None:
    versions = [version for version, cases in seen.items() if cases and version != LOGGED]
    if len(versions) < 2 or not (both := _common(seen[first := versions[0]], seen[last := versions[-1]])):
        return None
    return Trend(first=first, last=last, before=len(failed[first] & both), after=len(failed[last] & both), of=len(both))


@lru_cache(1)
def _common(one: frozenset[str], other: frozenset[str]) -> frozenset[str]:
    """Intersect two versions' cases. Most kinds ask about the same two."""
    return one & other


def _examples(failures: Sequence[Failure], versions: list[str], most: int) -> list[Example]:
    """Choose one failure of each of a few cases: those with notes first, and then the latest."""

    def rank(failure: Failure) -> tuple[bool, int, str]:
        return not failure.notes, -max(map(versions.index, failure.versions), default=0), failure.case.id

    chosen: dict[str, Failure] = {}
    for failure in sorted(failures, key=rank):
        chosen.setdefault(failure.case.id, failure)
    return [
        Example(
            case=failure.case.id,
            split=failure.case.split,
            versions=failure.versions,
            input=clip(failure.case.text, _WIDTH),
            expected=clip(failure.case.answer or "", _WIDTH),
            reply=clip(failure.reply, _WIDTH),
            feedback=clip(failure.feedback, _WIDTH),
            notes=failure.notes,
            cause=failure.cause,
        )
        for failure in list(chosen.values())[:most]
    ]
