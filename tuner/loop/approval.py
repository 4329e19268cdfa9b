"""Holds a candidate that has passed the gate until a person approves or rejects it."""

from collections.abc import Callable
from dataclasses import dataclass

from tuner.core.errors import RESUMES, BudgetError
from tuner.core.events import Event
from tuner.core.protocols import Approval, Candidate
from tuner.loop.engine import Engine
from tuner.loop.runs import Run, RunStore
from tuner.loop.watch.activity import WAITING
from tuner.systems.history import Version

POLL_SECONDS = 0.25


class UnansweredError(BudgetError):
    """The time limit was reached while a candidate waited for a person. It goes on waiting."""


def how_to_decide(label: str) -> str:
    return f"Run `tuner approve` or `tuner review` to see {label} and decide"


def with_decision(candidate: Candidate, approval: Approval) -> Candidate:
    """Return the candidate with a person's decision on it, and rejected if that is what they decided."""
    said = f"{'approved' if approval.approved else 'rejected'} by {approval.by}"
    why = f"{candidate.why}; {said}" + (f": {approval.reason}" if approval.reason else "")
    state = candidate.state if approval.approved else "rejected"
    return candidate.model_copy(update={"approval": approval, "state": state, "why": why})


@dataclass(frozen=True)
class Approver:
    """Asks for a decision on the winner of a step, and waits for it. Any process may store the decision."""

    engine: Engine
    run: Run
    runs: RunStore
    record_edits: Callable[[], Version]

    def wait(self, winner: Candidate) -> None:
        """Hold the winner until there is a decision on it, or the working files change."""
        engine = self.engine
        self.runs.hold(winner)
        engine.emit(Event("phase", WAITING))
        text = f"{winner.label} passed validation, and waits for your approval. {how_to_decide(winner.label)}."
        engine.emit(Event("approval", text, winner.compact()))
        while self.runs.decision(winner) is None and self.record_edits().hash == winner.parent:
            self._require_time(winner)
            engine.stop.sleep(POLL_SECONDS)
            engine.emit(Event("phase", WAITING))
        engine.emit(Event("phase", "gate"))

    def _require_time(self, winner: Candidate) -> None:
        try:
            self.engine.meter.seconds_left()
        except BudgetError as spent:
            cause = f"{spent.message} {winner.label} still waits for approval."
            raise UnansweredError(cause, f"{how_to_decide(winner.label)}. Then `tuner start` {RESUMES}.") from None
