"""Anthropic's Messages API, as a server reads and writes it."""

import copy
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tuner.core.messages import Reply
from tuner.models.relay import chat
from tuner.models.wire import anthropic
from tuner.models.wire.chat import Body

PROBE: Body = {"messages": [{"role": "user", "content": "Say OK."}], "max_tokens": 16}
SAMPLING = {"temperature": "temperature", "top_p": "top_p", "max_tokens": "max_tokens", "stop": "stop_sequences"}

_CHOICE = {"auto": "auto", "any": "required", "none": "none"}
_STOP = {"stop": "end_turn", "tool_calls": "tool_use", "filtered": "refusal"}
_UNSENT = ("thinking", "redacted_thinking", "tool_use", "tool_result")


def as_chat(body: Body, past: Mapping[str, list[Body]]) -> Body:
    system = "\n\n".join(block["text"] for block in _blocks(body.get("system")))
    messages = [{"role": "system", "content": system}] if system else []
    messages += [message for sent in body["messages"] for message in _messages(sent)]
    choice, output = body.get("tool_choice") or {}, body.get("output_config") or {}
    named = {"type": "function", "function": {"name": choice["name"]}} if "name" in choice else None
    shape = output.get("format") or body.get("output_format")
    return {name: body.get(own) for name, own in SAMPLING.items()} | {
        "model": body.get("model"),
        "messages": messages,
        "tools": list(map(_tool, body.get("tools") or [])),
        "tool_choice": named or _CHOICE.get(choice.get("type", "")),
        "parallel_tool_calls": False if choice.get("disable_parallel_tool_use") else None,
        "response_format": shape and chat.schema_format(shape["schema"]),
        "reasoning_effort": _effort(body.get("thinking") or {}, output.get("effort")),
    }


def shows_thinking(asked: Body) -> bool:
    return (asked.get("thinking") or {}).get("type") not in (None, "disabled")


def read_reply(answer: Body) -> Reply:
    paused = answer.get("stop_reason") in ("pause_turn", "compaction")  # The application will ask it to go on.
    return anthropic.read_reply(answer | ({"stop_reason": None} if paused else {}))


def write_reply(name: str, model: str, replies: Sequence[Reply], asked: Body) -> Body:
    (reply,) = replies
    blocks: list[Body] = []
    if reply.thinking and shows_thinking(asked):
        blocks.append({"type": "thinking", "thinking": reply.thinking, "signature": name})
    if reply.text or not reply.tool_calls:
        blocks.append({"type": "text", "text": reply.text})
    for call in reply.tool_calls:
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": chat.as_object(call.arguments)})
    used = reply.usage
    usage = {
        "input_tokens": used.input_tokens - used.cached_tokens - used.cache_write_tokens,
        "cache_read_input_tokens": used.cached_tokens,
        "cache_creation_input_tokens": used.cache_write_tokens,
        "output_tokens": used.output_tokens,
    }
    ending = {
        "stop_reason": "refusal" if reply.refused else _STOP.get(reply.finish, "max_tokens"),
        "stop_sequence": None,
        "usage": usage,
    }
    return {"id": name, "type": "message", "role": "assistant", "model": model, "content": blocks, **ending}


def events(whole: Body, asked: Body) -> Iterator[Body]:
    begun = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 0}}
    yield {"type": "message_start", "message": whole | begun}
    for index, block in enumerate(whole["content"]):
        texts = {key: block[key] for key in ("text", "thinking", "signature") if key in block}
        deltas = [{"type": f"{key}_delta", key: text} for key, text in texts.items()]
        deltas = deltas or [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        empty: Body = dict.fromkeys(texts, "") if texts else {"input": {}}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {key: whole[key] for key in ("stop_reason", "stop_sequence")}
    yield {"type": "message_delta", "delta": ending, "usage": whole["usage"]}
    yield {"type": "message_stop"}


def text_of(event: Body) -> str:
    return str(event["delta"].get("text", "")) if event.get("type") == "content_block_delta" else ""


def ends(event: Body) -> bool:
    return event.get("type") == "message_delta"


def assemble(events: Sequence[Body]) -> Body:
    whole: Body = {}
    blocks: dict[int, Body] = {}
    for event in copy.deepcopy(events):
        if (kind := event.get("type")) == "message_start":
            whole = event["message"]
        elif kind == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif kind == "content_block_delta":
            block = blocks[event["index"]]
            for key in event["delta"].keys() & {"text", "thinking", "signature", "partial_json"}:
                block[key] = (block.get(key) or "") + event["delta"][key]
        elif kind == "message_delta":
            whole |= event["delta"] | {"usage": whole.get("usage", {}) | chat.without_none(event.get("usage") or {})}
    if not whole.get("stop_reason"):
        raise ValueError("the stream has no end")
    for block in blocks.values():
        if arguments := block.pop("partial_json", ""):
            block["input"] = chat.as_object(arguments)
    return whole | {"content": list(blocks.values())}


def _effort(thinking: Body, effort: str | None) -> str | None:
    if effort:
        return effort if effort in ("low", "medium") else "high"
    return chat.effort_for(thinking.get("budget_tokens"))


def _tool(tool: Body) -> Body:
    if "input_schema" not in tool:
        return tool
    return chat.function(tool["name"], tool.get("description"), tool["input_schema"], tool.get("strict"))


def _blocks(content: Any) -> list[Body]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _messages(sent: Body) -> Iterator[Body]:
    blocks, parts = _blocks(sent["content"]), []
    for block in (block for block in blocks if block["type"] == "tool_result"):
        failed = [{"type": "text", "text": "Error:"}] if block.get("is_error") else []
        result, shown = chat.tool_result(block["tool_use_id"], [*failed, *_parts(_blocks(block.get("content")))])
        parts += shown
        yield result
    parts += _parts(blocks)
    calls = [chat.tool_call(use["id"], use["name"], use["input"]) for use in blocks if use["type"] == "tool_use"]
    if parts or calls:
        yield {"role": sent["role"], "content": chat.content(parts), "tool_calls": calls}


def _parts(blocks: list[Body]) -> list[Body]:
    return [part for block in blocks if block["type"] not in _UNSENT for part in _part(block)]


def _part(block: Body) -> list[Body]:
    kind, source = block["type"], block.get("source")
    if kind == "text":
        return [{"type": "text", "text": block["text"]}]
    about = [{"type": "text", "text": block[key]} for key in ("title", "context") if block.get(key)]
    if kind == "search_result":
        return [*about, {"type": "text", "text": source}, *_parts(block["content"])]
    if not isinstance(source, dict):
        return [{"type": kind}]
    if source["type"] == "base64":
        return [*about, chat.media(source["media_type"], source["data"])]
    if source["type"] in ("text", "content"):
        return [*about, *_parts(_blocks(source.get("data") or source.get("content")))]
    if (kind, source["type"]) == ("image", "url"):
        return [{"type": "image_url", "image_url": {"url": source["url"]}}]
    return [{"type": f"{kind} by {source['type']}"}]
