"""The loop, at work on a system with another model. What it keeps stays a candidate, and no working file changes."""

import copy
from dataclasses import dataclass, replace

from tuner.core.protocols import Candidate
from tuner.core.system import System
from tuner.loop.deciding import Decider
from tuner.loop.engine import Engine
from tuner.loop.loop import Loop
from tuner.loop.reserve import Reserve
from tuner.loop.rounds import RoundStore
from tuner.loop.runs import Run, RunStore
from tuner.loop.search.state import Tuning
from tuner.loop.train_queue import TrainQueue
from tuner.systems.history import Version


def with_teacher(engine: Engine, teacher: Version) -> Engine:
    """Return an engine whose trainings learn from that version, unless `weights.teacher` names another."""
    weights = engine.settings.weights.model_copy(update={"teacher": engine.settings.weights.teacher or teacher.version})
    taught = copy.copy(engine)
    taught.settings = engine.settings.model_copy(update={"weights": weights})
    taught.context = replace(engine.context, settings=taught.settings)
    return taught


class AsideLoop(Loop):
    """Makes the moves of the loop on the system of `tuning`, with rounds of its own."""

    def __init__(
        self, engine: Engine, run: Run, runs: RunStore, rounds: RoundStore, reserve: Reserve, tuning: Tuning
    ) -> None:
        super().__init__(engine, run, TrainQueue(engine, run, runs, rounds), runs, reserve)
        self.tuning = tuning
        self.decider = _AsideDecider(engine, run, runs, self.record_edits, reserve.affords)

    def record_edits(self) -> Version:
        """Stand in for the head. The search itself looks out for the user's edits."""
        return Version.model_construct(
            id="", version=self.tuning.model, hash=self.tuning.hash, origin="apply", roots=[]
        )

    def _catch_up(self) -> System:
        self.queue.refresh()
        self.queue.announce()
        self.engine.meter.step = f"run {self.run.number}, tuning {self.tuning.model}"
        return self.engine.versions.system(self.tuning.hash)


@dataclass(frozen=True)
class _AsideDecider(Decider):
    """Keeps a winner as the system to tune further, and not as a version."""

    def _keep(self, winner: Candidate, head: Version) -> None:
        if tuning := self.run.tuning:
            tuning.hash, tuning.kept = winner.hash, [*tuning.kept, winner.number]
        self._close(self._candidates(), winner)

    def _version_of(self, winner: Candidate) -> Version | None:
        return None
