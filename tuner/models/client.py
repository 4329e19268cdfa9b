"""The one path to a model: look in the store, ask the meter, call, retry, store."""

import copy
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from tuner.core.config.models import Route
from tuner.core.config.variables import UnsetError
from tuner.core.errors import FilteredError, InputError, LimitError, OutsideError, TunerError
from tuner.core.events import Event, Listener
from tuner.core.hashing import digest
from tuner.core.messages import Message, Params, Reply, Request
from tuner.core.raw import RawRequest
from tuner.core.stop import Stop
from tuner.core.text import clip
from tuner.models.backend import Backend, OutageError, Remote, RetryableError
from tuner.models.connection import ANALYST_CAP, Connection, open_connection
from tuner.models.ledger import Spent
from tuner.models.meter import Grant, Meter
from tuner.models.providers import Traits, traits
from tuner.models.refusals import QUIRKS
from tuner.models.relay.remote import probe_of
from tuner.models.replies import Call, ReplyStore
from tuner.models.sending import Sender, Throttle

_PROBE = [Message(role="user", content="Say OK.")]
_PROBE_TOKENS = 16
"""The Responses API takes no fewer."""
_UNPROBED = "relay-"


class ModelClient:
    """Connects to routes, and fetches, meters and stores their replies.

    `root` is where a command's files and a model's folder are found, unless `opener` connects routes elsewhere.
    """

    def __init__(
        self,
        replies: ReplyStore,
        meter: Meter,
        stop: Stop,
        emit: Listener,
        root: Path = Path(),
        opener: Callable[[Route], Connection] | None = None,
    ) -> None:
        self.step: str | None = None
        self.replies = replies
        self.meter = meter
        self.probes = True
        """False for a command that must call no model."""
        self.unasked: list[str] = []
        """A sentence on each model that could not be probed for want of its key."""
        self.drafting: set[str] = set()
        """The analyst's calls that are under way. One may rightly take longer than a run is allowed to stand still."""
        self._heard: set[str] = set()
        """The back ends that need no probe in this command."""
        self._root = root
        self._stop = stop
        self._emit = emit
        self._open = opener or partial(open_connection, root=root)
        self._connections: dict[tuple[str, str, str | None, int | None, bool], Connection] = {}
        self._relays: dict[tuple[Connection, str], Connection] = {}
        self._batched: dict[str, Backend] = {}
        self._throttles: dict[Connection, Throttle] = {}
        self._in_flight: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()
        self._batching = threading.Lock()

    def lane(self, step: str) -> "ModelClient":
        """Copy the client for work that is booked under `step` and batches alone. It shares connections and limits."""
        lane = copy.copy(self)
        lane.step, lane._batching = step, threading.Lock()
        return lane

    def connection(self, route: Route) -> Connection:
        if route.model.thinking is not None and not self.traits(route).trainable:
            hint = "Give the service's own setting under `extra`."
            raise InputError(f"`thinking` is for local models, and {route.model.name} is not one.", hint)
        model = route.model
        settings = (route.provider.model_dump_json(), model.name, model.revision, model.context, route.embeds)
        with self._lock:
            if settings not in self._connections:
                connection = self._open(route)
                if not self.replies.inherits(connection.name, connection.former):
                    connection.former = ""
                if connection.batched:
                    self._batched.setdefault(connection.name, connection.batched)
                shared = (self._throttles[other] for key, other in self._connections.items() if key[0] == settings[0])
                self._throttles[connection] = next(shared, Throttle(route.provider.concurrency))
                self._connections[settings] = connection
            return self._connections[settings]

    def relay(self, route: Route, raw: RawRequest) -> Connection:
        """Connect to a route for a request that passes through.

        tuner's own probe speaks for the model only if it has the key and asks through the same API. Otherwise the
        replies are stored under a name of their own.
        """
        base = self.connection(route)
        if not raw.origin and raw.api in ("chat", "anthropic"):
            return base
        with self._lock:
            if (connection := self._relays.get((base, raw.api))) is None:
                name = _UNPROBED + digest(base.name, raw.api)
                connection = self._relays[base, raw.api] = Connection(name, base.identity, base.route, base.remote)
                self._throttles[connection] = self._throttles[base]
            return connection

    def connect(self, route: Route) -> str:
        """Connect to the route, and return the name of its back end: a hash of its identity."""
        return self.connection(route).name

    def check(self, route: Route) -> None:
        """Raise, before anything is spent, if no call on this route could be sent or metered."""
        if remote := self.connection(route).remote:
            remote.check()
        self.meter.price(route)

    def traits(self, route: Route) -> Traits:
        """Read what the route's provider declares, without connecting to it."""
        return traits(route.provider, self._root)

    def batches(self, backend: str) -> bool:
        return backend in self._batched

    def is_current(
        self, backend: str, served_by: str, beside: tuple[Connection, RawRequest | None] | None = None
    ) -> bool:
        """Whether that model still answers for the back end, which is probed unless it has answered in this command.

        Some back ends can be probed only `beside` a call of the application, whose key and headers that takes.
        """
        if served_by and self.probes and backend not in self._heard:
            connection = next((one for one in list(self._connections.values()) if one.name == backend), None)
            raw = None
            if backend.startswith(_UNPROBED):
                if not (beside and beside[1]):
                    return False
                connection, raw = beside[0], probe_of(beside[1])
            if connection and connection.remote:
                with self.alone(backend, connection):
                    if backend not in self._heard:
                        self._probe(connection, connection.remote, raw)
                        self._heard.add(backend)
        return self.replies.is_current(backend, served_by)

    def forward(self, call: Call) -> Reply:
        """Pass on an application's request whose answer is not stored, such as an upload or a count of tokens."""
        raw, remote, answered = call.request.raw, call.connection.remote, None
        assert raw and remote
        if raw.kind == "free":
            return remote.send(call.request, call.connection.route.provider.seconds_for(""), frozenset())
        if self.meter.counts_tokens:
            cause = f"tuner can't enforce a token or cost limit, because the application calls {clip(raw.path, 80)}."
            raise InputError(cause, "tuner cannot tell what that costs. Use --max-calls or --max-time instead.")
        sender = self._sender(call, remote)
        while answered is None:
            answered = sender.attempt()
        self.meter.settle((answered[0], Spent(calls=1, unpriced=1)))
        return answered[1]

    def alone(self, key: str, connection: Connection) -> AbstractContextManager[object]:
        """Return the lock to hold from looking in the store until it is fetched, so that duplicates make one call."""
        if connection.batched:
            return nullcontext()
        with self._lock:
            return self._in_flight.setdefault(key, threading.Lock())

    def fetch(self, call: Call) -> Reply:
        """Get a call's reply, and store it. A remote call is made whatever is stored."""
        if call.connection.remote is None:
            result = self.fetch_many([call])[0]
            if isinstance(result, TunerError):
                raise result
            return result
        sender = self._sender(call, call.connection.remote)
        try:
            if call.request.model == "analyst":
                self.drafting.add(call.key)
            while True:
                if (answered := sender.attempt()) and (reply := self._keep(*answered, sender.new_quirks)):
                    return reply
        except OutsideError as error:
            if not isinstance(error, FilteredError):  # The server is up, so that is no sign of an outage.
                call.connection.failing[call.key] = str(error)
            raise
        finally:
            self.drafting.discard(call.key)

    def fetch_many(self, calls: Sequence[Call]) -> list[Reply | TunerError]:
        """Get the replies to calls on back ends that batch, generating those that are not stored."""
        results: dict[str, Reply | TunerError] = {}
        missing: dict[str, dict[str, Call]] = {}
        with self._batching:
            for call in calls:
                if stored := self.replies.get(call.key):
                    results[call.key] = stored
                else:
                    missing.setdefault(call.backend, {})[call.key] = call
            for name, wanted in missing.items():
                while left := [call for key, call in wanted.items() if key not in results]:
                    self._stop.check()
                    self._generate(self._batched[name], self.meter.admit(left), results)
        return [results[call.key] for call in calls]

    def _generate(self, backend: Backend, grants: Sequence[Grant], results: dict[str, Reply | TunerError]) -> None:
        unsettled = dict(enumerate(grants))
        try:
            for batch in backend.generate([grant.request for grant in grants]):
                results.update((grants[n].call.key, result) for n, result in batch if isinstance(result, TunerError))
                results.update(self._store([(unsettled.pop(n), r) for n, r in batch if isinstance(r, Reply)]))
                self._stop.check()
                if unsettled:
                    self.meter.seconds_left()
        finally:
            self.meter.settle(*((grant, Spent()) for grant in unsettled.values()))

    def _probe(self, connection: Connection, remote: Remote, raw: RawRequest | None, *, short: bool = True) -> None:
        name, call = connection.route.model.name, _probe_call(connection, self.step, raw, short=short)
        sender, answered = self._sender(call, remote), None
        try:
            while answered is None:
                answered = sender.attempt()
        except UnsetError as error:
            self.unasked.append(f"tuner didn't check whether {name} is still the same model. {error.message}")
            self._emit(Event("warning", self.unasked[-1]))
        except (OutsideError, LimitError) as error:
            if not short or isinstance(error, RetryableError):
                said = f"tuner couldn't check whether {name} is still the same model. {error.message}"
                connection.fatal = OutageError(said, error.hint or "Run the command again once it answers.")
                raise connection.fatal from None
            self._probe(connection, remote, raw, short=False)  # A model that reasons may refuse so few tokens.
        else:
            grant, reply = answered
            swaps, cost = self._swaps([(call, reply)]), self.meter.cost(grant, reply)
            self.meter.settle_with([(grant, cost)], lambda: self.replies.note_served(connection.name, reply.served_by))
            self._warn_of(swaps)

    def _sender(self, call: Call, remote: Remote) -> Sender:
        known = partial(self.replies.quirks, call.backend)
        return Sender(call, remote, self._throttles[call.connection], self.meter, self._stop, self._emit, known)

    def _keep(self, grant: Grant, reply: Reply, quirks: frozenset[str]) -> Reply | None:
        """Store a remote reply, and the quirks that got it. None if the meter's cap cut it off."""
        call, kept = grant.call, self._store([(grant, reply)])
        call.connection.failing.clear()
        for quirk in self.replies.add_quirks(call.backend, quirks):
            self._emit(Event("notice", f"{call.model} {QUIRKS.get(quirk, quirk)}."))
        if isinstance(call.connection.fatal, InputError):
            raise call.connection.fatal
        return kept.get(call.key)

    def _store(self, answered: Sequence[tuple[Grant, Reply]]) -> dict[str, Reply]:
        """Store and pay for replies, and return them by key.

        One that the meter's cap cut off is only paid for, since it is not what the system would have said.
        """
        cut = [grant for grant, reply in answered if _is_capped(grant, reply)]
        whole = [(grant.call, reply) for grant, reply in answered if not any(grant is other for other in cut)]
        costs = [(grant, self.meter.cost(grant, reply)) for grant, reply in answered]
        stored = [(_for_storing(call, reply), reply) for call, reply in whole]
        swaps, kept = self.meter.settle_with(costs, lambda: (self._swaps(whole), self.replies.put(stored)))
        self._heard.update(call.backend for call, _ in whole)
        self._warn_of(swaps)
        for grant in cut:
            if grant.tight:
                raise grant.tight
            grant.call.connection.ends_early |= not grant.cap
            grant.call.connection.cap = max(grant.call.connection.cap, 4 * (grant.cap or 0))
        return {call.key: reply for (call, _), reply in zip(whole, kept, strict=True)}

    def _warn_of(self, swaps: set[str]) -> None:
        for swap in swaps:
            self._emit(Event("warning", f"{swap} Its cached replies won't be reused."))

    def _swaps(self, answered: Sequence[tuple[Call, Reply]]) -> set[str]:
        return {
            f"{call.model} is now served by {reply.served_by}, not {self.replies.serving(call.backend)}."
            for call, reply in answered
            if not self.replies.is_current(call.backend, reply.served_by)
        }


def stoppable(call: Call, letters: int) -> Call:
    """Return the call for a reply that may be stopped early. Its own key keeps such a reply from any other use."""
    request = call.request.model_copy(update={"most_letters": letters})
    return replace(call, key=f"{call.key}:{letters}", request=request)


def _for_storing(call: Call, reply: Reply) -> Call:
    """A reply that might have been stopped and was not is the plain request's reply, and is stored as that."""
    return replace(call, key=call.key.partition(":")[0]) if reply.finish != "too_long" and ":" in call.key else call


def _is_capped(grant: Grant, reply: Reply) -> bool:
    """Whether a length that the user did not set cut the reply off, so that it is worth asking again with more room.

    One that stopped well short of an ample cap met the model's limit.
    """
    call, written = grant.call, reply.usage.output_tokens
    if reply.finish != "length":
        return False
    if not grant.cap:
        by_default = not call.request.params.max_tokens and 0 < written < ANALYST_CAP
        return call.is_analysts and by_default and bool(call.connection.remote) and not call.connection.ends_early
    most = call.is_analysts and grant.cap == call.connection.analyst_most
    return bool(grant.tight) or (written >= grant.cap * 0.9 and not most)


def _probe_call(connection: Connection, step: str | None, raw: RawRequest | None, *, short: bool) -> Call:
    """Make the call that learns which model answers today. It carries `extra`, which may choose among providers."""
    own = connection.route.model.params
    params = Params(max_tokens=_PROBE_TOKENS, extra=own.extra) if short else own
    request = Request(model="probe", messages=_PROBE, params=params, raw=raw)
    if connection.route.embeds:
        request = Request(model="probe", messages=[], embed=[_PROBE[0].text], params=own)
    return Call("probe", connection, request, "probe", "", step)
