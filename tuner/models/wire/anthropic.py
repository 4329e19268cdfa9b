"""Anthropic's Messages format."""

import json
import re
from contextlib import suppress
from typing import Any

from tuner.core.errors import OutsideError
from tuner.core.messages import Message, Reply, Request, ToolCall
from tuner.models.wire import chat
from tuner.models.wire.chat import Body

PATH = "/messages"
DEFAULT_MAX_TOKENS = 32_000
"""The API needs a `max_tokens`. This leaves room for thinking and a long reply, and only what is written is billed."""
MOST_TOKENS = "writes at most {} tokens"
"""The quirk of a model that takes no `max_tokens` above a number."""

_PLAIN = {"text": {"type", "text"}, "tool_use": {"type", "id", "name", "input"}}
"""The blocks, with their fields, that a `Message` holds without loss."""
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_CHAT_ONLY = {"seed", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "top_logprobs", "verbosity"}
_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,(.*)", re.S)


def write_request(model: str, request: Request, quirks: frozenset[str]) -> Body:
    """Build the body that a client sends, changed to suit the endpoint's `quirks`."""
    params = {name: value for name, value in request.params.compact().items() if f"no {name}" not in quirks}
    extra = _write_options(params.pop("extra", {}))
    # The API refuses a stop sequence of white space. The endpoint cuts the reply at those.
    if stops := [stop for stop in params.pop("stop", []) if stop.strip()]:
        params["stop_sequences"] = stops
    learnt = [int(found[1]) for quirk in quirks if (found := re.fullmatch(MOST_TOKENS.format(r"(\d+)"), quirk))]
    params["max_tokens"] = min([params.get("max_tokens") or thinking_budget(extra) + DEFAULT_MAX_TOKENS, *learnt])
    sent = {"model": model, "messages": _write_turns(request.messages), **params}
    if system := [block for m in request.messages if m.role == "system" for block in _write_content(m.content)]:
        sent["system"] = system
    if request.tools:
        sent["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": {"type": "object", **tool.parameters}}
            | ({"strict": True} if tool.strict else {})
            for tool in request.tools
        ]
    asked = extra.pop("response_format", {}).get("json_schema", {}).get("schema")
    if "no json_schema" not in quirks and (schema := _enforceable(request.shape or asked)):
        extra["output_config"] = {"format": {"type": "json_schema", "schema": schema}, **extra.get("output_config", {})}
    return sent | extra


def read_reply(answer: Body) -> Reply:
    """Read the message that a client received."""
    blocks = [{key: value for key, value in block.items() if value is not None} for block in answer["content"]]
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    thinking = chat.thinking_text([block for block in blocks if block["type"] == "thinking"])
    calls = [
        chat.read_call(
            block["id"], {"name": block["name"], "arguments": json.dumps(block["input"], ensure_ascii=False)}
        )
        for block in blocks
        if block["type"] == "tool_use"
    ]
    plain = all(block.keys() <= _PLAIN.get(block["type"], set()) for block in blocks)
    extra = {} if plain else {chat.ANTHROPIC_BLOCKS: blocks}
    return chat.make_reply(answer, text, thinking, calls, answer.get("stop_reason"), extra)


def thinking_budget(extra: Body) -> int:
    """Return the tokens that a request sets aside for thinking. Its `max_tokens` must be more."""
    budget = thinking.get("budget_tokens") if isinstance(thinking := extra.get("thinking"), dict) else 0
    return budget if isinstance(budget, int) else 0


def _write_options(given: Body) -> Body:
    """Respell the options that came in the words of Chat Completions. Anthropic's own pass as they stand."""
    options = {key: value for key, value in given.items() if key not in _CHAT_ONLY}
    choice = options.get("tool_choice")
    if isinstance(choice, str):
        options["tool_choice"] = {"type": _CHOICES.get(choice, choice)}
    elif isinstance(choice, dict) and "function" in choice:
        options["tool_choice"] = {"type": "tool", "name": choice["function"]["name"]}
    if options.pop("parallel_tool_calls", True) is False and choice != "none":
        options["tool_choice"] = {"type": "auto", **options.get("tool_choice", {}), "disable_parallel_tool_use": True}
    if effort := options.pop("reasoning_effort", None):
        effort = "low" if effort in ("none", "minimal") else effort
        options["output_config"] = {"effort": effort, **options.get("output_config", {})}
    return options


def _write_turns(messages: list[Message]) -> list[Body]:
    """Write a conversation as turns that alternate. The results of parallel tool calls must share one."""
    turns: list[Body] = []
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        if message.role == "system" or not (blocks := _write_blocks(message)):
            continue
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += blocks
    return turns or _write_turns([Message(role="user")])


def _write_blocks(message: Message) -> list[Body]:
    if kept := message.extra.get(chat.ANTHROPIC_BLOCKS):
        return [block for block in kept if block["type"] != "text" or block["text"].strip()]
    blocks = _write_content(message.content)
    if message.role == "tool":
        content = message.content if isinstance(message.content, str) else blocks
        return [{"type": "tool_result", "tool_use_id": _call_id(message.tool_call_id or ""), "content": content}]
    if message.role == "user":  # The API refuses an empty turn, and without it the model would continue its own.
        return blocks or [{"type": "text", "text": "(empty)"}]
    return [*blocks, *map(_write_call, message.tool_calls)]


def _write_content(content: str | list[Body]) -> list[Body]:
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [_write_part(part) for part in parts if "text" not in part or str(part["text"]).strip()]


def _write_part(part: Body) -> Body:
    """Write one of OpenAI's parts as a block. A part of another kind may be a block already."""
    mark = {key: part[key] for key in part.keys() & {"cache_control"}}
    if "text" in part:
        return {"type": "text", "text": str(part["text"]), **mark}
    if image := part.get("image_url"):
        return {"type": "image", "source": _source(image if isinstance(image, str) else image["url"]), **mark}
    if part.get("type") == "file":
        if not (data := part["file"].get("file_data")):
            raise OutsideError("Anthropic cannot read a file that was uploaded to another provider.", "Send its data.")
        return {"type": "document", "source": _source(data), **mark}
    return part


def _source(url: str) -> Body:
    if found := _DATA_URL.fullmatch(url):
        return {"type": "base64", "media_type": found[1], "data": found[2]}
    return {"type": "url", "url": url}


def _write_call(call: ToolCall) -> Body:
    arguments: Any = None
    with suppress(ValueError, RecursionError):
        arguments = json.loads(call.arguments)
    given = arguments if isinstance(arguments, dict) else {}
    return {"type": "tool_use", "id": _call_id(call.id), "name": call.name, "input": given}


def _call_id(id: str) -> str:
    """Spell another provider's id in the letters that this API allows."""
    return re.sub(r"[^A-Za-z0-9_-]", lambda found: f"_{ord(found[0]):x}", id)


def _enforceable(shape: Body | None) -> Body | None:
    """Return a schema in the form that the API enforces, or None if that would change what it allows."""
    if not shape or _has_free_keys(shape):
        return None
    from anthropic import transform_schema

    with suppress(ValueError):
        return dict(transform_schema(shape))
    return None


def _has_free_keys(shape: Any) -> bool:
    """Whether a schema holds a mapping, which the API would force to be empty."""
    if isinstance(shape, dict):
        free = shape.get("type") == "object" and shape.get("additionalProperties", "properties" not in shape)
        return bool(free) or _has_free_keys(list(shape.values()))
    return isinstance(shape, list) and any(map(_has_free_keys, shape))
