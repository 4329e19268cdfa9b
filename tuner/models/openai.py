"""An OpenAI-compatible endpoint."""

import json
import os
import re
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

from tuner.core.config.models import Route
from tuner.core.errors import InputError, LimitError, OutsideError, TunerError
from tuner.core.messages import Message, Reply, Request, ToolCall, Usage
from tuner.core.text import clip
from tuner.models.backend import Batch, PassingError

_OPENAI = "https://api.openai.com/v1"
_TOO_LONG = re.compile(r"context.(length|size|window)|maximum context|too many tokens|prompt is too long", re.I)
_NO_BALANCE = re.compile(r"insufficient.(quota|credit|balance|funds)|exceeded your current quota", re.I)
_FINISH = {"length": "length", "tool_calls": "tool_calls", "content_filter": "filtered"}


class Endpoint:
    batches = False

    def __init__(self, route: Route) -> None:
        self._route = route
        self._url = (route.provider.base_url or _OPENAI).rstrip("/")
        self._client: Any = None
        self._key = ""
        self._lock = threading.Lock()
        self.identity = {"url": self._url, "model": route.model.name, "revision": route.model.revision or ""}

    def generate(self, requests: Sequence[Request]) -> Iterator[Batch]:
        for index, request in enumerate(requests):
            try:
                yield [(index, self._call(request))]
            except (OutsideError, LimitError) as error:
                yield [(index, error)]

    def _call(self, request: Request) -> Reply:
        import openai

        client, began = self._connect(), time.monotonic()
        # The key is always explicit: left to itself, the library sends OPENAI_API_KEY to any host.
        headers = {} if self._key else {"Authorization": openai.omit}
        if self._url != _OPENAI:
            headers |= {"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit}
        try:
            body = _body(self._route.model.name, request)
            text = client.post("/chat/completions", cast_to=bytes, body=body, options={"headers": headers})
        except openai.APIStatusError as error:
            wait = error.response.headers.get("retry-after", "")
            raise self._refusal(
                error.status_code, error.response.text, float(wait) if wait.isdecimal() else None
            ) from None
        except openai.APITimeoutError:
            raise PassingError(f"{self._url} did not answer within {self._route.provider.timeout:g} s.") from None
        except openai.APIConnectionError as error:
            raise PassingError(f"{self._url} cannot be reached ({error.__cause__ or error}).") from None
        return self._read(text.decode(errors="replace"), time.monotonic() - began)

    def _connect(self) -> Any:
        import openai

        with self._lock:
            if self._client is None:
                provider = self._route.provider
                name = provider.api_key_env or ("OPENAI_API_KEY" if self._url == _OPENAI else "")
                self._key = os.environ.get(name, "").strip()
                if name and not self._key:
                    raise InputError(f"The variable {name} is not set.", f"Put {name}=… in .env, or export it.")
                self._client = openai.OpenAI(
                    base_url=self._url, api_key=self._key or "none", timeout=provider.timeout, max_retries=0
                )
            return self._client

    def _read(self, text: str, seconds: float) -> Reply:
        try:
            answer = json.loads(text)
            if answer.get("error"):
                code = answer["error"].get("code") if isinstance(answer["error"], dict) else None
                raise self._refusal(code if isinstance(code, int) else 500, text, None)
            return _reply(answer, seconds)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise PassingError(f"{self._url} sent something other than a reply: {self._quote(text)}") from None

    def _refusal(self, status: int, text: str, wait: float | None) -> TunerError:
        said = f"{self._url} answered {status}: {self._quote(text)}"
        if status in (401, 403):
            return TunerError(said, "Check the key, and `api_key_env` in the provider's config.")
        if status == 402 or _NO_BALANCE.search(text):
            return TunerError(said, "The account has no balance left; top it up, then run the command again.")
        if status == 404:
            return TunerError(
                said, f"Check the model's name ({self._route.model.name}), and that `base_url` ends in /v1."
            )
        if status in (400, 413, 422) and _TOO_LONG.search(text):
            return LimitError(f"The prompt is too long for the model: {self._quote(text)}")
        return PassingError(said, wait=wait) if status in (408, 409, 429) or status >= 500 else OutsideError(said)

    def _quote(self, text: str) -> str:
        return clip(text.replace(self._key, "[key]") if self._key else text, 300)


def _body(model: str, request: Request) -> dict[str, Any]:
    params = request.params.compact()
    extra = params.pop("extra", {})
    body = {"model": model, "messages": [_message(message) for message in request.messages], **params, **extra}
    if request.tools:
        body["tools"] = [{"type": "function", "function": tool.model_dump()} for tool in request.tools]
    return body


def _message(message: Message) -> dict[str, Any]:
    sent: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_call_id:
        sent["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        sent["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.tool_calls
        ]
    return sent


def _reply(answer: dict[str, Any], seconds: float) -> Reply:
    choice, usage = answer["choices"][0], answer.get("usage") or {}
    message = choice["message"]
    calls = [
        ToolCall(
            id=call.get("id") or f"call_{n}", name=call["function"]["name"], arguments=call["function"]["arguments"]
        )
        for n, call in enumerate(message.get("tool_calls") or [])
    ]
    text = Message(role="assistant", content=message.get("content") or message.get("refusal") or "").text
    return Reply(
        text=text.encode(errors="replace").decode(),
        tool_calls=calls,
        finish=_FINISH.get(choice.get("finish_reason"), "stop"),
        usage=Usage(
            calls=1, input_tokens=usage.get("prompt_tokens") or 0, output_tokens=usage.get("completion_tokens") or 0
        ),
        served_by=answer.get("model") or "",
        seconds=round(seconds, 3),
    )


def connect(route: Route) -> Endpoint:
    return Endpoint(route)
