"""The one path to a model: look in the store, ask the meter, call, retry, store."""

import importlib
import random
import threading
from collections.abc import Sequence
from weakref import WeakValueDictionary

from tuner.core.config.models import Route
from tuner.core.errors import OutsideError, TunerError
from tuner.core.events import Event, Listener
from tuner.core.hashing import digest
from tuner.core.messages import Reply
from tuner.core.stop import Stop
from tuner.models.backend import Backend, PassingError
from tuner.models.meter import Meter
from tuner.models.replies import Call, ReplyStore

FAILURES_IN_A_ROW = 10
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 120.0


class OutageError(TunerError):
    """So many different requests failed in a row that going on would only fail more cases."""


class Gateway:
    def __init__(self, replies: ReplyStore, meter: Meter, stop: Stop, emit: Listener) -> None:
        self.replies = replies
        self.meter = meter
        self._stop = stop
        self._emit = emit
        self._names: dict[tuple[str, str, str | None], str] = {}
        self._backends: dict[str, tuple[Backend, Route]] = {}
        self._failing: dict[str, dict[str, str]] = {}
        self._in_flight: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()
        self._batching = threading.Lock()

    def connect(self, route: Route) -> str:
        """The name of the route's back end: a hash of its identity."""
        settings = (route.provider.model_dump_json(), route.model.name, route.model.revision)
        with self._lock:
            if settings not in self._names:
                backend: Backend = importlib.import_module(f"tuner.models.{route.provider.type}").connect(route)
                name = self._names[settings] = digest(backend.identity)
                self._backends.setdefault(name, (backend, route))
            return self._names[settings]

    def batches(self, backend: str) -> bool:
        return self._backends[backend][0].batches

    def fetch(self, call: Call) -> Reply:
        if self.batches(call.backend):
            result = self.fetch_many([call])[0]
            if isinstance(result, TunerError):
                raise result
            return result
        with self._lock:
            alone = self._in_flight.setdefault(call.key, threading.Lock())
        with alone:  # Duplicate cases wait for one call instead of making two.
            return self.replies.get(call.key) or self._call(call)

    def fetch_many(self, calls: Sequence[Call]) -> list[Reply | TunerError]:
        """For back ends that batch."""
        results: dict[str, Reply | TunerError] = {}
        missing: dict[str, dict[str, Call]] = {}
        with self._batching:
            for call in calls:
                if stored := self.replies.get(call.key):
                    results[call.key] = stored
                else:
                    missing.setdefault(call.backend, {})[call.key] = call
            for wanted in missing.values():
                while left := [call for key, call in wanted.items() if key not in results]:
                    self._stop.check()
                    self._generate(left[: self.meter.admit(len(left))], results)
        return [results[call.key] for call in calls]

    def _generate(self, calls: Sequence[Call], results: dict[str, Reply | TunerError]) -> None:
        try:
            for batch in self._backends[calls[0].backend][0].generate([call.request for call in calls]):
                results.update((calls[index].key, result) for index, result in batch)
                answered = [(calls[index], result) for index, result in batch if isinstance(result, Reply)]
                results.update(zip((call.key for call, _ in answered), self._store(answered), strict=True))
                self._stop.check()
        finally:
            self.meter.refund(sum(call.key not in results for call in calls))

    def _call(self, call: Call) -> Reply:
        backend, route = self._backends[call.backend]
        attempt = 0
        while True:
            self._stop.check()
            self._check_outage(call)
            self.meter.admit()
            result = next(backend.generate([call.request]))[0][1]
            if isinstance(result, Reply):
                self._failing.pop(call.backend, None)
                return self._store([(call, result)])[0]
            if not isinstance(result, PassingError) or attempt == route.provider.retries:
                if isinstance(result, OutsideError):
                    self._failing.setdefault(call.backend, {})[call.key] = str(result)
                raise result
            backoff = _FIRST_WAIT * 2**attempt * random.uniform(0.5, 1)
            self._stop.sleep(min(backoff if result.wait is None else result.wait, _LONGEST_WAIT))
            attempt += 1

    def _check_outage(self, call: Call) -> None:
        causes = list(self._failing.get(call.backend, {}).values())
        if len(causes) >= FAILURES_IN_A_ROW:
            raise OutageError(
                f"{len(causes)} requests in a row to {call.model} failed. The last: {causes[-1]}",
                "Run the command again once it answers; nothing is lost.",
            )

    def _store(self, answered: Sequence[tuple[Call, Reply]]) -> list[Reply]:
        for call, reply in answered:
            self.meter.record(call, reply)
        for call, reply in answered[:1]:
            if not self.replies.is_current(call.backend, reply.served_by):
                was = self.replies.serving(call.backend)
                text = f"{call.model} is now served by {reply.served_by}, not {was}. Older replies are drawn again."
                self._emit(Event("warning", text))
        return self.replies.put(answered)
