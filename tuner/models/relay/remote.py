"""Sends an application's request to a provider as it is, and keeps the answer as it came."""

import json
import re
import time
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode

from tuner.core.config.models import Route
from tuner.core.errors import OutsideError, TunerError
from tuner.core.keys import Mask
from tuner.core.messages import Reply, Request, Usage
from tuner.core.raw import RawRequest
from tuner.models.backend import QuirkError
from tuner.models.refusals import NO_RESPONSES, ErrorResponse, retry_after
from tuner.models.relay import chat
from tuner.models.relay.apis import DIALECTS
from tuner.models.relay.editing import Edits
from tuner.models.relay.incoming import estimated_tokens
from tuner.models.relay.receiving import Received, chunk_listener, receive
from tuner.models.relay.routing import GEMINI_URL, require_translatable
from tuner.models.sizes import likely_tokens
from tuner.models.wire.chat import UNREADABLE, Body, read_cost, read_usage

if TYPE_CHECKING:
    from tuner.models.openai import Endpoint

_CREDENTIAL = re.compile(r"auth|key|token|secret|cookie|signature|credential|^openai-(organization|project)$")
"""The names of headers that go to the application's own provider alone."""
_GEMINI_MODEL = re.compile(r"(?<=/models/)[^?]+(?=:)")
_CHANGEABLE = {"temperature", "top_p", "max_tokens", "stop"}


class Relay:
    """Sends one attempt at a request that has a `raw` form, through an endpoint."""

    def __init__(self, route: Route, endpoint: "Endpoint", raw: RawRequest) -> None:
        self._route, self._endpoint, self._raw = route, endpoint, raw
        self._own = bool(raw.origin)

    def send(self, request: Request, seconds: float, quirks: frozenset[str]) -> Reply:
        raw, began = self._raw, time.monotonic()
        edits = Edits(raw, request.params, self._route.model.name, self._endpoint.address.is_openai)
        if _needs_translation(edits, quirks):
            require_translatable(raw, self._route)
            return self._endpoint.send(request.model_copy(update={"raw": None}), seconds, quirks)
        received = self._receive(request, edits, edits.body(quirks), seconds)
        if raw.kind in ("free", "other"):
            return Reply(raw=received.raw)
        try:
            reply = self._read(request, edits, quirks, received)
        except TunerError as error:
            vars(error)["answer"] = received.raw  # The proxy gives it to the application.
            raise
        stored = received.raw.model_copy(update={"body": received.raw.body.decode(errors="replace").encode()})
        return reply.model_copy(update={"raw": stored, "seconds": round(time.monotonic() - began, 3)})

    def _receive(self, request: Request, edits: Edits, sent: Body, seconds: float) -> Received:
        raw = edits.raw
        usage_added = chat.wants_usage(sent) and not chat.wants_usage(chat.as_object(raw.body))

        def hidden(event: Body) -> bool:
            return usage_added and bool(event.get("usage")) and not event.get("choices")

        listen = chunk_listener(DIALECTS[raw.api], request.on_chunk) if request.on_chunk else None
        url, headers = self._url(raw), self._headers(raw)
        with self._endpoint.opened(raw.method, url, headers, edits.encoded(sent), seconds) as (response, chunks):
            mask = Mask.exact([*self._endpoint.mask.keys, *_keys_in(raw)])
            return receive(response.status_code, response.headers, chunks, mask, listen, hidden)

    def _read(self, request: Request, edits: Edits, quirks: frozenset[str], received: Received) -> Reply:
        raw, dialect = edits.raw, DIALECTS[edits.raw.api]
        try:
            status, answer = received.answer(dialect)
            if status or (raw.api == "responses" and "choices" in answer):
                raise self._refusal(edits, quirks, status or 404, received)
            if raw.kind == "embed":
                reply = Reply(usage=read_usage(answer.get("usage") or {}), cost=read_cost(answer))
            else:
                self._endpoint.refuse_cut(request, reply := dialect.read_reply(answer))
        except UNREADABLE:
            raise received.no_reply(self._endpoint.place) from None
        # A chat stream has its usage only on request, and Gemini's embeddings have none.
        unreported = raw.api == "gemini" if raw.kind == "embed" else received.events and not raw.needs_usage
        return _with_estimate(request, reply) if unreported and not reply.usage.tokens else reply

    def _refusal(self, edits: Edits, quirks: frozenset[str], status: int, received: Received) -> TunerError:
        """Say what an error means. It is a quirk only if tuner would then send something else."""
        raw, sent, place = edits.raw, edits.body(quirks), self._endpoint.place
        may_switch = raw.kind == "generate" and not self._own and self._route.provider.api == "auto"
        if may_switch and raw.api == "responses" and status in (404, 405, 501) and not sent.get("previous_response_id"):
            return QuirkError(f"{place} has no Responses API.", quirk=NO_RESPONSES)
        # Only what tuner could change is shown to the rules that look for quirks.
        settings = {"model": edits.model} | {key: sent[key] for key in sent.keys() & _CHANGEABLE}
        refusal = ErrorResponse(status, received.text, settings, retry_after(received.raw.headers))
        variable = "the application" if self._own else self._endpoint.address.variable
        error = refusal.error(place, variable, may_switch=may_switch and raw.api == "chat")
        if isinstance(error, QuirkError):
            more = quirks | {error.quirk}
            return error if _needs_translation(edits, more) or edits.body(more) != sent else OutsideError(error.message)
        return error

    def _url(self, raw: RawRequest) -> str:
        address, path = self._endpoint.address, raw.path
        url = address.url
        if raw.api == "gemini" and not self._own:
            url, path = GEMINI_URL, _GEMINI_MODEL.sub(quote(self._route.model.name.removeprefix("models/")), path)
        if address.query:
            url = url.rpartition("/deployments/")[0] if path.startswith(("/responses", "/models")) else url
            path += ("&" if "?" in path else "?") + urlencode(address.query)
        return url + path

    def _headers(self, raw: RawRequest) -> dict[str, str]:
        if self._own:
            return raw.headers
        maker = self._endpoint.address.is_makers
        kept = {
            n: v for n, v in raw.headers.items() if not _CREDENTIAL.search(n) or (maker and n.startswith("openai-"))
        }
        ours = {name.lower(): value for name, value in self._endpoint.headers.items()}
        if raw.api == "gemini" and "authorization" in ours:
            ours["x-goog-api-key"] = ours.pop("authorization").removeprefix("Bearer ")
        if "anthropic-version" in kept:
            ours.pop("anthropic-version", None)
        if "anthropic-beta" in kept.keys() & ours.keys():
            ours["anthropic-beta"] += f",{kept['anthropic-beta']}"
        return kept | ours


def probe_of(raw: RawRequest) -> RawRequest:
    """Make the least request that goes the same way as this one, with its key."""
    body = DIALECTS[raw.api].PROBE | ({} if raw.api == "gemini" else {"model": raw.model})
    path = raw.path.partition("?")[0].replace(":streamGenerateContent", ":generateContent")
    return raw.model_copy(update={"body": json.dumps(body).encode(), "path": path, "untranslatable": ""})


def _needs_translation(edits: Edits, quirks: frozenset[str]) -> bool:
    """Whether the configured model has turned out not to take the application's form of request."""
    signs = {NO_RESPONSES if edits.raw.api == "responses" else "responses"}
    signs |= {"no system", "no stop"} if edits.replaces_model else set()
    return edits.raw.kind == "generate" and bool(quirks & signs)


def _keys_in(raw: RawRequest) -> list[str]:
    """List the application's keys. A plain word such as `ollama` only stands in for one, and may be in a reply."""
    keys = (value.removeprefix("Bearer ") for name, value in raw.headers.items() if re.search("auth|api.?key", name))
    return [key for key in keys if len(key) >= 16 or any(map(str.isdigit, key))]


def _with_estimate(request: Request, reply: Reply) -> Reply:
    written = likely_tokens([reply.message]) if reply.text or reply.tool_calls else 0
    read = estimated_tokens(request)
    return reply.model_copy(update={"usage": Usage(calls=1, input_tokens=read, output_tokens=written)})
