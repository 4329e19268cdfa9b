"""Keeps a continuous run going: it begins again when cases come, idles when none do, and proves on request."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tuner.core.events import Event
from tuner.core.hashing import digest
from tuner.core.layout import Layout
from tuner.core.system import System
from tuner.evaluation.pairs import UndecidedError
from tuner.loop.engine import Engine
from tuner.loop.proposing import usable_levers
from tuner.loop.proving import prove_run
from tuner.loop.runs import Run, RunStore
from tuner.loop.train_queue import TrainQueue
from tuner.storage import durable
from tuner.storage.locks import is_locked
from tuner.systems.history import Version

IDLE_SECONDS = 1.0
FAILED_SECONDS = 300.0
"""How long an idle run waits before it tries its failed cases again."""


def proof_request(layout: Layout) -> Path:
    """Return the file that asks the run for a proof, and that it removes once the proof is stored."""
    return layout.local / "prove"


def asker_lock(layout: Layout) -> Path:
    """Return the lock that the asker holds. A request that outlives it must not use up a look at the test cases."""
    return layout.local / "prove.lock"


@dataclass(frozen=True)
class ContinuousRun:
    """Does for the loop what only a continuous run needs."""

    engine: Engine
    run: Run
    queue: TrainQueue
    runs: RunStore
    record_edits: Callable[[], Version]

    def between_moves(self, system: System) -> None:
        if self.run.step:
            return
        if self._asked:
            self._prove(proof_request(self.engine.layout))
        seen = digest([(round.case, round.key, round.number) for round in self.queue.rounds.values()])
        if seen != self.run.seen:  # Levers that had given up get another turn, with new seeds.
            self.run.seen, self.run.cycle, self.run.turns = seen, self.run.cycle + 1, {}
            self.runs.put(self.run)
        parked = [round for round in self.queue.rounds.values() if round.state == "parked"]
        for name, progress in self.run.turns.items():
            if progress.done and any(name not in round.steps for round in parked) and self._trains(name, system):
                # Its rejections say nothing of cases that were not in them.
                progress.done, progress.rejected, progress.barren = "", 0, 0

    def idle(self) -> None:
        """Wait until the cases or the working files change, or a proof is asked for."""
        engine, head = self.engine, self.record_edits()
        engine.emit(
            Event("notice", f"Nothing to learn on {head.version}. Waiting for new cases; stop with `tuner pause`.")
        )
        again = time.monotonic() + FAILED_SECONDS if self.queue.having("failed") else math.inf
        while engine.cases.stamp() == self.queue.stamp and not self._asked:
            engine.emit(Event("phase", "idle"))
            engine.stop.sleep(IDLE_SECONDS)
            engine.meter.seconds_left()
            if time.monotonic() >= again:
                self.queue.forget_failures()
                return
            if self.record_edits().hash != head.hash:
                return

    @property
    def _asked(self) -> bool:
        layout = self.engine.layout
        return proof_request(layout).exists() and is_locked(asker_lock(layout))

    def _trains(self, name: str, system: System) -> bool:
        usable, _ = usable_levers(self.engine, self.run, system, self.queue.learnable)
        return name in usable and usable[name].trains

    def _prove(self, request: Path) -> None:
        try:
            proof = prove_run(self.engine, self.run, self.runs, self.queue.pools, self.record_edits())
            said = f"{proof.first} {proof.before:.1%} → {proof.last} {proof.after:.1%}"
            self.engine.emit(Event("notice", f"Proof on request: {proof.verdict}, {said}."))
        except UndecidedError as error:
            self.run.proof = None
            self.runs.put(self.run)
            self.engine.emit(Event("warning", error.message))
        durable.remove(request)
