"""OpenAI's Chat Completions format: its messages, the client's side, and the server's side."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar, cast

from tuner.core.errors import FILTERED
from tuner.core.messages import Message, Params, Reply, Request, ToolCall, ToolSpec, Usage
from tuner.core.thinking import joined
from tuner.models.backend import BlockedError, UnfinishedError

_Data = TypeVar("_Data")
Body = dict[str, Any]

PATH = "/chat/completions"
UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
"""What reading a body of the wrong shape raises."""

ANTHROPIC_BLOCKS, RESPONSES_ITEMS = "anthropic_content", "responses_output"
"""The keys of a message's `extra` under which the other APIs keep a whole turn as it came."""
REFUSED_FIELD = "takes no `{}` on a message, so it is left out"
"""The quirk of an endpoint that refuses one of the fields in a message's `extra`."""

_WHOLE = {"", "stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed", "finished"}
_WHOLE |= {"tool_calls", "tool_call", "tool_use", "function_call"}
_LENGTH = {"length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"}
_FILTERS = {"content_filter", "content_filtered", "filtered", "refusal", "safety", "sensitive", "recitation"}
_FILTERS |= {"prohibited_content", "blocklist", "spii", "guardrail_intervened"}
_MESSAGE_FIELDS = {"role", "content", "refusal", "tool_calls", "tool_call_id"}
_CALL_FIELDS = {"id", "type", "index", "function", "name", "arguments"}
_THINKING = ("reasoning_content", "reasoning", "thinking", "reasoning_details")
_READ = {"model", "messages", "tools", "temperature", "top_p", "max_tokens", "max_completion_tokens", "stop", "n"}
# These decide no reply, and one that differs from call to call would keep a stored reply from being found.
_DROPPED = {"stream", "stream_options", "user", "metadata", "store", "safety_identifier", "prompt_cache_key"}


class ApiError(Exception):
    """An error that a server sends in OpenAI's shape."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        kind = "invalid_request_error" if status < 500 else "server_error"
        self.body: Body = {"error": {"message": message, "type": kind, "param": None, "code": code}}


def write_message(message: Message) -> Body:
    sent: Body = {"role": message.role, "content": message.content, **message.extra}
    if message.tool_call_id:
        sent["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        sent["tool_calls"] = [_write_call(call) for call in message.tool_calls]
    return sent


def read_message(sent: Body) -> Message:
    calls = [
        ToolCall(id=c["id"], name=c["function"]["name"], arguments=c["function"]["arguments"], extra=_call_fields(c))
        for c in sent.get("tool_calls") or []
    ]
    role = "system" if sent["role"] == "developer" else sent["role"]
    return Message(
        role=role,
        content=sent.get("content") or "",
        tool_calls=calls,
        tool_call_id=sent.get("tool_call_id"),
        extra=_other_fields(sent, _MESSAGE_FIELDS),
    )


def read_tool(sent: Body) -> ToolSpec:
    function = sent["function"]
    return ToolSpec(
        **{key: function[key] for key in ToolSpec.model_fields if function.get(key) or function.get(key) is False}
    )


def read_calls(message: Mapping[str, Any]) -> list[ToolCall]:
    """Read the tool calls that a model made, which may lack their ids or the `function` around them."""
    return [
        read_call(call.get("id") or f"call_{n}", call.get("function", call), _call_fields(call))
        for n, call in enumerate(message.get("tool_calls") or [])
    ]


def read_call(id: str, function: Body, extra: Body | None = None) -> ToolCall:
    arguments = function.get("arguments") or "{}"
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(id=id, name=_storable(function["name"]), arguments=_storable(text), extra=extra or {})


def write_request(model: str, request: Request, quirks: frozenset[str]) -> Body:
    """Build the body that a client sends, changed to suit the endpoint's `quirks`."""
    params = {name: value for name, value in request.params.compact().items() if f"no {name}" not in quirks}
    extra: Body = params.pop("extra", {})
    if "max_tokens" in params and "max_completion_tokens" in quirks:
        params["max_completion_tokens"] = params.pop("max_tokens")
    messages = [write_message(_accepted(message, quirks)) for message in request.messages]
    if "no system" in quirks:
        messages = _without_system(messages)
    sent = {"model": model, "messages": messages, **params}
    if request.logprobs:
        sent["logprobs"] = True
    if request.tools:
        sent["tools"] = [{"type": "function", "function": tool.model_dump()} for tool in request.tools]
    if request.shape and "no json_schema" not in quirks:
        schema = {"name": "reply", "schema": request.shape, "strict": is_strict(request.shape)}
        sent["response_format"] = {"type": "json_schema", "json_schema": schema}
    elif request.shape and "no json_object" not in quirks:
        sent["response_format"] = {"type": "json_object"}
    return sent | extra


def read_reply(answer: Body) -> Reply:
    """Read the first choice of a completion that a client received."""
    choice = answer["choices"][0]
    message = choice["message"]
    content = message.get("content") or message.get("refusal") or ""
    thoughts = next(filter(None, (thinking_text(message.get(field)) for field in _THINKING)), "")
    extra = _other_fields(message, _MESSAGE_FIELDS)
    if isinstance(content, list):
        extra |= {"content": _storable(content)} if any(part.get("type") in _THINKING for part in content) else {}
        thoughts = thoughts or thinking_text([part for part in content if part.get("type") in _THINKING])
        content = [part for part in content if part.get("type") not in _THINKING]
    text = Message(role="assistant", content=content).text
    reply = make_reply(answer, text, thoughts, read_calls(message), choice.get("finish_reason"), extra)
    refused = bool(message.get("refusal") and not message.get("content"))
    return reply.model_copy(update={"refused": refused, "logprobs": read_logprobs(choice.get("logprobs"))})


def read_logprobs(found: Any) -> list[float] | None:
    """Read the log-probability of each token of a reply, if the server gave them."""
    with suppress(*UNREADABLE):
        logprobs = [float(token["logprob"]) for token in (found["content"] if isinstance(found, dict) else found)]
        return logprobs if logprobs and math.isfinite(sum(logprobs)) else None
    return None


def thinking_text(thinking: Any) -> str:
    """Return the words in a provider's field of thinking, which may be a text, a part or a list of parts."""
    if isinstance(thinking, dict):
        thinking = [thinking.get(key) for key in ("text", "thinking", "summary", "content")]
    if isinstance(thinking, list):
        return joined(*map(thinking_text, thinking))
    return thinking if isinstance(thinking, str) else ""


def make_reply(
    answer: Body, text: str, thinking: str, calls: list[ToolCall], finish: str | None, extra: Body | None = None
) -> Reply:
    """Build a reply from these parts, with the usage, cost and model that `answer` names.

    `finish` is the provider's own word. Unless it is known to mean that the model finished, or ran out of tokens,
    this raises, so that a fragment is never graded.
    """
    reason = (finish or "").lower()
    reply = Reply(
        text=_storable(text),
        thinking=_storable(thinking),
        tool_calls=calls,
        extra=_storable(extra or {}),
        finish="length" if reason in _LENGTH else "tool_calls" if calls else "stop",
        usage=read_usage(answer.get("usage") or {}),
        cost=read_cost(answer),
        served_by=answer.get("model") or "",
    )
    if reason in _FILTERS:
        raise BlockedError(f"{FILTERED} The reply ended with '{finish}'.", reply=reply)
    if reason not in _WHOLE | _LENGTH:
        raise UnfinishedError(f"The provider ended the reply before it was whole, with '{finish}'.", reply=reply)
    return reply


def read_cost(answer: Body) -> float | None:
    """Return what the provider says that a call cost. With the user's own key, OpenRouter's `cost` is only its fee."""
    used = answer.get("usage") or {}
    upstream = (used.get("cost_details") or {}).get("upstream_inference_cost") if used.get("is_byok") else 0
    parts: Any = used.get("cost", answer.get("cost")), upstream
    return sum(parts) if all(isinstance(part, int | float) and 0 <= part < math.inf for part in parts) else None


def read_request(body: Body) -> Request:
    """Read the body that a server received."""
    stop = body.get("stop") or []
    params = Params(
        temperature=body.get("temperature"),
        top_p=body.get("top_p"),
        max_tokens=body.get("max_completion_tokens") or body.get("max_tokens"),
        stop=[stop] if isinstance(stop, str) else stop,
        extra={key: value for key, value in body.items() if key not in _READ | _DROPPED and value is not None},
    )
    messages, tools = list(map(read_message, body["messages"])), list(map(read_tool, body.get("tools") or []))
    return Request(model=body.get("model") or "", messages=messages, tools=tools, params=params)


def read_usage(used: Body) -> Usage:
    """Read the `usage` of a reply, in the words of Chat Completions, Responses or Anthropic's Messages."""
    details = {key: value for part in used.values() if isinstance(part, dict) for key, value in part.items() if value}

    def number(*names: str, within: Body = used | details) -> int:
        return max(int(next((within[name] for name in names if within.get(name)), 0)), 0)

    read = number("prompt_tokens", "input_tokens", within=used)
    written = number("completion_tokens", "output_tokens", within=used)
    if "prompt_tokens" not in used:  # Anthropic leaves what it cached out of `input_tokens`.
        read += number("cache_read_input_tokens") + number("cache_creation_input_tokens")
    cached = min(number("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens"), read)
    stored = min(number("cache_write_tokens", "cache_creation_input_tokens"), read - cached)
    # Some providers bill reasoning but leave it out of the output count, so that only the total shows it.
    hidden = max(number("total_tokens", within=used) - read - written, 0)
    return Usage(
        calls=1,
        input_tokens=read,
        output_tokens=written + hidden,
        cached_tokens=cached,
        cache_write_tokens=stored,
        cache_write_1h_tokens=min(number("ephemeral_1h_input_tokens"), stored),
        reasoning_tokens=min(number("reasoning_tokens", "thinking_tokens") or hidden, written + hidden),
    )


def provider_fields(message: Body) -> set[str]:
    """Name the fields of a written message, and of its tool calls, that came from their `extra`."""
    calls = message.get("tool_calls") or []
    return (message.keys() - _MESSAGE_FIELDS).union(*(call.keys() - _CALL_FIELDS for call in calls))


def _other_fields(found: Body, known: set[str]) -> Body:
    """Return the fields that are not `known`. An empty text counts, since DeepSeek wants even that back."""
    return _storable({key: value for key, value in found.items() if key not in known and value not in (None, [], {})})


def _call_fields(call: Body) -> Body:
    inner = _other_fields(call.get("function") or {}, _CALL_FIELDS)
    return _other_fields(call, _CALL_FIELDS) | ({"function": inner} if inner else {})


def _write_call(call: ToolCall) -> Body:
    function = {"name": call.name, "arguments": call.arguments, **call.extra.get("function", {})}
    return {"id": call.id, "type": "function", **call.extra, "function": function}


def _accepted(message: Message, quirks: frozenset[str]) -> Message:
    """Leave out the fields that belong to another API, or that the endpoint has refused."""

    def kept(extra: Body) -> Body:
        own = (key for key in extra if key not in (ANTHROPIC_BLOCKS, RESPONSES_ITEMS))
        return {"extra": {key: extra[key] for key in own if REFUSED_FIELD.format(key) not in quirks}}

    calls = [call.model_copy(update=kept(call.extra)) for call in message.tool_calls]
    return message.model_copy(update=kept(message.extra) | {"tool_calls": calls}) if calls or message.extra else message


def _without_system(messages: list[Body]) -> list[Body]:
    """Merge system messages into the first user message, since a template without the role needs alternation."""
    said = "\n\n".join(read_message(message).text for message in messages if message["role"] == "system")
    rest = [message for message in messages if message["role"] != "system"]
    if said and rest and rest[0]["role"] == "user" and isinstance(rest[0]["content"], str):
        return [{"role": "user", "content": f"{said}\n\n{rest[0]['content']}"}, *rest[1:]]
    return [{"role": "user", "content": said}, *rest] if said else rest


def is_strict(shape: Any) -> bool:
    """Tell whether OpenAI can enforce a schema: only if its objects are closed and require every key."""
    if isinstance(shape, dict):
        closed = shape.get("additionalProperties") is False
        required = set(shape.get("required", [])) == set(shape.get("properties", {}))
        whole = shape.get("type") != "object" or (closed and required)
        return whole and all(map(is_strict, shape.values()))
    return not isinstance(shape, list) or all(map(is_strict, shape))


def _storable(data: _Data) -> _Data:
    """Replace half of a surrogate pair, which a reply that was cut inside an emoji can hold."""
    return cast(_Data, json.loads(json.dumps(data, ensure_ascii=False).encode(errors="replace"))) if data else data
