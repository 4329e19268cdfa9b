"""Calling Bedrock, Vertex AI and the other services that LiteLLM reaches."""

import json
import logging
import os
import re
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tuner.core.config.models import Route
from tuner.core.config.variables import unset
from tuner.core.errors import InputError, TunerError, install_extra
from tuner.core.keys import Mask, named_like_keys
from tuner.core.messages import Reply, Request
from tuner.core.text import clip
from tuner.models.backend import LostError, UnreachableError
from tuner.models.openai import refuse_cut, until_stop
from tuner.models.refusals import ErrorResponse, retry_after
from tuner.models.wire import chat, embeddings
from tuner.models.wire.chat import Body

_OFFLINE = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
"""What LiteLLM downloads unless LITELLM_LOCAL_… is set."""
_unknown_finish: ContextVar[str] = ContextVar("unknown_finish", default="")
"""The finish reason of this thread's call, if LiteLLM did not know it."""


class LiteLLM:
    """Sends one attempt at a request through LiteLLM, which finds the service's address and credentials itself."""

    def __init__(self, route: Route, secrets: Sequence[str], root: Path = Path()) -> None:
        self._route, provider = route, route.provider
        self._key = os.environ.get(provider.api_key_env or "", "").strip()
        self._mask = Mask.exact([self._key, *secrets])
        # Any of the environment's keys may be the one that LiteLLM sent, and that an error quotes.
        self._mask_error = Mask([self._key, *secrets, *named_like_keys(os.environ.items())])
        given = {"api_key": self._key, "base_url": provider.base_url, "api_version": provider.api_version}
        self._options = {name: value for name, value in given.items() if value} | provider.options
        public = {name: value for name, value in self._options.items() if name != "api_key"}
        self.identity = {
            "litellm": self._mask(json.dumps(public, sort_keys=True)),
            "model": route.model.name,
            "revision": route.model.revision or "",
        }

    def check(self) -> None:
        if not find_spec("litellm"):
            hint = install_extra("litellm")
            raise InputError(f"{self._route.model.name} is reached through LiteLLM, which is not installed.", hint)
        if (name := self._route.provider.api_key_env) and not self._key:
            raise unset(name)

    def send(self, request: Request, seconds: float, quirks: frozenset[str]) -> Reply:
        self.check()
        if request.embed:
            return self._embed(request, seconds)
        litellm, began = _imported(), time.monotonic()
        sent = chat.write_request(self._route.model.name, request, quirks)
        for message in sent["messages"]:
            if message.get("tool_calls") and not message["content"]:
                message["content"] = None  # An empty text would become a part of its own, which Gemini never wrote.
        arguments = self._arguments(sent, seconds)
        _unknown_finish.set("")
        try:
            if request.on_text:
                chunks = litellm.completion(**arguments, stream=True, stream_options={"include_usage": True})
                response = litellm.stream_chunk_builder(self._relay(chunks, request.on_text, began + seconds))
            else:
                response = litellm.completion(**arguments)
        except TunerError:
            raise
        except Exception as error:  # What LiteLLM raises has no common base.
            raise self._error(error, sent, seconds) from None
        try:
            reply = chat.read_reply(self._mask.all(_with_native_finish(response.model_dump(warnings=False))))
        except chat.UNREADABLE:
            raise LostError(f"{self._route.model.name} sent something other than a reply.") from None
        refuse_cut(self._route.model.name, request, reply, self._route.model.context)
        reply = reply if "stop" in sent else until_stop(reply, request.params.stop)
        return reply.model_copy(update={"seconds": round(time.monotonic() - began, 3)})

    def _embed(self, request: Request, seconds: float) -> Reply:
        litellm, began = _imported(), time.monotonic()
        sent = embeddings.write_request(self._route.model, request)
        arguments = self._arguments(sent, seconds)
        if "base_url" in arguments:  # Only `completion` knows that name. `embedding` would call the usual address.
            arguments["api_base"] = arguments.pop("base_url")
        try:
            response = litellm.embedding(**arguments)
        except Exception as error:
            raise self._error(error, sent, seconds) from None
        try:
            reply = embeddings.read_reply(response.model_dump(warnings=False), len(request.embed))
        except chat.UNREADABLE:
            raise LostError(f"{self._route.model.name} sent something other than embeddings.") from None
        return reply.model_copy(update={"seconds": round(time.monotonic() - began, 3)})

    def _arguments(self, sent: Body, seconds: float) -> Body:
        """Copy what LiteLLM is called with, since it changes the messages that it is given."""
        arguments: Body = json.loads(json.dumps(self._options | sent)) | {"timeout": seconds, "max_retries": 0}
        return arguments | ({"extra_headers": dict(headers)} if (headers := self._route.provider.headers) else {})

    def _relay(self, chunks: Iterable[Any], on_text: Callable[[str], None], deadline: float) -> list[Any]:
        """Pass on the text of a stream as it comes, and return its chunks."""
        kept = []
        try:
            for chunk in chunks:
                if time.monotonic() > deadline:
                    raise TimeoutError
                kept.append(chunk)
                if chunk.choices and (text := chunk.choices[0].delta.content):
                    on_text(self._mask(text))
        except _imported().exceptions.MidStreamFallbackError as error:
            if not kept:
                raise (error.original_exception or error) from None
            said = clip(self._mask_error(str(error)), 300)
            raise LostError(f"{self._route.model.name} broke off the call ({said}).") from None
        return kept

    def _error(self, error: Exception, sent: Body, seconds: float) -> TunerError:
        litellm, name = _imported(), self._route.model.name
        said = self._mask_error(str(error).partition("\nTraceback")[0])
        if isinstance(error, litellm.Timeout | TimeoutError):
            return LostError(
                f"{name} did not answer within {seconds:g} s.", "To wait longer, raise the provider's `timeout`."
            )
        if "LLM Provider NOT provided" in said:
            return InputError(
                f"LiteLLM can't tell which service hosts {name}.", "Put the service first, as in bedrock/NAME."
            )
        if isinstance(error, litellm.AuthenticationError):
            return TunerError(f"{name} refused the call: {clip(said, 300)}", "Check that service's credentials.")
        if any(type(cause).__name__ == "ConnectError" for cause in _causes(error)):
            return UnreachableError(f"{name} cannot be reached ({clip(said, 300)}).")
        headers = getattr(error, "litellm_response_headers", None) or {}
        refusal = ErrorResponse(getattr(error, "status_code", None) or 500, said, sent, retry_after(headers))
        return refusal.error(name, self._route.provider.api_key_env or "that service's variables", may_switch=False)


@cache
def _imported() -> Any:
    """Import LiteLLM so that it downloads nothing, reports nothing, and reads no .env of its own finding."""
    os.environ.update({f"LITELLM_LOCAL_{name}": "True" for name in _OFFLINE}, LITELLM_MODE="PRODUCTION")
    warnings.filterwarnings("ignore", message=".*using the `ReadOnly` qualifier")  # About its own types.
    import litellm

    logging.getLogger("LiteLLM").addFilter(_note_unknown_finish)
    litellm.telemetry = False
    litellm.disable_hf_tokenizer_download = litellm.suppress_debug_info = True
    return litellm


def _note_unknown_finish(record: logging.LogRecord) -> bool:
    """Keep the reason from LiteLLM's warning about it, which for Bedrock is the only trace that it leaves."""
    if unknown := re.match(r"Unmapped finish_reason '(.*)'", record.getMessage()):
        _unknown_finish.set(unknown[1])
    return not unknown


def _with_native_finish(answer: Body) -> Body:
    """Put back the service's own finish reason. LiteLLM turns every one that it does not know into `stop`."""
    choice = answer["choices"][0]
    if choice["finish_reason"] != "content_filter":
        native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
        choice["finish_reason"] = native or _unknown_finish.get() or choice["finish_reason"]
    return answer


def _causes(error: BaseException | None) -> Iterable[BaseException]:
    while error:
        yield error
        error = error.__context__
