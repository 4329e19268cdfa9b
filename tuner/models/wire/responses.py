"""OpenAI's Responses format, for a client and for a server, by way of Chat Completions."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from tuner.core.messages import Message, Reply, Request
from tuner.models.wire import chat
from tuner.models.wire.chat import Body

PATH = "/responses"
_LEAST_OUTPUT = 16
_PLAIN = {
    "message": {"type", "id", "status", "role", "content"},
    "function_call": {"type", "id", "status", "call_id", "name", "arguments"},
}
"""The output items, with their fields, that a `Message` holds without loss."""


def write_request(model: str, request: Request, quirks: frozenset[str]) -> Body:
    """Build the chat body, and change what this API spells otherwise. Nothing is left on the server."""
    portable = request.model_copy(update={"messages": [message.portable() for message in request.messages]})
    sent = chat.write_request(model, portable, quirks | {"no stop"})
    turns = (message for message in request.messages if message.role == "assistant")
    sent["input"] = [
        item
        for message in sent.pop("messages")
        for item in (message["role"] == "assistant" and _as_they_came(next(turns))) or _items(message)
    ]
    if most := sent.pop("max_tokens", None) or sent.pop("max_completion_tokens", None):
        sent["max_output_tokens"] = max(most, _LEAST_OUTPUT)
    if "tools" in sent:
        sent["tools"] = [{"strict": False, **_flat(tool)} if "function" in tool else tool for tool in sent["tools"]]
    if isinstance(sent.get("tool_choice"), dict):
        sent["tool_choice"] = _flat(sent["tool_choice"])
    if "response_format" in sent:
        sent["text"] = {**sent.get("text", {}), "format": _flat(sent.pop("response_format"))}
    if "verbosity" in sent:
        sent["text"] = {**sent.get("text", {}), "verbosity": sent.pop("verbosity")}
    if "reasoning_effort" in sent:
        sent["reasoning"] = {**sent.get("reasoning", {}), "effort": sent.pop("reasoning_effort")}
    return {"store": False, **sent}


def read_reply(answer: Body) -> Reply:
    """Read the response that a client received."""
    output = answer["output"]
    said = [item for item in output if item["type"] == "message"]
    final = [item for item in said if item.get("phase") == "final_answer"]
    answers = final or [item for item in said if item.get("phase") != "commentary"]
    parts = [part for item in answers for part in item["content"]]
    text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
    calls = [chat.read_call(item["call_id"], item) for item in output if item["type"] == "function_call"]
    reason = (answer.get("incomplete_details") or {}).get("reason") or answer.get("status")
    if said and not (answers or calls) and reason in (None, "completed"):
        reason = "commentary and no answer"
    thinking = chat.thinking_text([item for item in output if item["type"] != "function_call" and item not in answers])
    plain = all(item["type"] in _PLAIN and item.keys() <= _PLAIN[item["type"]] for item in map(_filled, output))
    return chat.make_reply(answer, text, thinking, calls, reason, {} if plain else {chat.RESPONSES_ITEMS: output})


def as_chat(body: Body, earlier: Mapping[str, list[Body]]) -> tuple[Body, list[Body]]:
    """Turn a request into a chat body, and return its items too. `earlier` has those of each past response."""
    given = body.get("input") or []
    past = earlier[body["previous_response_id"]] if body.get("previous_response_id") else []
    items = [*past, *([{"role": "user", "content": given}] if isinstance(given, str) else given)]
    messages = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    for item in items:
        _add_item(messages, item)
    if hosted := [tool["type"] for tool in body.get("tools") or [] if tool["type"] != "function"]:
        raise ValueError(f"the hosted tool {hosted[0]} cannot be served")
    shape, choice = dict((body.get("text") or {}).get("format") or {}), body.get("tool_choice")
    kind = shape.pop("type", "text")
    asked = {key: body.get(key) for key in ("model", "temperature", "top_p", "parallel_tool_calls")} | {
        "messages": messages,
        "tools": [{"function": tool} for tool in body.get("tools") or []],
        "tool_choice": {"type": "function", "function": {"name": choice["name"]}}
        if isinstance(choice, dict)
        else choice,
        "max_tokens": body.get("max_output_tokens"),
        "reasoning_effort": (body.get("reasoning") or {}).get("effort"),
        "response_format": None if kind == "text" else {"type": kind} | ({kind: shape} if shape else {}),
    }
    return asked, items


def write_reply(name: str, model: str, reply: Reply) -> Body:
    """Build the response that a server sends."""
    done = {"status": "completed"}
    text = [{"type": "output_text", "text": reply.text, "annotations": []}]
    said = [{"type": "message", "id": f"{name}_text", "role": "assistant", "content": text, **done}]
    calls = [
        {"type": "function_call", "id": f"{name}_{n}", "call_id": c.id, "name": c.name, "arguments": c.arguments} | done
        for n, c in enumerate(reply.tool_calls)
    ]
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    usage = {
        "input_tokens": reply.usage.input_tokens,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": reply.usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": reply.usage.reasoning_tokens},
        "total_tokens": reply.usage.tokens,
    }
    output = [*(said if reply.text or not calls else []), *calls]
    frame = {"id": name, "object": "response", "created_at": 0, "model": model, "output": output, "usage": usage}
    frame |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    return frame | (cut if reply.finish == "length" else done)


def events(whole: Body) -> Iterator[str]:
    """Yield a whole response as the events of a stream."""
    for number, (kind, fields) in enumerate(_steps(whole)):
        event = {"type": f"response.{kind}", "sequence_number": number, **fields}
        yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


def _flat(typed: Body) -> Body:
    """Turn chat's `{type: x, x: {…}}` into this API's `{type: x, …}`."""
    kind = typed.get("type", "")
    return {**{key: value for key, value in typed.items() if key != kind}, **typed.get(kind, {})}


def _filled(item: Body) -> Body:
    return {key: value for key, value in item.items() if value is not None}


def _as_they_came(turn: Message) -> list[Body]:
    """Return the output items that a turn was made of, if it kept them."""
    items = [_filled(item) for item in turn.extra.get(chat.RESPONSES_ITEMS, [])]
    held = [i for i in items if i["type"] != "reasoning" or i.get("encrypted_content") or i.get("content")]
    # Reasoning that is only an id cannot be found, since nothing is stored. The ids of the other items point to it.
    return items if held == items else [_filled(item | {"id": None}) for item in held]


def _items(message: Body) -> Iterator[Body]:
    content = message["content"]
    if message["role"] == "tool":
        yield {
            "type": "function_call_output",
            "call_id": message["tool_call_id"],
            "output": _write_content(content, "input"),
        }
    elif content or not message.get("tool_calls"):
        way = "output" if message["role"] == "assistant" else "input"
        yield {"role": message["role"], "content": _write_content(content, way)}
    for call in message.get("tool_calls", []):
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _write_content(content: str | list[Body], way: str) -> str | list[Body]:
    if isinstance(content, str):
        return content
    return [_write_part(part, way) for part in content]


def _write_part(part: Body, way: str) -> Body:
    if "image_url" in part:
        image = dict(part["image_url"])
        return {"type": "input_image", "image_url": image.pop("url"), **image}
    if part.get("type") == "file":
        return {"type": "input_file", **part["file"]}
    return part | ({"type": f"{way}_text"} if "text" in part else {})


def _steps(whole: Body) -> Iterator[tuple[str, Body]]:
    yield "created", {"response": whole | {"status": "in_progress", "output": []}}
    for index, item in enumerate(whole["output"]):
        at: Body = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            part, at = item["content"][0], at | {"content_index": 0}
            yield "output_item.added", at | {"item": item | {"content": []}}
            yield "content_part.added", at | {"part": part | {"text": ""}}
            yield "output_text.delta", at | {"delta": part["text"], "logprobs": []}
            yield "output_text.done", at | {"text": part["text"], "logprobs": []}
            yield "content_part.done", at | {"part": part}
        else:
            yield "output_item.added", at | {"item": item | {"arguments": ""}}
            yield "function_call_arguments.delta", at | {"delta": item["arguments"]}
            yield "function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}
        yield "output_item.done", at | {"item": item}
    yield whole["status"], {"response": whole}


def _add_item(messages: list[Body], item: Body) -> None:
    kind = item.get("type", "message")
    if kind == "message":
        messages.append({"role": item["role"], "content": _read_content(item["content"])})
    elif kind == "function_call":
        if not messages or messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant"})
        messages[-1].setdefault("tool_calls", []).append({"id": item["call_id"], "function": item})
    elif kind == "function_call_output":
        messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": _read_content(item["output"])})
    elif kind != "reasoning":
        raise ValueError(f"an input of type {kind} cannot be served")


def _read_content(content: Any) -> Any:
    if isinstance(content, str):
        return content
    return [
        {"type": "text", "text": part["text"]}
        if "text" in part
        else {"type": "image_url", "image_url": {"url": part["image_url"]}}
        for part in content
    ]
