"""What one command has spent, and whether it may spend more."""

import threading
from collections import defaultdict

from tuner.core.errors import BudgetError
from tuner.core.messages import Reply, Usage
from tuner.core.text import count
from tuner.models.replies import Call


class Meter:
    """Stored replies are free. Every other attempt is admitted first, so a limit holds with calls in flight."""

    def __init__(self, max_calls: int | None = None) -> None:
        self.max_calls = max_calls
        self.reserved = 0
        """Calls that are held back for later work."""
        self.calls = 0
        self._by_stage: defaultdict[str, Usage] = defaultdict(Usage)
        self._lock = threading.Lock()

    def admit(self, wanted: int = 1) -> int:
        """How many of the wanted calls may be made: at least one, or else `BudgetError`."""
        with self._lock:
            granted = wanted if self.max_calls is None else min(wanted, self.max_calls - self.reserved - self.calls)
            if granted <= 0:
                raise BudgetError(
                    f"The limit of {count(self.max_calls or 0, 'call')} is reached.",
                    "`tuner start` goes on from here; --max-calls sets the limit.",
                )
            self.calls += granted
            return granted

    def refund(self, calls: int) -> None:
        with self._lock:
            self.calls -= calls

    def record(self, call: Call, reply: Reply) -> None:
        with self._lock:
            self._by_stage[call.stage] += reply.usage

    @property
    def by_stage(self) -> dict[str, Usage]:
        with self._lock:
            return dict(self._by_stage)

    @property
    def total(self) -> Usage:
        """`calls` includes the attempts that brought no reply."""
        return sum(self.by_stage.values(), Usage()).model_copy(update={"calls": self.calls})
