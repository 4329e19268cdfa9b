"""What makes a run continuous: it begins again when cases come, idles when none do, and proves when it is asked to."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tuner.core.events import Event
from tuner.core.hashing import digest
from tuner.core.layout import Layout
from tuner.evaluation.pairs import UndecidedError
from tuner.evaluation.proof import Proof
from tuner.loop.board import Board
from tuner.loop.engine import Engine
from tuner.loop.proving import run_proof
from tuner.loop.runs import Run
from tuner.storage import durable
from tuner.systems.history import Version

IDLE_SECONDS = 1.0


def proof_request(layout: Layout) -> Path:
    """A file that asks the run for a proof, and that it removes once the proof is stored."""
    return layout.local / "prove"


def prove_so_far(engine: Engine, run: Run, board: Board, last: Version) -> Proof:
    engine.meter.step = f"run {run.number}, proof"
    proof = run_proof(engine, run, board.pools, last)
    run.proof = proof.model_dump()
    engine.workspace.runs.put(run)
    return proof


@dataclass(frozen=True)
class Keeper:
    engine: Engine
    run: Run
    board: Board
    record_edits: Callable[[], Version]

    def between_moves(self) -> None:
        if self.run.step:
            return
        if (request := proof_request(self.engine.workspace.layout)).exists():
            self._prove(request)
        seen = digest([(round.case, round.key, round.number) for round in self.board.rounds.values()])
        if seen != self.run.seen:  # Levers that had given up get another turn, with new seeds.
            self.run.seen, self.run.cycle, self.run.turns = seen, self.run.cycle + 1, {}
            self.engine.workspace.runs.put(self.run)

    def idle(self) -> None:
        """Until the cases or the working files change, or a proof is asked for."""
        engine, workspace, head = self.engine, self.engine.workspace, self.record_edits()
        engine.emit(Event("notice", f"Nothing to learn on {head.version}. Waiting for cases; `tuner pause` stops."))
        while workspace.cases.stamp() == self.board.stamp and not proof_request(workspace.layout).exists():
            engine.emit(Event("phase", "idle"))
            workspace.stop.sleep(IDLE_SECONDS)
            engine.meter.seconds_left()
            if self.record_edits().hash != head.hash:
                return

    def _prove(self, request: Path) -> None:
        try:
            proof = prove_so_far(self.engine, self.run, self.board, self.record_edits())
            said = f"{proof.first} {proof.before:.1%} → {proof.last} {proof.after:.1%}"
            self.engine.emit(Event("notice", f"Proof on request: {proof.verdict}, {said}."))
        except UndecidedError as error:
            self.run.proof = None
            self.engine.workspace.runs.put(self.run)
            self.engine.emit(Event("warning", error.message))
        durable.remove(request)
