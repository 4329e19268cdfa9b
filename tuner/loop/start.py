"""`start`: open or resume a run, say what the user should know, run the loop, and sum it up."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from tuner.agent.app.reach import prove_reach
from tuner.core.errors import BudgetError, StoppedError
from tuner.core.events import Event
from tuner.core.protocols import Candidate
from tuner.core.record import Record
from tuner.core.system import System
from tuner.core.text import count
from tuner.dataset.drift import require_no_drift
from tuner.evaluation.pairs import UndecidedError
from tuner.evaluation.proof import Proof
from tuner.levers.registry import in_order
from tuner.loop.board import Board
from tuner.loop.engine import Engine
from tuner.loop.loop import Loop
from tuner.loop.proposing import usable_levers
from tuner.loop.runs import Run, Selection
from tuner.loop.status import Status, read_status
from tuner.models.gateway import OutageError
from tuner.models.ledger import Line, Spent
from tuner.systems.history import Version
from tuner.systems.tracking import covers

Ending = Literal["proved", "nothing to do", "stopped", "unfinished"]
_NOTHING_TO_DO: tuple[Ending, str] = ("nothing to do", "")


@dataclass(frozen=True)
class Options:
    """What is left out comes from the run being resumed, or else from `tuner.yaml`."""

    levers: Sequence[str] = ()
    selection: Selection | None = None
    seed: int | None = None
    force: bool = False
    continuous: bool | None = None


class Trouble(Record):
    id: str
    why: str
    feedback: str


class Summary(Status):
    ending: Ending
    message: str = ""
    """Why the run did not reach its proof, and what to do."""
    proof: Proof | None
    candidates: list[Candidate]
    skipped: dict[str, str]
    difficult: list[Trouble]
    failed: list[Trouble]
    usage: Spent
    spend: list[Line]
    """`usage` by stage and model."""
    seconds: float


def start(engine: Engine, options: Options) -> Summary:
    workspace, began = engine.workspace, time.monotonic()
    with workspace.writing(), workspace.stop.watching(workspace.layout.stop):
        engine.target.check(workspace.versions.working(engine.roots))
        if not options.force:
            require_no_drift(workspace.cases)
        for sentence in workspace.cases.settle():
            engine.emit(Event("notice", sentence))
        head = workspace.versions.snapshot(engine.roots)
        system, latest = workspace.versions.system(head.hash), workspace.runs.latest()
        run = open_run(engine, latest, head.id, options)
        board = Board(engine, run)
        usable, skipped = usable_levers(engine, run, system, board.teaching)
        if latest and latest.ended and not (run.continuous or has_work(board, system)):
            run, (ending, message) = latest, _NOTHING_TO_DO
        else:
            engine.grading.check([*board.cases, *board.pools.dev, *board.pools.test])
            engine.check_models(system, *(["analyst"] if "prose" in usable else []))
            workspace.runs.put(run)
            _introduce(engine, board, head, skipped, resumed=run is latest)
            ending, message = _run(Loop(engine, run, board), system, tunes=bool(usable))
    return Summary(
        **dict(read_status(workspace)),
        ending=ending,
        message=message,
        proof=Proof.model_validate(run.proof) if run.proof else None,
        candidates=workspace.runs.candidates(run.number),
        skipped=skipped,
        difficult=_troubles(board, "difficult"),
        failed=_troubles(board, "failed"),
        usage=engine.meter.spent,
        spend=engine.meter.lines,
        seconds=round(time.monotonic() - began, 1),
    )


def open_run(engine: Engine, latest: Run | None, head: str, options: Options) -> Run:
    """The run to go on with, or a new one on the version `head`. One begun on another branch cannot go on."""
    if latest and not latest.ended and engine.workspace.versions.history.row(latest.first):
        run = latest
        if options.seed not in (None, run.seed):
            engine.emit(Event("warning", f"This run keeps its seed, {run.seed}; --seed holds only for a new run."))
    else:
        seed = engine.settings.seed if options.seed is None else options.seed
        run = Run(number=latest.number + 1 if latest else 1, first=head, seed=seed)
    run.levers = in_order(options.levers) if options.levers else run.levers
    run.continuous = run.continuous if options.continuous is None else options.continuous
    run.selection = options.selection or run.selection
    return run


def has_work(board: Board, system: System) -> bool:
    return bool(board.unplayed() or board.having("parked") or board.stale("completed", system))


def _introduce(engine: Engine, board: Board, head: Version, skipped: dict[str, str], *, resumed: bool) -> None:
    pools = board.pools
    sizes = f"{count(len(board.cases), 'train case')}, {len(pools.dev):,} dev, {len(pools.test):,} test"
    engine.emit(Event("notice", f"{'Resuming' if resumed else 'Starting'} on {head.version}: {sizes}."))
    for sentence in pools.warnings():
        engine.emit(Event("warning", sentence))
    files = engine.workspace.versions.system(head.hash).files
    for root in engine.settings.track:
        if not any(covers([root], path) for path in files):
            engine.emit(Event("warning", f"No file matches '{root}' under `track:`."))
    for name, why in skipped.items():
        engine.emit(Event("notice", f"Skipping {name}: {why}."))


def _run(loop: Loop, system: System, *, tunes: bool) -> tuple[Ending, str]:
    engine = loop.engine
    try:
        if tunes:
            for path in prove_reach(system, loop.board.cases, partial(engine.runner.run, stage="probe")):
                engine.emit(Event("warning", f"{path} was not seen to reach the model, so editing it may do nothing."))
        loop.tune_and_prove()
    except StoppedError as stopped:
        return "stopped", str(stopped)
    except (BudgetError, OutageError, UndecidedError) as error:
        return "unfinished", str(error)
    return "proved", ""


def _troubles(board: Board, state: Literal["difficult", "failed"]) -> list[Trouble]:
    rounds = (board.rounds[case.id] for case in board.having(state))
    return [Trouble(id=round.case, why=round.why, feedback=round.feedback) for round in rounds]
