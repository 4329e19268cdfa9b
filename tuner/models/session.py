"""The `Model` that a try or a lever is handed."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count

from tuner.core.config.models import Route
from tuner.core.errors import InputError, OutsideError, suggest
from tuner.core.hashing import derive_seed
from tuner.core.messages import Reply, Request, Usage
from tuner.core.raw import RawRequest
from tuner.core.text import clip
from tuner.models.client import ModelClient, stoppable
from tuner.models.relay.routing import own_route, routed, speaks
from tuner.models.replies import Call, reply_key

UNUSABLE_DRAWS = 3
_LOCAL_ANALYST_TOKENS = 4096
"""An analyst writes whole prompts, which a local model's usual limit would cut off."""


@dataclass
class Session:
    """Sends each request to the model that it names, under one draw, and adds up what was used."""

    client: ModelClient
    routes: Mapping[str, Route]
    draw: str
    stage: str
    case: str = ""
    together: Callable[[Call], Reply] | None = None
    """How to reach a back end that batches, when other tries run beside this one."""
    most_letters: int | None = None
    """With more letters than this, an answer cannot pass. A local model is stopped there, unless it has tools."""
    usage: Usage = field(default_factory=Usage)
    by_model: dict[str, Usage] = field(default_factory=dict)
    waited: float = 0.0
    cost: float | None = 0.0
    """None once a reply has had no price."""
    served: dict[str, str] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def complete(self, request: Request, usable: Callable[[Reply], bool] | None = None) -> Reply:
        request, route = self._routed(request)
        if request.raw and request.raw.kind in ("free", "other"):
            return self._forward(request, request.raw, route)
        extra = {"extra": route.model.extra | request.params.extra}
        params = route.model.params.model_copy(update=request.params.compact() | extra)
        connection = self.client.relay(route, request.raw) if request.raw else self.client.connection(route)
        if request.model == "analyst" and connection.longest and not params.max_tokens:
            params = params.model_copy(update={"max_tokens": _LOCAL_ANALYST_TOKENS})
        request = request.model_copy(update={"params": params})
        # Other tries may be waiting for a shared reply, and a round in lockstep would wait for them.
        together = self.together if connection.batched and not request.shared else None
        backend, fetch = connection.name, together or self.client.fetch
        embeds = request.embed or (request.raw and request.raw.kind == "embed")
        drawn, draw = 0, "" if embeds else self.draw  # Embeddings are not drawn.
        # A prompt that is too long gets no reply, and that miss rests on the model all the same.
        self.served.setdefault(backend, self.client.replies.serving(backend))
        for attempt in count():
            key = reply_key(backend, request, draw, attempt)
            with self.client.alone(key, connection):
                stored = self.client.replies.get(key)
                if not stored and connection.former:
                    stored = self.client.replies.get(reply_key(connection.former, request, self.draw, attempt))
                if stored and not self.client.is_current(backend, stored.served_by, (connection, request.raw)):
                    continue
                if stored and not connection.batched:  # In lockstep a stored reply takes its turn too.
                    reply = stored
                else:
                    seeded = request.model_copy(update={"seed": derive_seed(key)})
                    call = Call(key, connection, seeded, self.stage, self.case or request.case, self.client.step)
                    stops = connection.longest and not (stored or request.tools or request.labels)
                    reply = fetch(stoppable(call, self.most_letters) if stops and self.most_letters else call)
            self._add(request, route, reply)
            if usable is None or usable(reply):
                self.served[backend] = reply.served_by
                return reply
            drawn += stored is None
            if drawn == UNUSABLE_DRAWS:
                break
        said = f"{connection.route.model.name} gave {drawn} unusable replies. The last: {clip(reply.text, 200)!r}"
        raise OutsideError(said, "It was cut off; raise the model's `max_tokens`." if reply.finish == "length" else "")

    def _routed(self, request: Request) -> tuple[Request, Route]:
        if request.raw:
            raw = request.raw.model_copy(update={"needs_usage": self.client.meter.counts_tokens})
            request = request.model_copy(update={"raw": raw})
            if raw.origin:
                return request, own_route(raw)
        if request.model not in self.routes:
            raise InputError(f"No model '{request.model}' is configured.", suggest(request.model, self.routes))
        route = self.routes[request.model]
        return routed(request, request.raw, route) if request.raw else (request, route)

    def _forward(self, request: Request, raw: RawRequest, route: Route) -> Reply:
        """Pass on a request whose answer is not stored. The reply is empty if the provider has no such path."""
        if not (raw.origin or speaks(route.provider, raw)):
            return Reply(usage=Usage())
        connection = self.client.relay(route, raw)
        return self.client.forward(Call(raw.digest, connection, request, self.stage, self.case, self.client.step))

    def _add(self, request: Request, route: Route, reply: Reply) -> None:
        if request.shared:
            return
        cost = self.client.meter.cost_of(route, reply)
        model = route.model.name if request.raw and request.raw.kind == "embed" else request.model
        with self._lock:
            self.usage += reply.usage
            self.by_model[model] = self.by_model.get(model, Usage()) + reply.usage
            self.waited += reply.seconds
            self.cost = None if cost is None or self.cost is None else self.cost + cost
