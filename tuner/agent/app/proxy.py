"""The loopback endpoint that one try's model calls go to.

One server listens for the whole process, and each try has a secret path on it. Calls run side by side, but the try's
own thread starts and ends each, so that an error from the model (a stop, a limit, an outage) comes out of the try as
itself, whatever the application does.
"""

import os
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from tuner.agent.app.addresses import redirect_variables
from tuner.agent.app.exchanges import Exchange, in_fixed_order, with_provider_fields
from tuner.agent.app.upstream import FAMILIES, destination, redirects
from tuner.core.config.agents import AgentsConfig
from tuner.core.config.programs import App
from tuner.core.errors import LimitError, OutsideError, TunerError
from tuner.core.hashing import digest
from tuner.core.messages import Reply, Request, Usage
from tuner.core.protocols import Model
from tuner.core.raw import RawReply
from tuner.models.backend import CutError, RetryableError
from tuner.models.providers import traits
from tuner.models.relay import responses
from tuner.models.relay.apis import DIALECTS
from tuner.models.relay.incoming import Incoming, local_answer, read_incoming
from tuner.models.relay.outlet import Outlet, Piece, ReplyWriter
from tuner.models.wire.chat import UNREADABLE, ApiError, Body

if TYPE_CHECKING:
    from tuner.models.server import HttpRequest, HttpServer

_MAX_BODY = 64 << 20
_POLL = 0.02
_GATHER = 0.03
"""The seconds that a request waits for others sent beside it. A stored reply would come back before they arrived."""
_OTHERS_A_CALL = 100
"""Embeddings and other requests may be this many times `max_calls`."""


@dataclass(eq=False)
class _Call:
    incoming: Incoming
    request: Request
    outlet: Outlet
    writer: ReplyWriter | None = None
    replies: list[Reply] = field(default_factory=list)
    error: BaseException | None = None


class Proxy:
    """Answers one try's model calls through its `model`, while it is entered and `serve_until` runs."""

    def __init__(self, config: AgentsConfig, app: App, model: Model, root: Path = Path()) -> None:
        self.exchanges: list[Exchange] = []
        self._config, self._app, self._model, self._root = config, app, model, root
        self._asked: Counter[str] = Counter()
        self._counts: Counter[bool] = Counter()
        self._responses: dict[str, list[Body]] = {}
        # The secret is in the path, since an application may send any key or none.
        self._secret = secrets.token_hex(16)
        self._news: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._outlets: list[Outlet] = []
        self._gathered: list[_Call] = []
        self._arrived = 0.0
        self._running: set[_Call] = set()
        self._in_order: int | None = None
        """How many calls had ended when two first overlapped."""
        self._failure: BaseException | None = None
        self._refusal: TunerError | None = None

    def __enter__(self) -> "Proxy":
        with _lock:
            _open[self._secret] = self
        return self

    def __exit__(self, *error: object) -> None:
        with _lock:
            del _open[self._secret]
        for outlet in self._outlets:
            outlet.fail(_no_try())

    @property
    def urls(self) -> dict[str, str]:
        """The base URL for each maker's clients."""
        return {name: self._base + family.prefix for name, family in FAMILIES.items()}

    @property
    def url(self) -> str:
        return self.urls["openai"]

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables to add to `env`, so that a program's model calls come here."""
        return redirect_variables(env, self._app, self.urls) | redirects(
            self._base, env, needs_keys=not self._config.models
        )

    def submit(self, request: "HttpRequest") -> Future[Piece]:
        """Queue a request for the try's thread."""
        self._outlets.append(outlet := Outlet())
        self._news.put(partial(self._gather, request, outlet))
        return outlet.first

    def serve_until(self, finished: Callable[[], bool]) -> None:
        """Answer requests until the application has finished, and the calls that it left running are stored."""
        left, self._in_order, self._gathered = self._app.timeout, None, []
        while self._running or not (self._failure or finished()):
            if left < 0:
                raise OutsideError(f"The application did not answer within {self._app.timeout:g} s.")
            began, waiting = time.monotonic(), self._running or self._gathered
            try:
                with suppress(Empty):
                    self._news.get(timeout=_GATHER if self._gathered else _POLL)()
                left -= 0 if waiting else time.monotonic() - began
                if self._news.empty() and time.monotonic() - self._arrived >= _GATHER and not self._failure:
                    self._start_gathered()
            except Exception as error:
                self._failure = self._failure or error
        if self._in_order is not None:
            self.exchanges[self._in_order :] = in_fixed_order(self.exchanges[self._in_order :])
        if failure := self._failure or self._refusal:
            raise failure

    @property
    def _base(self) -> str:
        with _lock:
            return f"{_server(os.getpid()).url}/{self._secret}"

    def _gather(self, sent: "HttpRequest", outlet: Outlet) -> None:
        if sent.body is None:
            raise OutsideError(f"The application sent a request of more than {_MAX_BODY >> 20} MB.")
        family, target = _place(sent.target.removeprefix(f"/{self._secret}"))
        if not family or sent.method == "HEAD":
            outlet.fail(ApiError(404, "unknown_url", "No model's API is at this address."))
            return
        incoming = read_incoming(family, sent.method, target, sent.headers, sent.body, self._responses)
        key, raw = destination(self._config, self._app, family, incoming.raw)
        request = with_provider_fields(incoming.request, self.exchanges).model_copy(update={"model": key, "raw": raw})
        self._gathered.append(_Call(incoming, request, outlet))
        self._arrived = time.monotonic()

    def _start_gathered(self) -> None:
        calls, self._gathered = sorted(self._gathered, key=lambda call: call.incoming.raw.digest), []
        recorded = [call for call in (*calls, *self._running) if call.incoming.raw.kind != "free"]
        if len(recorded) > 1 and self._in_order is None:
            self._in_order = len(self.exchanges)
        for call in calls:
            self._prepare(call)
        for call in calls:
            self._running.add(call)
            route = None if call.request.raw and call.request.raw.origin else self._config.routes[call.request.model]
            if route and traits(route.provider, self._root).batches:
                self._make(call)  # A try in lockstep may have only one call waiting.
            else:
                threading.Thread(target=self._make, args=(call,), daemon=True, name="app-call").start()

    def _prepare(self, call: _Call) -> None:
        """Count a call, and give it its draw and the means to stream."""
        incoming, request = call.incoming, call.request
        generates = incoming.raw.kind == "generate"
        self._counts[generates] += incoming.choices
        if self._counts[generates] > (most := self._app.max_calls * (1 if generates else _OTHERS_A_CALL)):
            raise LimitError(f"The application made more than {most:,} {'model calls' if generates else 'requests'}.")
        if not generates:
            return
        self._refusal = None  # The application has another way to its answer.
        # An application that asks the same thing again wants another sample, not the stored one.
        asked = request.model_dump_json(exclude={"raw"})
        seed, dialect = self._asked[asked], DIALECTS[incoming.raw.api]
        self._asked[asked] += incoming.choices
        whole_of = partial(dialect.write_reply, f"tuner_{digest(asked, seed)[:24]}", self._name(call))
        call.writer = ReplyWriter(call.outlet, incoming.raw.api, incoming.asked, whole_of)
        live = incoming.asked.get("stream") and incoming.choices == 1 and not dialect.shows_thinking(incoming.asked)
        listeners = {"on_chunk": call.outlet.write, "on_text": call.writer.text if live else None}
        call.request = request.model_copy(update={"seed": seed} | listeners)

    def _make(self, call: _Call) -> None:
        try:
            call.replies.append(self._model.complete(call.request))
            for number in range(1, 1 if call.replies[0].raw else call.incoming.choices):
                call.replies.append(
                    self._model.complete(call.request.model_copy(update={"seed": call.request.seed + number}))
                )
        except BaseException as error:
            call.error = error
        self._news.put(partial(self._end, call))

    def _end(self, call: _Call) -> None:
        self._running.remove(call)
        raw, asked = call.request.raw, call.incoming.asked
        assert raw
        if call.error:
            self._pass_error(call, call.error)
            return
        if raw.kind != "free":
            self.exchanges += [Exchange(call.request, reply, raw, self._name(call)) for reply in call.replies]
        answer: RawReply | Body | None = call.replies[0].raw
        if answer:
            call.outlet.finish(answer)
        elif call.writer:
            call.writer.finish(answer := call.writer.whole_of(call.replies))
        else:
            call.outlet.finish(local_answer(call.incoming, list(self._config.models)))
        if answer and raw.api == "responses" and raw.kind == "generate":
            with suppress(*UNREADABLE):
                self._responses |= responses.history(asked, answer, self._responses)

    def _pass_error(self, call: _Call, error: BaseException) -> None:
        """Give the application the provider's error. Only after a refusal of this one request does the try go on."""
        answer, raw = getattr(error, "answer", None), call.request.raw
        own_fault = isinstance(error, LimitError | OutsideError) and not isinstance(error, RetryableError | CutError)
        call.outlet.fail(ApiError(502, "upstream_failed", str(error)), None if isinstance(error, CutError) else answer)
        if answer and own_fault and raw and isinstance(error, TunerError):
            self._refusal = error
            self.exchanges.append(Exchange(call.request, Reply(usage=Usage()), raw, self._name(call), error.message))
        else:
            self._failure = self._failure or error

    def _name(self, call: _Call) -> str:
        raw = call.request.raw
        assert raw
        return raw.model if raw.origin or raw.kind != "generate" else self._config.models[call.request.model].name


def _place(target: str) -> tuple[str, str]:
    """Split what follows the secret into a family of APIs and a path from that family's base URL."""
    for name, family in FAMILIES.items():
        if target.startswith(f"{family.prefix}/"):
            rest = target.removeprefix(family.prefix)
            if name != "anthropic":
                return name, rest
            # Some clients expect the version in their base URL, and others add it. Other paths are not the API's.
            if rest.startswith(("/v1/", "/messages")):
                return name, rest.removeprefix("/v1")
    return "", ""


_open: dict[str, Proxy] = {}
"""The proxies of the tries that are running, by their secrets."""
_lock = threading.Lock()


@cache
def _server(pid: int) -> "HttpServer":
    """Start the process's server. A forked process needs its own, since it has not its parent's threads."""
    from tuner.models.server import HttpServer

    return HttpServer(_route, _MAX_BODY)


def _route(request: "HttpRequest") -> Future[Piece]:
    with _lock:
        if proxy := _open.get(request.target.removeprefix("/").partition("/")[0]):
            return proxy.submit(request)
    raise _no_try()


def _no_try() -> ApiError:
    return ApiError(404, "unknown_url", "No try is running at this address.")
