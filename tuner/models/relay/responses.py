"""The Responses API, as a server reads and writes it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tuner.core.messages import Reply, ToolCall
from tuner.core.raw import RawReply
from tuner.models.relay import chat, sse
from tuner.models.wire import responses
from tuner.models.wire.chat import Body

PROBE: Body = {"input": "Say OK.", "store": False}
SAMPLING = {"temperature": "temperature", "top_p": "top_p", "max_tokens": "max_output_tokens"}

_SAME = ("model", "temperature", "top_p", "parallel_tool_calls", "service_tier", "top_logprobs")
_ON_THE_SERVER = ("conversation", "prompt")
_INCOMPLETE = {"length": "max_output_tokens", "filtered": "content_filter"}
_ENDS = ("response.completed", "response.incomplete", "response.failed")
_DONE = {"status": "completed"}


def items_of(body: Body, past: Mapping[str, list[Body]]) -> list[Body]:
    """List the whole conversation of a request. `past` has the items of each earlier response, by its id."""
    given, before = body.get("input") or [], body.get("previous_response_id")
    earlier = past.get(before, [{"type": "previous_response_id"}]) if before else []
    kept = [{"type": key} for key in _ON_THE_SERVER if body.get(key)]
    known = {item["id"]: item for items in past.values() for item in items if "id" in item}
    items = [*kept, *earlier, *([{"role": "user", "content": given}] if isinstance(given, str) else given)]
    return [known.get(item["id"], item) if item.get("type") == "item_reference" else item for item in items]


def as_chat(body: Body, past: Mapping[str, list[Body]]) -> Body:
    messages = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    for item in items_of(body, past):
        _add_item(messages, _as_function_call(item))
    text, choice = body.get("text") or {}, body.get("tool_choice")
    shape = dict(text.get("format") or {})
    kind = shape.pop("type", "text")
    if isinstance(choice, dict) and "name" in choice:
        choice = {"type": "function", "function": {"name": choice["name"]}}
    return {key: body.get(key) for key in _SAME} | {
        "messages": messages,
        "tools": list(map(_tool, body.get("tools") or [])),
        "tool_choice": choice,
        "max_tokens": body.get("max_output_tokens"),
        "logprobs": True if body.get("top_logprobs") is not None else None,
        "reasoning_effort": (body.get("reasoning") or {}).get("effort"),
        "verbosity": text.get("verbosity"),
        "response_format": None if kind == "text" else {"type": kind} | ({kind: shape} if shape else {}),
    }


def shows_thinking(asked: Body) -> bool:
    return bool((asked.get("reasoning") or {}).get("summary"))


def read_reply(answer: Body) -> Reply:
    output = list(map(_as_function_call, answer["output"]))
    if all(item.get("phase") == "commentary" for item in output if item["type"] == "message"):
        output = [item | {"phase": None} for item in output]  # The application will send it back, and go on.
    return responses.read_reply(answer | {"output": output})


def history(asked: Body, answer: Body | RawReply, past: Mapping[str, list[Body]]) -> dict[str, list[Body]]:
    """Return the conversation that a later request continues by naming this response."""
    if isinstance(answer, RawReply):
        streamed = sse.MEDIA_TYPE in answer.headers.get("content-type", "")
        whole = assemble(list(map(sse.read, sse.split([answer.body])))) if streamed else json.loads(answer.body)
        return history(asked, whole, past)
    return {answer["id"]: [*items_of(asked, past), *answer["output"]]}


def write_reply(name: str, model: str, replies: Sequence[Reply], asked: Body) -> Body:
    (reply,) = replies
    output: list[Body] = []
    if reply.thinking and shows_thinking(asked):
        summary = [{"type": "summary_text", "text": reply.thinking}]
        output.append({"type": "reasoning", "id": f"{name}_thinking", "summary": summary})
    if reply.text or not reply.tool_calls:
        part: Body = {"type": "output_text", "text": reply.text, "annotations": []}
        part = {"type": "refusal", "refusal": reply.text} if reply.refused else part
        output.append({"type": "message", "id": f"{name}_text", "role": "assistant", "content": [part], **_DONE})
    custom = {tool["name"] for tool in asked.get("tools") or [] if tool["type"] == "custom"}
    output += [_call_item(f"{name}_{n}", call, call.name in custom) for n, call in enumerate(reply.tool_calls)]
    used = reply.usage
    usage = {
        "input_tokens": used.input_tokens,
        "input_tokens_details": {"cached_tokens": used.cached_tokens, "cache_write_tokens": used.cache_write_tokens},
        "output_tokens": used.output_tokens,
        "output_tokens_details": {"reasoning_tokens": used.reasoning_tokens},
        "total_tokens": used.tokens,
    }
    echoed = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    echoed |= chat.without_none({key: asked.get(key) for key in echoed})
    frame = {"id": name, "object": "response", "created_at": 0, "model": model, "output": output, "usage": usage}
    reason = _INCOMPLETE.get(reply.finish)
    return frame | echoed | ({"status": "incomplete", "incomplete_details": {"reason": reason}} if reason else _DONE)


def events(whole: Body, asked: Body) -> Iterator[Body]:
    return ({"type": f"response.{kind}", **fields} for kind, fields in _steps(whole))


def text_of(event: Body) -> str:
    return str(event["delta"]) if event.get("type") == "response.output_text.delta" else ""


def ends(event: Body) -> bool:
    return event.get("type") in _ENDS


def assemble(events: Sequence[Body]) -> Body:
    (*_, whole) = (event["response"] for event in events if event.get("type") in _ENDS)
    items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    return {**whole, "output": whole.get("output") or items}


def _steps(whole: Body) -> Iterator[tuple[str, Body]]:
    begun: Body = whole | {"status": "in_progress", "output": [], "usage": None}
    yield from ((kind, {"response": begun}) for kind in ("created", "in_progress"))
    for index, item in enumerate(whole["output"]):
        at: Body = {"output_index": index, "item_id": item["id"]}
        empty = {key: type(item[key])() for key in ("content", "arguments", "input") if key in item}
        yield "output_item.added", {"output_index": index, "item": item | empty}
        if item["type"] == "message":
            part, at = item["content"][0], at | {"content_index": 0}
            key = "text" if "text" in part else "refusal"
            yield "content_part.added", at | {"part": part | {key: ""}}
            yield f"{part['type']}.delta", at | {"delta": part[key], "logprobs": []}
            yield f"{part['type']}.done", at | {key: part[key], "logprobs": []}
            yield "content_part.done", at | {"part": part}
        for key in empty.keys() - {"content"}:
            yield f"{item['type']}_{key}.delta", at | {"delta": item[key]}
            yield f"{item['type']}_{key}.done", at | {"name": item["name"], key: item[key]}
        yield "output_item.done", {"output_index": index, "item": item}
    yield whole["status"], {"response": whole}


def _call_item(id: str, call: ToolCall, custom: bool) -> Body:
    item = {"id": id, "call_id": call.id, "name": call.name, **_DONE}
    if custom:
        return item | {"type": "custom_tool_call", "input": chat.free_text(call.arguments)}
    return item | {"type": "function_call", "arguments": call.arguments}


def _tool(tool: Body) -> Body:
    if tool["type"] == "function":
        return chat.function(tool["name"], tool.get("description"), tool.get("parameters"), tool.get("strict"))
    return chat.as_function(tool) if tool["type"] == "custom" else tool


def _as_function_call(item: Body) -> Body:
    """Spell a call of any tool that the application runs, such as a custom one or a shell, as a function's."""
    kind = item.get("type") or ""
    if kind == "function_call" or not (kind.endswith("_call") and "call_id" in item):
        return item
    arguments = {key: item[key] for key in ("input", "action", "actions", "operation") if key in item}
    call = chat.tool_call(item["call_id"], item.get("name") or kind.removesuffix("_call"), arguments)
    return {"type": "function_call", "call_id": item["call_id"], **call["function"]}


def _add_item(messages: list[Body], item: Body) -> None:
    kind = item.get("type") or "message"
    if kind == "message":
        said = item["content"]
        messages.append({"role": item["role"], "content": said if isinstance(said, str) else _parts(said)})
    elif kind == "function_call":
        if not messages or messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant"})
        call = chat.tool_call(item["call_id"], item["name"], item["arguments"])
        messages[-1].setdefault("tool_calls", []).append(call)
    elif kind.endswith("_call_output") and "call_id" in item:
        result, shown = chat.tool_result(item["call_id"], _parts(item.get("output") or ""))
        # The results of one turn's calls must follow each other, so the images of earlier ones move behind this one.
        if _shows_results(messages):
            shown = [*messages.pop()["content"], *shown]
        messages += [result, *([{"role": "user", "content": shown}] if shown else [])]
    elif kind != "reasoning":
        messages.append({"role": "user", "content": [{"type": kind}]})


def _shows_results(messages: list[Body]) -> bool:
    return [message["role"] for message in messages[-2:]] == ["tool", "user"] and isinstance(
        messages[-1]["content"], list
    )


def _parts(said: Any) -> list[Body]:
    if isinstance(said, str):
        return [{"type": "text", "text": said}]
    return list(map(_part, said if isinstance(said, list) else [said]))


def _part(part: Body) -> Body:
    if "text" in part or "refusal" in part or "stdout" in part:
        return {"type": "text", "text": "".join(part.get(key) or "" for key in ("text", "refusal", "stdout", "stderr"))}
    if part.get("image_url"):
        image = chat.without_none({"url": part["image_url"], "detail": part.get("detail")})
        return {"type": "image_url", "image_url": image}
    if part["type"] == "input_file" and not part.get("file_url"):
        file = {key: part.get(key) for key in ("file_id", "file_data", "filename")}
        return {"type": "file", "file": chat.without_none(file)}
    return part
