"""`start`: open or resume a run, say what the user should know, run the loop, and sum it up."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from pydantic import Field

from tuner.agent.app.reach import prove_reach
from tuner.core.errors import BudgetError, InputError, StoppedError, TunerError
from tuner.core.events import Event
from tuner.core.protocols import Candidate, Lever
from tuner.core.record import Record
from tuner.core.system import System
from tuner.core.text import some
from tuner.dataset.drift import require_no_drift
from tuner.evaluation.effort import Efforts
from tuner.evaluation.margin import require_margin
from tuner.evaluation.pairs import UndecidedError
from tuner.evaluation.proof import Proof
from tuner.evaluation.retention import unmatched
from tuner.levers.loading import require_writable
from tuner.loop.engine import Engine
from tuner.loop.loop import Loop, follow_corrections
from tuner.loop.proposing import usable_levers
from tuner.loop.runs import Run, Selection
from tuner.loop.search.frontier import frontier_of
from tuner.loop.search.searching import SearchLoop, close_candidates
from tuner.loop.search.state import Frontier
from tuner.loop.train_queue import TrainQueue
from tuner.loop.training import memory_forecast
from tuner.loop.watch.monitor import Monitor
from tuner.loop.watch.outlets import EventsTarget, Outlets
from tuner.loop.workspace import Workspace
from tuner.models.backend import OutageError
from tuner.models.ledger import Ledger, Line, Spent
from tuner.project.committing import committing
from tuner.project.goal import changes_goal, margin_warnings, repeats_search, require_searchable, set_goal
from tuner.project.status import Status, read_status
from tuner.systems.history import Version
from tuner.systems.tracking import covers

Ending = Literal["proved", "nothing to do", "stopped", "unfinished", "blocked"]

_PAUSED = "Paused. `tuner start` goes on learning, and `tuner start --finish` ends the run with its proof."
_OTHER = "Name another version with --baseline."


@dataclass(frozen=True)
class Options:
    """The choices of one `start`. What is left out comes from the run being resumed, or else from `tuner.yaml`."""

    levers: Sequence[str] = ()
    selection: Selection | None = None
    seed: int | None = None
    force: bool = False
    continuous: bool | None = None
    baseline: str | int | None = None
    margin: float | None = None
    goal: str | None = None
    models: Sequence[str] = ()
    commit: bool | None = None
    approve: bool | None = None
    unblock: bool = False
    webhook: str | None = None
    events: EventsTarget | None = None


class Trouble(Record):
    """A train case that ended difficult or failed."""

    id: str
    why: str
    feedback: str


class Outcome(Record):
    """How a `start` ended, with its proof and candidates."""

    ending: Ending
    message: str = ""
    """Why the run did not reach its proof, and what to do."""
    proof: Proof | None = None
    within_margin: bool | None = None
    """The proof's `within_margin`. It's None if the run had no margin, or left the system as it was."""
    effort: Efforts | None = None
    """The proof's `effort`: the cost and time per case `before` and `after` a search by cost or latency."""
    stale_threshold: bool = False
    """Whether the run changed a cascade, whose threshold `tuner cascade` should now fit again."""
    baseline: str | None = None
    """The version that the proof compares with, if one was named."""
    frontier: Frontier | None = None
    """Score against cost for all that was tried, if the goal was cost or latency."""
    candidates: list[Candidate] = []
    skipped: dict[str, str] = {}
    difficult: list[Trouble] = []
    failed: list[Trouble] = []
    error: Any = Field(None, exclude=True, repr=False)
    """The exception that left the run unfinished."""


class Summary(Outcome, Status):
    """What `start` returns: the outcome, the project's status, and what was spent."""

    usage: Spent
    spend: list[Line]
    """`usage` by stage and model."""
    seconds: float


def start_run(workspace: Workspace, engine: Engine, options: Options) -> Summary:
    """Run or resume the loop, under the writer's lock and with a monitor beside it, and sum it up."""
    began = time.monotonic()
    with workspace.writing(), closing(Outlets(engine, options.webhook, options.events)) as outlets:
        monitor = Monitor(workspace, engine, outlets, unblock=options.unblock)
        if monitor.blocked:
            outcome = Outcome(ending="blocked", message="The run is blocked, and was not started again.")
        else:
            with workspace.stop.watching(workspace.layout.stop), monitor.watching():
                outcome = _tune_and_prove(workspace, engine, options)
                monitor.ends(outcome.ending, outcome.message, outcome.proof)
    return Summary(
        **dict(read_status(workspace)) | dict(outcome),
        usage=engine.meter.spent,
        spend=engine.meter.lines,
        seconds=round(time.monotonic() - began, 1),
    )


def _tune_and_prove(workspace: Workspace, engine: Engine, options: Options) -> Outcome:
    head = _record_head(engine, force=options.force)
    system, latest = workspace.versions.system(head.hash), workspace.runs.latest()
    run = run_to_start(workspace, engine, latest, head.id, options)
    queue = TrainQueue(engine, run, workspace.runs, workspace.rounds)
    usable, skipped = ({}, {}) if run.search else usable_levers(engine, run, system, queue.learnable)
    if latest and is_done(latest, run, queue, system):
        if run.approve != latest.approve:  # The next run takes it from there.
            workspace.runs.put(latest.model_copy(update={"approve": run.approve}))
        with committing(workspace, latest) if run.commit else nullcontext():
            return _outcome(workspace, latest, queue, skipped, "nothing to do")
    if skipped and not usable and run.baseline is None and run.first == head.id and not run.step:
        reasons = " ".join(f"{name}: {why}." for name, why in skipped.items())
        raise InputError(f"No lever can run. {reasons}", "Fix one of these. To score without tuning, use `tuner eval`.")
    _require_ready(engine, run, queue, system, usable)
    require_searchable(engine, run, queue, system)
    with committing(workspace, run) if run.commit else nullcontext():
        if latest and not latest.ended and run is not latest and engine.versions.history.row(latest.first):
            engine.emit(Event("notice", "The unfinished run had another goal, and is left without its proof."))
            close_candidates(engine, latest, workspace.runs, "a run with another goal began")
        workspace.runs.put(run)
        _introduce(engine, run, queue, head, skipped, resumed=run is latest)
        loop = (
            SearchLoop(workspace, engine, run, queue, run.search)
            if run.search
            else Loop(engine, run, queue, workspace.runs)
        )
        try:
            if forecast := memory_forecast(engine, system, queue.cases, usable.values()):
                engine.emit(forecast)
            # A function that is handed its prompts needs no probe of whether they reach it.
            _warn_of_idle_parts(engine, queue, system, tunes=bool(usable) and not engine.functions)
            loop.tune()
            loop.prove()
        except StoppedError as stopped:
            return _outcome(workspace, run, queue, skipped, "stopped", _PAUSED if run.continuous else str(stopped))
        except (BudgetError, OutageError, UndecidedError) as error:
            outcome = _outcome(workspace, run, queue, skipped, "unfinished", str(error))
            return outcome.model_copy(update={"error": error})
    return _outcome(workspace, run, queue, skipped, "proved")


def _record_head(engine: Engine, *, force: bool) -> Version:
    """Fix the splits, record the working files, and return the version to work on."""
    engine.target.check(engine.versions.working(engine.roots))
    if not force:
        require_no_drift(engine.cases)
    for sentence in engine.cases.settle():
        engine.emit(Event("notice", sentence))
    return follow_corrections(engine, engine.versions.snapshot(engine.roots))


def _require_ready(engine: Engine, run: Run, queue: TrainQueue, system: System, levers: Mapping[str, Lever]) -> None:
    """Raise, before anything is spent, if a lever, a grader, a model or the baseline cannot work."""
    require_writable(engine.context, system, levers)
    engine.grading.check([*queue.cases, *queue.pools.dev, *queue.pools.test])
    engine.check_models(system, *(role for lever in levers.values() for role in lever.models))
    if baseline := baseline_system(engine, run):
        engine.check_models(baseline)


def _warn_of_idle_parts(engine: Engine, queue: TrainQueue, system: System, *, tunes: bool) -> None:
    """Warn of tracked files that do not reach the model, and of names under `retention:` that match no case."""
    for path in prove_reach(system, queue.cases, partial(engine.runner.run, stage="probe")) if tunes else ():
        engine.emit(Event("warning", f"{path} was not seen to reach the model, so editing it may do nothing."))
    if names := unmatched([*queue.pools.dev, *queue.pools.train], engine.settings.retention):
        engine.emit(Event("warning", f"Under `retention:`, no train or dev case matches {some(names)}."))


def _outcome(
    workspace: Workspace, run: Run, queue: TrainQueue, skipped: dict[str, str], ending: Ending, message: str = ""
) -> Outcome:
    baseline = workspace.versions.history.row(run.baseline or "")
    proof = Proof.model_validate(run.proof) if run.proof and run.ended else None
    return Outcome(
        ending=ending,
        message=message,
        proof=proof,
        within_margin=proof.within_margin if proof else None,
        effort=proof.effort if proof else None,
        stale_threshold=ending != "nothing to do" and _has_stale_threshold(workspace, run),
        baseline=baseline.version if baseline else None,
        frontier=frontier_of(run, workspace.versions.history, Ledger(workspace.database)),
        candidates=workspace.runs.candidates(run.number),
        skipped=skipped,
        difficult=[] if run.search else _troubles(queue, "difficult"),
        failed=[] if run.search else _troubles(queue, "failed"),
    )


def _has_stale_threshold(workspace: Workspace, run: Run) -> bool:
    """Whether the system has changed during the run, and still has the cascade's threshold that it began with."""
    versions = workspace.versions
    first, head = versions.history.row(run.first), versions.history.head
    if not (first and head) or first.hash == head.hash:
        return False
    cascade = versions.system(head.hash).config.cascade
    return cascade is not None and cascade == versions.system(first.hash).config.cascade


def run_to_start(workspace: Workspace, engine: Engine, latest: Run | None, head: str, options: Options) -> Run:
    """Return the run to go on with, or a new one on the version `head`. One begun on another branch cannot go on."""
    if (
        latest
        and not (latest.ended or changes_goal(latest, options.goal))
        and (first := engine.versions.history.row(latest.first))
    ):
        run = latest
        if not (engine.evidence.outcomes[first.hash] or workspace.runs.candidates(run.number)):
            run.first = head  # It never ran, as with a misspelt model, so a proof against it could never end.
        if options.seed not in (None, run.seed):
            engine.emit(Event("warning", f"This run keeps its seed, {run.seed}; --seed holds only for a new run."))
    else:
        seed = engine.settings.seed if options.seed is None else options.seed
        run = Run(number=workspace.runs.next_number(), first=head, seed=seed, approve=bool(latest and latest.approve))
    run.levers = list(options.levers) or run.levers
    run.continuous = run.continuous if options.continuous is None else options.continuous
    run.selection = options.selection or run.selection
    run.commit = run.commit if options.commit is None else options.commit
    run.approve = run.approve if options.approve is None else options.approve
    run.baseline = run.baseline if options.baseline is None else workspace.version(options.baseline).id
    run.margin = run.margin if options.margin is None else require_margin(options.margin)
    set_goal(workspace, run, latest, options.goal, options.models)
    if run.margin is not None and run.baseline is None and not run.search:
        raise InputError("A margin needs a version to be within it of.", "Add --baseline V, or --goal cost.")
    return run


def is_done(latest: Run, run: Run, queue: TrainQueue, system: System) -> bool:
    """Return whether `latest` has left nothing for `run` to do: no case to work on, and no other proof to make."""
    if run.search:
        return repeats_search(latest, run)
    asks_more = run.baseline is not None and (run.baseline, run.margin) != (latest.baseline, latest.margin)
    has_work = queue.unplayed() or queue.having("parked") or queue.stale("completed", system)
    return latest.ended and latest.scored_on == run.scored_on and not (run.continuous or asks_more or has_work)


def _introduce(
    engine: Engine, run: Run, queue: TrainQueue, head: Version, skipped: dict[str, str], *, resumed: bool
) -> None:
    pools = queue.pools
    sizes = f"{len(queue.cases):,} train, {len(pools.dev):,} dev and {len(pools.test):,} test cases"
    engine.emit(Event("notice", f"{'Resuming' if resumed else 'Starting'} from {head.version}, with {sizes}."))
    if baseline := engine.versions.history.row(run.baseline or ""):
        engine.emit(Event("notice", f"The proof will compare with {baseline.version}."))
    if run.approve:
        engine.emit(Event("notice", "Each change waits for your approval, until you start with --no-approve."))
    for sentence in (*pools.warnings(), *margin_warnings(engine, run, pools)):
        engine.emit(Event("warning", sentence))
    files = engine.versions.system(head.hash).files
    for root in engine.settings.track:
        if not root.startswith("!") and not any(covers([root], path) for path in files):
            engine.emit(Event("warning", f"No file matches '{root}' under `track:`."))
    for name, why in skipped.items():
        engine.emit(Event("notice", f"Skipping the {name} lever, because {why}."))


def _troubles(queue: TrainQueue, state: Literal["difficult", "failed"]) -> list[Trouble]:
    rounds = (queue.rounds[case.id] for case in queue.having(state))
    return [Trouble(id=round.case, why=round.why, feedback=round.feedback) for round in rounds]


def baseline_system(engine: Engine, run: Run) -> System | None:
    """Return the run's baseline, if it has one. Raises if that cannot be run, which the proof would find too late."""
    if run.baseline is None:
        return None
    versions = engine.versions
    if (version := versions.history.row(run.baseline)) is None:
        raise InputError("This run's baseline is not among the versions here.", _OTHER)
    try:
        system = versions.system(version.hash)
        for sha in system.files.values():
            system.objects.path(sha)
        engine.target.check(system)
    except TunerError as error:
        cause = f"The baseline, {version.version}, cannot be run. {error.message}"
        raise InputError(cause, f"{error.hint} {_OTHER}".strip()) from None
    return system
