"""Getting one call through to a remote model. Every request that it takes is admitted, and settled, on its own."""

import random
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tuner.core.errors import RESUMES, LimitError, OutsideError, TunerError
from tuner.core.events import Event, Listener
from tuner.core.messages import Reply, Request
from tuner.core.stop import Stop
from tuner.models.backend import (
    MOST_DROPS,
    BusyError,
    DroppedError,
    LostError,
    OutageError,
    PaidError,
    QuirkError,
    Remote,
    RetryableError,
    UnreachableError,
)
from tuner.models.connection import FIRST_CAP
from tuner.models.ledger import Spent
from tuner.models.meter import Grant, Meter
from tuner.models.replies import Call

FAILURES_IN_A_ROW = 10
LONGEST_WAIT = 600.0
FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 60.0
_BUSY_PATIENCE = 3
"""A busy provider gets this many times the retries, since it is known to be up."""
_WORTH_SAYING = 5.0
_POLL = 0.1
_CAUTION = 4
"""Round trips for each raise, up to the width that was last refused. Above that width it takes one."""
_LATELY = 8
_CROWDED = 1 / 3
"""Refusals that are rarer than this are the provider's own trouble, which fewer calls would not cure."""


class Throttle:
    """Limits a provider's calls at one time: halved when it is busy, and regained a quarter at a time."""

    def __init__(self, most: int | None) -> None:
        self._most = most
        self.slots = most
        self._taken = 0
        self._replies = self._too_many = 0
        self._refused: deque[bool] = deque(maxlen=_LATELY)
        self._lowered = self._resumes = 0.0
        self._changed = threading.Condition()

    @contextmanager
    def slot(self, check: Callable[[], None]) -> Iterator[float]:
        """Wait for a free slot, and yield the time at which it was taken. `check` raises when waiting should end."""
        while not self._take():
            check()
        try:
            yield time.monotonic()
        finally:
            with self._changed:
                self._taken -= 1
                self._changed.notify()

    def busy(self, began: float, pause: float) -> bool:
        """Note a refusal from within a slot, and return whether it was the first to lower the limit.

        Calls that were already in flight at the last lowering tell nothing new.
        """
        with self._changed:
            now, before = time.monotonic(), self.slots
            self._resumes = max(self._resumes, now + pause)
            self._refused.append(True)
            if began >= self._lowered and sum(self._refused) >= _CROWDED * len(self._refused):
                self._too_many = min(before or self._taken, self._taken)
                self.slots, self._lowered, self._replies = max(self._too_many // 2, 1), now, 0
            return before == self._most and self.slots != before

    def answered(self) -> None:
        with self._changed:
            self._replies += 1
            self._refused.append(False)
            if not self.slots or self.slots == self._most:
                return
            if self._replies >= self.slots * (_CAUTION if self.slots <= self._too_many else 1):
                raised = self.slots + max(self.slots // 4, 1)
                self.slots, self._replies = min(raised, self._most or raised), 0
                self._changed.notify_all()

    def _take(self) -> bool:
        with self._changed:
            paused = self._resumes - time.monotonic()
            if paused <= 0 and (self.slots is None or self._taken < self.slots):
                self._taken += 1
                return True
            self._changed.wait(min(paused, _POLL) if paused > 0 else _POLL)
            return False


@dataclass
class Sender:
    """Makes the attempts of one call to a remote model, and keeps count of them."""

    call: Call
    remote: Remote
    throttle: Throttle
    meter: Meter
    stop: Stop
    emit: Listener
    known_quirks: Callable[[], frozenset[str]]
    """The quirks that have worked before. Other threads add to them."""
    new_quirks: frozenset[str] = frozenset()
    """Those that this call is trying out."""
    _capped: bool = True
    _retries: int = 0
    _drops: int = 0
    _streamed: bool = False

    def attempt(self) -> tuple[Grant, Reply] | None:
        """Send the request once. The caller settles the grant, or after None attempts again."""
        try:
            with self.throttle.slot(self._check) as began:
                grant, spent = self._admit(), Spent()
                quirks = self.known_quirks() | self.new_quirks
                try:
                    self._check()
                    allowed = self.call.connection.route.provider.seconds_for(self.call.request.model)
                    seconds = min(allowed, self.meter.seconds_left())
                    spent = Spent(calls=1)
                    reply = self.remote.send(self._heard_once(grant.request), seconds, quirks)
                except BaseException as error:
                    self.meter.settle((grant, self._billed(grant, error) or spent))
                    if self._adapt(error, grant, quirks):
                        return None
                    if spent.calls and isinstance(error, TunerError):
                        self._take_note(error, began)
                    raise
                self.throttle.answered()
                return grant, reply
        except RetryableError as error:
            patience = _BUSY_PATIENCE if isinstance(error, BusyError) else 1
            if self._retries >= self.call.connection.route.provider.retries * patience:
                raise
            self._back_off(error)
            return None

    def _heard_once(self, request: Request) -> Request:
        """Let only one attempt stream, since a listener cannot take back what it has passed on."""
        if not (request.on_text or request.on_chunk):
            return request

        def noting(listener: Callable[[Any], None], piece: Any) -> None:
            self._streamed = True
            listener(piece)

        listeners = {"on_text": request.on_text, "on_chunk": request.on_chunk}
        kept = {name: partial(noting, one) if one and not self._streamed else None for name, one in listeners.items()}
        return request.model_copy(update=kept)

    def _admit(self) -> Grant:
        self._check()
        self.remote.check()
        (grant,) = self.meter.admit([self.call])
        return grant if self._capped else replace(grant, cap=None)

    def _adapt(self, error: BaseException, grant: Grant, quirks: frozenset[str]) -> bool:
        """Prepare to send the request again at once, in another form or by another worker, if that may help."""
        if isinstance(error, QuirkError) and error.quirk not in quirks:
            self.new_quirks |= {error.quirk}
        elif isinstance(error, DroppedError) and self._drops < MOST_DROPS:
            self._drops += 1
        elif grant.cap and _refuses_cap(grant.cap, error):
            if self.call.is_analysts and grant.cap > FIRST_CAP and not isinstance(error, LimitError):
                self.call.connection.analyst_most = grant.cap // 2  # The server's default may be far below its bound.
            else:  # The server's own bound is below the cap, so what is held still covers the reply.
                self._capped = False
        else:
            return False
        return True

    def _billed(self, grant: Grant, error: BaseException) -> Spent | None:
        if isinstance(error, PaidError):
            return self.meter.cost(grant, error.reply)
        if isinstance(error, LostError | KeyboardInterrupt):
            return grant.held
        return Spent() if isinstance(error, UnreachableError) else None

    def _take_note(self, error: TunerError, began: float) -> None:
        """Record what this request's error means for all others."""
        connection = self.call.connection
        if not isinstance(error, OutsideError | LimitError):
            connection.fatal = error
        elif isinstance(error, RetryableError) and error.wait and error.wait > LONGEST_WAIT:
            hint = f"It asks for a wait of {error.wait / 60:,.0f} minutes. Run the command again then."
            connection.fatal = OutageError(error.message, hint)
        elif isinstance(error, BusyError) and self.throttle.busy(began, error.wait or 0):
            self.emit(
                Event(
                    "notice", f"{self.call.model} is busy or rate limited, so tuner is sending fewer calls at a time."
                )
            )
        self.meter.seconds_left()  # A call that the time limit cut short has not failed.
        if connection.fatal:
            raise connection.fatal from None

    def _check(self) -> None:
        self.stop.check()
        self.meter.seconds_left()
        if self.call.connection.fatal:
            raise self.call.connection.fatal
        if len(causes := list(self.call.connection.failing.values())) >= FAILURES_IN_A_ROW:
            raise OutageError(
                f"{len(causes)} requests in a row to {self.call.model} failed. The last: {causes[-1]}",
                f"Run the command again once it answers; it {RESUMES}.",
            )

    def _back_off(self, error: RetryableError) -> None:
        backoff = min(FIRST_WAIT * 2 ** min(self._retries, 16), _LONGEST_BACKOFF) * random.uniform(0.5, 1)
        seconds = backoff if error.wait is None else error.wait
        self._retries += 1
        if seconds >= _WORTH_SAYING:
            self.emit(Event("notice", f"Waiting {seconds:.0f} s. {error.message}"))
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            self._check()
            time.sleep(min(left, _POLL))


def _refuses_cap(cap: int, error: BaseException) -> bool:
    if isinstance(error, PaidError | RetryableError):
        return False
    named = isinstance(error, OutsideError) and re.search(rf"{cap}|max\w*tokens", error.message, re.I)
    return isinstance(error, LimitError) or bool(named)
