"""`serve`: a version behind an OpenAI-compatible endpoint on loopback."""

import json
import os
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial

from tuner.core.config.variables import unset
from tuner.core.errors import InputError, LimitError, OutsideError, StoppedError, TunerError
from tuner.core.events import Event
from tuner.core.messages import Reply, Request
from tuner.core.raw import Api
from tuner.core.text import clip
from tuner.core.usercode import describe
from tuner.loop.workspace import Workspace
from tuner.models.relay import responses
from tuner.models.relay.apis import DIALECTS
from tuner.models.relay.chat import write_model
from tuner.models.relay.incoming import translated
from tuner.models.relay.outlet import Outlet, Piece, ReplyWriter
from tuner.models.server import HttpRequest, HttpServer
from tuner.models.wire import chat
from tuner.models.wire.chat import ApiError, Body
from tuner.project.shipping.load import Response, Tuned, unreadable
from tuner.project.shipping.release import take, warn_if_behind
from tuner.sandbox.trusted import without_keys

MAX_BODY = 8 << 20
MAX_CHOICES = 16
KEPT_RESPONSES = 1000
"""So many of the latest responses stay in memory, for `previous_response_id`."""

_APIS: dict[str, Api] = {"/v1/chat/completions": "chat", "/v1/responses": "responses"}
_MOST_AT_ONCE = 1024
_METHODS = ("GET", "POST", "OPTIONS", "PUT", "PATCH", "DELETE")
_HARMLESS = {
    "response_format": ({"type": "text"},),
    "tool_choice": ("auto", "none"),
    "logprobs": (False,),
    "functions": ([],),
    "background": (False,),
    "modalities": (["text"],),
}
"""Any other value of these promises the client a shape of reply that the system was not scored on."""
_STATUS = (
    (InputError, 400, "invalid_request"),
    (LimitError, 400, "limit_exceeded"),
    (OutsideError, 502, "upstream_failed"),
    (StoppedError, 503, "shutting_down"),
)


class Server(AbstractContextManager["Server"]):
    """Answers OpenAI's chat completions, responses and models from one version, until it is closed.

    Any model name is answered, since applications have one built in, except the labels and tags of other versions.
    """

    def __init__(self, workspace: Workspace, name: str | int | None, port: int, api_key_env: str | None) -> None:
        release = take(workspace, name)
        warn_if_behind(workspace, name, release)
        self._key = None if api_key_env is None else os.environ.get(api_key_env, "").strip()
        if api_key_env is not None and not self._key:
            raise unset(api_key_env)
        others = {v.id: v.version for v in workspace.versions.history.versions if v.hash != release.version.hash}
        self._others = {*others.values(), *(tag for tag, id in workspace.evidence().tags.items() if id in others)}
        self._emit = workspace.emit
        self._responses: dict[str, list[Body]] = {}
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(_MOST_AT_ONCE, "serve")
        self.tuned = Tuned(release, workspace.emit)
        try:
            self._http = HttpServer(self._submit, MAX_BODY, port)
        except InputError:
            self.tuned.close()
            raise
        self.url = f"{self._http.url}/v1"

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Take no more requests, and return when those under way are answered."""
        self._http.close()
        self._threads.shutdown()
        self.tuned.close()

    def _submit(self, request: HttpRequest) -> Future[Piece]:
        request.check_caller(self._key)
        outlet = Outlet()
        self._threads.submit(self._answer, request, _checked_body(request), outlet)
        return outlet.first

    def _answer(self, request: HttpRequest, body: bytes, outlet: Outlet) -> None:
        try:
            self._route(request.method, request.path, body, outlet)
            return
        except ApiError as error:
            failure = error
        except TunerError as error:
            found = ((status, code) for kind, status, code in _STATUS if isinstance(error, kind))
            failure = ApiError(*next(found, (500, "failed")), str(error))
        except Exception as error:  # A fault in one request must reach its client as an error, not as a dead line.
            failure = ApiError(500, "failed", without_keys(describe(error)))
        try:
            if failure.status >= 500:
                self._emit(Event("warning", f"A request failed: {failure}"))
        finally:
            outlet.fail(failure)

    def _route(self, method: str, path: str, sent: bytes, outlet: Outlet) -> None:
        if path in _APIS:
            _require(method, "POST")
            self._complete(_APIS[path], _parse(sent), outlet)
        elif path == "/v1/models":
            _require(method, "GET")
            outlet.finish({"object": "list", "data": list(map(write_model, [self.tuned.version, *self.tuned.tags]))})
        elif path.startswith("/v1/models/"):
            _require(method, "GET")
            self._check_model(name := path.removeprefix("/v1/models/"))
            outlet.finish(write_model(name))
        else:
            raise ApiError(404, "unknown_url", f"There is no {clip(path, 80)}. Use {', '.join(_APIS)} or /v1/models.")

    def _check_model(self, name: str) -> None:
        if name in self._others:
            raise ApiError(404, "model_not_found", f"This endpoint serves {self.tuned.version}, not {name}.")

    def _complete(self, api: Api, body: Body, outlet: Outlet) -> None:
        with self._lock:
            past = dict(self._responses) if api == "responses" else {}
        request, choices = _read(api, body, past)
        self._check_model(request.model)
        name = ("resp_" if api == "responses" else "chatcmpl-") + secrets.token_hex(12)
        stamp: Body = {"created_at" if api == "responses" else "created": int(time.time())}
        stamp |= {"system_fingerprint": self.tuned.hash[:16]}
        write = partial(DIALECTS[api].write_reply, name, self.tuned.version)
        writer = ReplyWriter(outlet, api, body, lambda replies, asked: write(replies, asked) | stamp)
        live = body.get("stream") and choices == 1 and not DIALECTS[api].shows_thinking(body)
        answers = [self._ask(request, body, number, writer.text if live else None) for number in range(choices)]
        whole = writer.whole_of([_reply(answer, writer.said) for answer in answers])
        for place, answer in zip(whole.get("choices", [whole]), answers, strict=True):
            place |= answer.model_dump(include={"confidence", "handed_on", "state"}, exclude_defaults=True)
        if api == "responses" and body.get("store") is not False:
            with self._lock:
                self._responses |= responses.history(body, whole, past)
                if len(self._responses) > KEPT_RESPONSES:
                    del self._responses[next(iter(self._responses))]
        writer.finish(whole)

    def _ask(self, request: Request, body: Body, number: int, on_text: Callable[[str], None] | None) -> Response:
        seed, params = body.get("seed"), request.params
        return self.tuned(
            request.messages,
            vars=body.get("vars"),
            state=body.get("state"),
            tools=[] if body.get("tool_choice") == "none" else request.tools,
            temperature=params.temperature,
            top_p=params.top_p,
            max_tokens=params.max_tokens,
            stop=params.stop,
            seed=None if seed is None else seed * MAX_CHOICES + number,
            on_text=on_text,
        )


def _read(api: Api, body: Body, past: dict[str, list[Body]]) -> tuple[Request, int]:
    """Read a request and its number of choices, and refuse what the system cannot promise."""
    if (wanted := body.get("n")) is not None and not (type(wanted) is int and 1 <= wanted <= MAX_CHOICES):
        raise InputError(f"`n` must be a whole number from 1 to {MAX_CHOICES}.")
    if type(body.get("seed")) not in (int, type(None)):
        raise InputError("`seed` must be a whole number.")
    if (before := body.get("previous_response_id")) and str(before) not in past:
        said = f"There is no response {clip(str(before), 80)}. Send the whole conversation as `input`."
        raise ApiError(400, "previous_response_not_found", said)
    try:
        request, choices, foreign = translated(api, body, past)
    except chat.UNREADABLE as error:
        raise unreadable(error) from None
    options = request.params.extra | {"background": body.get("background")}
    foreign += [f"this value of `{key}`" for key, fine in _HARMLESS.items() if options.get(key) not in (None, *fine)]
    if foreign:
        raise ApiError(400, "unsupported_parameter", f"This endpoint does not support {foreign[0]}. Leave it out.")
    return request, choices


def _reply(answer: Response, streamed: str) -> Reply:
    shown = answer.model_dump(include={"thinking", "finish", "usage"})
    return Reply(text=streamed or answer.text, tool_calls=answer.tool_calls, **shown)


def _checked_body(request: HttpRequest) -> bytes:
    if request.method not in _METHODS:
        raise ApiError(501, "bad_http", f"The method {clip(request.method, 20)} is not supported.")
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if request.method == "POST" and kind != "application/json":
        raise ApiError(415, "unsupported_media_type", "Send `Content-Type: application/json`.")
    if request.body is None:
        raise ApiError(413, "request_too_large", f"A request may have at most {MAX_BODY >> 20} MB.")
    return request.body


def _require(method: str, wanted: str) -> None:
    if method != wanted:
        raise ApiError(405, "method_not_allowed", f"This path takes {wanted}.")


def _parse(sent: bytes) -> Body:
    try:
        body = json.loads(sent)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise InputError("The body is not a JSON object.")
    return body
