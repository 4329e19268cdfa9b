"""The loop: try train cases, let a lever propose, gate and keep, and at the end prove."""

from collections.abc import Iterator
from contextlib import contextmanager

from tuner.core.case import Case
from tuner.core.errors import BudgetError
from tuner.core.events import Event
from tuner.core.system import System
from tuner.levers.outdated import up_to_date
from tuner.loop.approval import UnansweredError
from tuner.loop.continuous import ContinuousRun
from tuner.loop.deciding import Decider
from tuner.loop.engine import Engine
from tuner.loop.proposing import Proposer
from tuner.loop.proving import prove_run
from tuner.loop.reserve import Reserve
from tuner.loop.runs import Run, RunStore
from tuner.loop.train_queue import LARGEST_WAVE, TrainQueue
from tuner.models.encoder.detect import runs_on_encoder
from tuner.systems.history import Version


class Loop:
    """Carries one run to its proof. Every move follows from what is stored, so it can be killed anywhere."""

    def __init__(
        self, engine: Engine, run: Run, queue: TrainQueue, runs: RunStore, reserve: Reserve | None = None
    ) -> None:
        self.engine, self.run, self.queue, self.runs = engine, run, queue, runs
        self.reserve = reserve or Reserve(engine, run, queue, runs)
        self.proposer = Proposer(engine, run, queue, runs, self.reserve)
        self.decider = Decider(engine, run, runs, self.record_edits, self.reserve.affords)
        self.continuous = ContinuousRun(engine, run, queue, runs, self.record_edits)
        self._followed = "", ""

    def tune(self) -> None:
        with self._sparing_the_proof():
            while self.move():
                pass

    def move(self) -> bool:
        """Make the first of these moves that is due, and return whether one was."""
        queue, run, system = self.queue, self.run, self._catch_up()
        if run.step:  # Gate the step's candidates, and keep one or none.
            self.decider.advance(queue.pools)
        elif run.wave:  # Try train cases. Those that miss are parked for a lever.
            queue.finish_wave(system)
        elif parked := queue.stale("parked", system):  # A newer version may pass them.
            queue.begin_wave(parked)
        elif self.proposer.open_step(system):  # A lever proposes candidates.
            pass
        elif unplayed := queue.unplayed():
            queue.begin_wave(unplayed[: self._wave_size(system)])
        elif completed := queue.stale("completed", system):  # A newer version may miss them.
            queue.begin_wave(completed)
        elif parked := queue.having("parked"):  # No lever is left, so their rounds end as difficult.
            queue.put(queue.rounds[case.id].given_up(self._why_difficult(case)) for case in parked)
        elif run.continuous:
            self.continuous.idle()
        else:
            return False
        return True

    def prove(self) -> None:
        """End the run with its proof. A continuous run never gets here: it is stopped, or meets a limit."""
        self.reserve.release()
        prove_run(self.engine, self.run, self.runs, self.queue.pools, self.record_edits(), ends=True)

    def record_edits(self) -> Version:
        """Record the working files as a version. A broken edit stops the run instead, and leaves no version behind."""
        versions = self.engine.versions
        working, head = versions.working(self.engine.roots), versions.history.head
        if head is None or head.hash != working.hash:
            self.engine.target.check(working)
        return versions.snapshot(self.engine.roots)

    def _catch_up(self) -> System:
        """Take in the user's edits to the cases and the system, and return the system for the next move."""
        engine, run = self.engine, self.run
        self.queue.refresh()
        self.queue.announce()
        head = self.record_edits()
        if self._followed != (head.hash, self.queue.stamp):
            head = follow_corrections(engine, head)
            self._followed = head.hash, self.queue.stamp
        system = engine.versions.system(head.hash)
        if run.continuous:
            self.continuous.between_moves(system)
        else:
            self.reserve.adjust(system)
        steps = sum(progress.steps for progress in run.turns.values())
        engine.meter.step = f"run {run.number}, step {steps + (not run.step)}"
        return system

    @contextmanager
    def _sparing_the_proof(self) -> Iterator[None]:
        """End the tuning in good order when all that is left of a limit is what was held back for the proof."""
        try:
            yield
        except BudgetError as spent:
            if not self.reserve.held or isinstance(spent, UnansweredError):
                raise
            self.engine.emit(
                Event("warning", f"{spent.message} Tuning ends here, and the rest is used for the final test.")
            )
            self.decider.cut_short(self.queue.pools)

    def _wave_size(self, system: System) -> int:
        """Return a small size while a lever may still change the system, so that few cases have to run twice."""
        if runs_on_encoder(system, self.engine.layout.root) and system.config.agents[system.config.entry].adapter:
            return LARGEST_WAVE  # Fitting the head has embedded them all already.
        return self.engine.settings.wave if self.proposer.active_levers(system) else LARGEST_WAVE

    def _why_difficult(self, case: Case) -> str:
        tried = self.queue.rounds[case.id].steps or [name for name, lever in self.run.turns.items() if lever.steps]
        return f"still missed after {' and '.join(tried)}" if tried else "no lever had anything to try"


def follow_corrections(engine: Engine, head: Version) -> Version:
    """Make a version whose examples and notes follow their cases, if the head's do not. No gate is asked."""
    versions = engine.versions
    system = up_to_date(versions.system(head.hash), engine.cases, engine.settings.examples)
    if system.hash == head.hash:
        return head
    version = versions.keep(head, system, lever="examples", message="follow corrected and retired cases")
    text = f"Some cases have changed, so the examples or notes made from them were updated in {version.version}."
    engine.emit(Event("version", text, version.compact()))
    return version
