"""Sends an application's request to a provider as it is, and keeps the answer as it came."""

import json
import re
import time
from collections.abc import Callable
from urllib.parse import quote, urlencode

from tuner.core.config.models import Route
from tuner.core.errors import OutsideError, TunerError
from tuner.core.keys import Mask
from tuner.core.messages import Params, Reply, Request, Usage
from tuner.core.raw import RawRequest
from tuner.models.backend import QuirkError
from tuner.models.openai import Endpoint
from tuner.models.refusals import NO_RESPONSES, ErrorResponse, retry_after
from tuner.models.relay import chat, gemini
from tuner.models.relay.apis import DIALECTS
from tuner.models.relay.incoming import estimated_tokens
from tuner.models.relay.receiving import Received, chunk_listener, receive
from tuner.models.relay.routing import GEMINI_URL, require_translatable
from tuner.models.sizes import likely_tokens
from tuner.models.wire import responses
from tuner.models.wire.chat import UNREADABLE, Body, read_cost, read_usage

CREDENTIAL = re.compile(r"auth|key|token|secret|cookie|signature|credential|^openai-(organization|project)$")
"""The names of headers that go to the application's own provider alone."""
_GEMINI_MODEL = re.compile(r"(?<=/models/)[^?]+(?=:)")
_NEEDS_TRANSLATION = {"responses", NO_RESPONSES, "no system", "no stop"}


class Relay:
    """A `Remote` for requests with a `raw` form.

    It changes a body only where the user asks for that: the configured model's name and settings, and what a spending
    limit needs. `counts_tokens` says that there is such a limit.
    """

    def __init__(self, route: Route, endpoint: Endpoint, *, own: bool, counts_tokens: Callable[[], bool]) -> None:
        self._route, self._endpoint, self._own, self._counts_tokens = route, endpoint, own, counts_tokens

    @property
    def identity(self) -> dict[str, str]:
        return self._endpoint.identity

    def check(self) -> None:
        if not self._own:
            self._endpoint.check()

    def send(self, request: Request, seconds: float, quirks: frozenset[str]) -> Reply:
        raw, began = request.raw, time.monotonic()
        assert raw
        if self._translates(raw, quirks):
            require_translatable(raw, self._route)
            return self._endpoint.send(request, seconds, quirks)
        asked, sent = _parsed(raw), self._edited(request, raw, quirks)
        body = raw.body if sent == asked else json.dumps(sent).encode()
        url, headers = self._url(raw), self._headers(raw)
        unasked = chat.wants_usage(sent) and not chat.wants_usage(asked)
        listen = request.on_chunk and chunk_listener(DIALECTS[raw.api], request.on_chunk)
        mask = Mask.exact([*self._endpoint.mask.keys, *_keys_in(raw)])
        with self._endpoint.opened(raw.method, url, headers, body, seconds) as (response, chunks):
            hidden = lambda event: unasked and bool(event.get("usage")) and not event.get("choices")  # noqa: E731
            received = receive(response.status_code, response.headers, chunks, mask, listen, hidden)
        if raw.kind in ("free", "other"):
            return Reply(raw=received.raw, usage=Usage(calls=int(raw.kind == "other")))
        try:
            reply = self._read(request, raw, received, sent, quirks)
        except TunerError as error:
            error.answer = received.raw  # type: ignore[attr-defined]
            raise
        stored = received.raw.model_copy(update={"body": received.raw.body.decode(errors="replace").encode()})
        return reply.model_copy(update={"raw": stored, "seconds": round(time.monotonic() - began, 3)})

    def _read(self, request: Request, raw: RawRequest, received: Received, sent: Body, quirks: frozenset[str]) -> Reply:
        dialect, place = DIALECTS[raw.api], self._endpoint.place
        may_switch = raw.kind == "generate" and not self._own and self._route.provider.api == "auto"
        try:
            status, answer = received.answer(dialect)
            if may_switch and raw.api == "responses" and (status in (404, 405, 501) or "choices" in answer):
                if not sent.get("previous_response_id") or status != 404:
                    raise QuirkError(f"{place} has no Responses API.", quirk=NO_RESPONSES)
            if status:
                raise self._refusal(request, raw, status, received, sent, quirks, may_switch=may_switch)
            if raw.kind == "embed":
                reply = Reply(usage=read_usage(answer.get("usage") or {}), cost=read_cost(answer))
            else:
                reply = dialect.read_reply(answer)
        except UNREADABLE:
            raise received.no_reply(place) from None
        if raw.kind == "generate":
            self._endpoint.refuse_cut(request, reply)
        # A chat stream has its usage only on request, and Gemini's embeddings have none.
        unreported = raw.api == "gemini" if raw.kind == "embed" else sent.get("stream") and not chat.wants_usage(sent)
        return _with_estimate(request, reply) if unreported and not reply.usage.tokens else reply

    def _refusal(
        self,
        request: Request,
        raw: RawRequest,
        status: int,
        received: Received,
        sent: Body,
        quirks: frozenset[str],
        *,
        may_switch: bool,
    ) -> TunerError:
        """Say what an error means. It is worth another attempt only if tuner would then send something else."""
        seen = {"model": self._route.model.name} | {key: sent[key] for key in sent.keys() - {"messages", "text"}}
        refusal = ErrorResponse(status, received.text, seen, retry_after(received.raw.headers))
        variable = "the application" if self._own else self._endpoint.address.variable
        error = refusal.error(self._endpoint.place, variable, may_switch=may_switch and raw.api == "chat")
        if isinstance(error, QuirkError):
            more = quirks | {error.quirk}
            if not self._translates(raw, more) and self._edited(request, raw, more) == sent:
                return OutsideError(error.message)
        return error

    def _translates(self, raw: RawRequest, quirks: frozenset[str]) -> bool:
        """Whether the configured model has turned out not to take the application's form of request."""
        needed = quirks & _NEEDS_TRANSLATION if self._replaces(raw) else quirks & {NO_RESPONSES, "responses"}
        return raw.kind == "generate" and bool(needed - {"responses" if raw.api == "responses" else NO_RESPONSES})

    def _replaces(self, raw: RawRequest) -> bool:
        return self._route.model.name != raw.model

    def _edited(self, request: Request, raw: RawRequest, quirks: frozenset[str]) -> Body:
        body = _parsed(raw)
        if body and raw.api != "gemini" and self._replaces(raw) and (raw.kind == "generate" or "model" in body):
            body["model"] = self._route.model.name
        if raw.kind != "generate" or not body:
            return body
        settings = body
        if raw.api == "gemini":
            settings = body.setdefault("generation_config" if "generation_config" in body else "generationConfig", {})
        self._set_sampling(settings, request.params, raw, quirks)
        added = raw.added
        if raw.api == "responses" and added:
            spelt = responses.write_request("", Request(model="", messages=[], params=Params(extra=added)), quirks)
            added = {key: value for key, value in spelt.items() if key not in ("input", "store") or key in added}
        if raw.api == "chat" and body.get("stream") and self._counts_tokens():
            body["stream_options"] = (body.get("stream_options") or {}) | {"include_usage": True}
        if raw.api == "gemini":
            return {key: value for key, value in body.items() if value != {} or key in _parsed(raw)}
        return added | body

    def _set_sampling(self, settings: Body, params: Params, raw: RawRequest, quirks: frozenset[str]) -> None:
        """Add the configured settings that the application leaves out, and drop what its model's stand-in refuses."""
        names = DIALECTS[raw.api].SAMPLING
        if raw.api == "chat" and "max_tokens" in settings and "max_completion_tokens" in quirks and self._replaces(raw):
            settings["max_completion_tokens"] = settings.pop("max_tokens")
        if raw.api == "chat" and not settings.get("max_tokens"):
            newer = self._endpoint.address.is_openai or "max_completion_tokens" in quirks | settings.keys()
            names = names | ({"max_tokens": "max_completion_tokens"} if newer else {})
        given = gemini.camel(settings) if raw.api == "gemini" else chat.without_none(settings)
        for ours, name in names.items():
            value, refused = getattr(params, ours), f"no {ours}" in quirks
            if refused and self._replaces(raw):
                settings.pop(name, None)
            elif not refused and value not in (None, []):
                if name not in given or (ours == "max_tokens" and value < given[name]):
                    settings[name] = value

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
        kept = {n: v for n, v in raw.headers.items() if not CREDENTIAL.search(n) or (maker and n.startswith("openai-"))}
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


def _parsed(raw: RawRequest) -> Body:
    try:
        return dict(json.loads(raw.body).items())
    except UNREADABLE:
        return {}


def _keys_in(raw: RawRequest) -> list[str]:
    """List the application's keys. A plain word such as `ollama` stands in for one, and a reply may hold it."""
    values = (value.removeprefix("Bearer ") for name, value in raw.headers.items() if re.search("auth|api.?key", name))
    return [value for value in values if len(value) >= 16 or any(map(str.isdigit, value))]


def _with_estimate(request: Request, reply: Reply) -> Reply:
    written = likely_tokens([reply.message]) if reply.text or reply.tool_calls else 0
    read = estimated_tokens(request)
    return reply.model_copy(update={"usage": Usage(calls=1, input_tokens=read, output_tokens=written)})
