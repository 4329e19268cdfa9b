"""An OpenAI-compatible endpoint."""

import json
import os
import threading
import time
from collections.abc import Sequence
from typing import Any

from tuner.core.config.models import Route
from tuner.core.config.variables import unset
from tuner.core.errors import InputError, OutsideError
from tuner.core.messages import Reply, Request
from tuner.core.text import clip
from tuner.models import chat_wire, responses_wire
from tuner.models.backend import CutError, LostError, UnreachableError, masked
from tuner.models.chat_wire import Body
from tuner.models.presets import PRESETS, address
from tuner.models.refusals import Refusal, retry_after
from tuner.models.sizes import likely_tokens, was_cut

MAX_BYTES = 32 << 20


class Endpoint:
    def __init__(self, route: Route, secrets: Sequence[str]) -> None:
        self._route = route
        self._address = address(route)
        self._key = os.environ.get(self._address.variable, "").strip()
        self._secrets = [self._key, *secrets]
        self._place = masked(self._address.url, self._secrets)
        self._client: Any = None
        self._lock = threading.Lock()
        self.identity = {"url": self._place, "model": route.model.name, "revision": route.model.revision or ""}

    def check(self) -> None:
        name = self._address.variable
        if name and not (name.isidentifier() and len(name) < 64):
            raise InputError("`api_key_env` is not a variable's name.", "Write the bare name, such as MY_API_KEY.")
        if name and not self._key:
            raise unset(name)
        for what, value in {f"The key in {name}": self._key, **self._route.provider.headers}.items():
            if not (value.isascii() and value.isprintable()):
                raise InputError(f"{what} holds a character that cannot go in a header.", "Copy it again, on one line.")

    def send(self, request: Request, seconds: float, quirks: frozenset[str]) -> Reply:
        self.check()
        api = self._route.provider.api
        wire = responses_wire if api == "responses" or (api == "auto" and "responses" in quirks) else chat_wire
        if self._address.is_openai:
            quirks |= {"max_completion_tokens"}
        sent, began = wire.body(self._route.model.name, request, quirks), time.monotonic()
        status, text, wait = self._post(wire.PATH, sent, seconds)
        try:
            answer = json.loads(text) if status == 200 else {}
            if status != 200 or (status := _status_inside(answer)):
                may_switch = api == "auto" and wire is chat_wire
                raise Refusal(status, text, sent, wait).error(
                    self._place, self._address.variable, may_switch=may_switch
                )
            reply: Reply = wire.reply(answer)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            raise LostError(f"{self._place} sent something other than a reply: {clip(text, 300)!r}") from None
        self._refuse_cut(request, reply)
        for stop in () if "stop" in sent else request.params.stop:
            if stop and stop in reply.text:
                reply = reply.model_copy(update={"text": reply.text.partition(stop)[0], "finish": "stop"})
        return reply.model_copy(update={"seconds": round(time.monotonic() - began, 3)})

    def _post(self, path: str, body: Body, seconds: float) -> tuple[int, str, float | None]:
        import httpx2
        import openai

        client, url = self._connect(), self._address.url
        if path == responses_wire.PATH and self._address.query:
            url = url.rpartition("/deployments/")[0]
        deadline = time.monotonic() + seconds
        options = {"headers": self._headers(), "params": self._address.query, "timeout": seconds}
        late = LostError(f"{self._place} did not answer within {seconds:g} s.", "The provider's `timeout` sets that.")
        try:
            response = client.post(url + path, cast_to=httpx2.Response, body=body, options=options, stream=True)
            data = _read(response, deadline)
        except openai.APIStatusError as error:
            response, data = error.response, error.response.content
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            cause = (error.__cause__ or error) if isinstance(error, openai.APIConnectionError) else error
            said = masked(str(cause) or type(cause).__name__, self._secrets)
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
                hint = "Check that the server runs, and `base_url`."
                raise UnreachableError(f"{self._place} cannot be reached ({said}).", hint) from None
            broken = LostError(f"{self._place} broke off the call ({said}).")
            raise late if isinstance(cause, httpx2.TimeoutException) else broken from None
        if data is None:
            raise late
        text = masked(data.decode(errors="replace"), self._secrets)
        return response.status_code, text, retry_after(response.headers)

    def _headers(self) -> dict[str, Any]:
        """Left to itself, the library sends the OpenAI key, account and custom headers of the environment anywhere."""
        import openai

        ambient = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
        foreign = [] if self._address.is_openai else ["OpenAI-Organization", "OpenAI-Project", *filter(None, ambient)]
        headers: dict[str, Any] = dict.fromkeys([*foreign, "Authorization"], openai.omit)
        if self._key:
            azure = self._route.provider.type == "azure"
            headers |= {"api-key": self._key} if azure else {"Authorization": f"Bearer {self._key}"}
        return headers | self._route.provider.headers

    def _connect(self) -> Any:
        import openai

        with self._lock:
            if self._client is None:
                http = openai.DefaultHttpxClient(follow_redirects=False)
                self._client = openai.OpenAI(
                    base_url=self._address.url, api_key="none", max_retries=0, http_client=http
                )
            return self._client

    def _refuse_cut(self, request: Request, reply: Reply) -> None:
        context = self._route.model.context or PRESETS[self._route.provider.type].context
        if context and was_cut(request, read := reply.usage.input_tokens, context):
            raise CutError(
                f"{self._place} cut the prompt: it read {read:,} of about {likely_tokens(request.messages):,} tokens.",
                "Raise the server's context size (Ollama: OLLAMA_CONTEXT_LENGTH), and set the model's `context` to it.",
                reply,
            )


def _read(response: Any, deadline: float) -> bytes | None:
    """None if it takes too long. The library's timeout holds for each read, which a trickle of bytes would outlast."""
    data = bytearray()
    try:
        for chunk in response.iter_bytes():
            data += chunk
            if time.monotonic() > deadline:
                return None
            if len(data) > MAX_BYTES:
                raise OutsideError(f"The reply is over the limit of {MAX_BYTES >> 20} MB.", "Set `max_tokens`.")
    finally:
        response.close()
    return bytes(data)


def _status_inside(answer: Body) -> int:
    """Of an error that came with status 200, or else 0."""
    choice = (answer.get("choices") or [{}])[0]
    error = answer.get("error") or choice.get("error") or choice.get("finish_reason") == "error"
    code = str(error.get("code")) if isinstance(error, dict) else ""
    if code.isdecimal() and 400 <= int(code) < 600:
        return int(code)
    return 429 if "rate_limit" in code else 500 if error else 0
