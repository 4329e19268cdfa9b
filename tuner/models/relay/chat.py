"""Chat Completions, as a server reads and writes it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tuner.core.messages import Message, Reply, Usage
from tuner.models.wire import chat
from tuner.models.wire.chat import Body

PROBE: Body = {"messages": [{"role": "user", "content": "Say OK."}]}
SAMPLING = {"temperature": "temperature", "top_p": "top_p", "max_tokens": "max_tokens", "stop": "stop"}

_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
_NAMES = ("role", "id", "type", "format", "finish_reason")
"""Some providers repeat these in every chunk, where other texts come in pieces."""


def as_chat(body: Body, past: Mapping[str, list[Body]]) -> Body:
    """Spell custom tools as functions, since tuner's records know only those."""
    tools = [as_function(tool["custom"]) if "custom" in tool else tool for tool in body.get("tools") or []]
    return body | {"messages": list(map(_with_functions, body["messages"])), "tools": tools}


def as_function(custom: Body) -> Body:
    """Turn a tool that takes free text into a function of one string."""
    described = "\n\n".join(filter(None, [custom.get("description"), (custom.get("format") or {}).get("definition")]))
    return function(custom["name"], described, _FREE_TEXT)


def function(name: str, description: str | None, parameters: Body | None, strict: bool | None = None) -> Body:
    described = {"name": name, "description": description, "parameters": parameters, "strict": strict}
    return {"type": "function", "function": without_none(described)}


def tool_call(id: str, name: str, arguments: Any) -> Body:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}}


def free_text(arguments: str) -> str:
    """Take the text out of a call to a function that `as_function` made."""
    return str(as_object(arguments).get("input", arguments))


def as_object(text: str | bytes) -> Body:
    """Parse a JSON object. Anything else is empty, so that a tool tells the model which arguments it lacks."""
    try:
        return dict(json.loads(text).items())
    except chat.UNREADABLE:
        return {}


def media(kind: str, data: str, name: str | None = None) -> Body:
    """Build the part that carries base64 data of this media type."""
    if kind.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
    if audio := {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mp3": "mp3", "audio/mpeg": "mp3"}.get(kind):
        return {"type": "input_audio", "input_audio": {"data": data, "format": audio}}
    name = name or f"file.{kind.rpartition('/')[2]}"
    return {"type": "file", "file": {"filename": name, "file_data": f"data:{kind};base64,{data}"}}


def content(parts: list[Body]) -> str | list[Body]:
    """Give one text as a string, which every server takes."""
    return parts[0]["text"] if len(parts) == 1 and parts[0]["type"] == "text" else parts or ""


def tool_result(id: str, parts: list[Body]) -> tuple[Body, list[Body]]:
    """Build a tool's message, and return it with the images and files, which only a user's message may hold."""
    text = "\n".join(part["text"] for part in parts if part["type"] == "text")
    return {"role": "tool", "tool_call_id": id, "content": text}, [part for part in parts if part["type"] != "text"]


def schema_format(schema: Body) -> Body:
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema, "strict": chat.is_strict(schema)}}


def effort_for(budget: int | None) -> str | None:
    """Name the reasoning effort that is nearest to a budget of thinking tokens."""
    return None if not budget or budget < 0 else "low" if budget <= 2048 else "medium" if budget <= 8192 else "high"


def without_none(body: Body) -> Body:
    return {key: value for key, value in body.items() if value is not None}


def shows_thinking(asked: Body) -> bool:
    return False


def read_reply(answer: Body) -> Reply:
    first = answer["choices"][0]
    return chat.read_reply(answer | {"choices": [first | {"message": _with_functions(first["message"])}]})


def write_reply(name: str, model: str, replies: Sequence[Reply], asked: Body) -> Body:
    used = sum((reply.usage for reply in replies), Usage())
    usage = {
        "prompt_tokens": used.input_tokens,
        "prompt_tokens_details": {"cached_tokens": used.cached_tokens},
        "completion_tokens": used.output_tokens,
        "completion_tokens_details": {"reasoning_tokens": used.reasoning_tokens},
        "total_tokens": used.tokens,
    }
    custom = {tool["custom"]["name"] for tool in asked.get("tools") or [] if "custom" in tool}
    choices = [_choice(index, reply, custom) for index, reply in enumerate(replies)]
    return {"id": name, "object": "chat.completion", "created": 0, "model": model, "choices": choices, "usage": usage}


def write_model(name: str) -> Body:
    """Build one entry of `/models`."""
    return {"id": name, "object": "model", "created": 0, "owned_by": "tuner"}


def events(whole: Body, asked: Body) -> Iterator[Body]:
    frame = {**whole, "object": "chat.completion.chunk", "usage": None}
    for choice in whole["choices"]:
        rest, at = dict(choice["message"]), {"index": choice["index"], "finish_reason": None}
        yield frame | {"choices": [at | {"delta": {"role": rest.pop("role")}}]}
        if text := rest.pop("content"):
            yield frame | {"choices": [at | {"delta": {"content": text}}]}
        if calls := rest.get("tool_calls"):
            rest["tool_calls"] = [{"index": number, **call} for number, call in enumerate(calls)]
        ending = {key: value for key, value in choice.items() if key != "message"}
        yield from [frame | {"choices": [at | {"delta": rest}]}] if rest else []
        yield frame | {"choices": [ending | {"delta": {}}]}
    if wants_usage(asked):
        yield frame | {"choices": [], "usage": whole["usage"]}


def wants_usage(asked: Body) -> bool:
    options = asked.get("stream_options")
    return isinstance(options, dict) and bool(options.get("include_usage"))


def text_of(event: Body) -> str:
    texts = ((choice.get("delta") or {}).get("content") for choice in event.get("choices") or [])
    return "".join(text for text in texts if isinstance(text, str))


def ends(event: Body) -> bool:
    return any(choice.get("finish_reason") for choice in event.get("choices") or [])


def assemble(events: Sequence[Body]) -> Body:
    whole: Body = {}
    choice: Body = {"message": {}}
    for event in events:
        whole |= {key: value for key, value in event.items() if value}
        for piece in (piece for piece in event.get("choices") or [] if not piece.get("index")):
            choice |= {key: value for key, value in piece.items() if value and key not in ("delta", "message")}
            _merge(choice["message"], piece.get("delta") or {})
    if "finish_reason" not in choice and events[-1]:  # The empty event is `[DONE]`.
        raise ValueError("the stream has no end")
    for call in choice["message"].get("tool_calls", []):
        call.pop("index", None)
    return whole | {"choices": [choice]}


def _merge(whole: Body, delta: Body) -> None:
    """Add a chunk's piece: texts grow, and the entries of a list are matched by their `index`."""
    for key, value in delta.items():
        if not whole.get(key) and not isinstance(value, dict | list):
            whole |= without_none({key: value})
        elif isinstance(value, str) and key not in _NAMES and (key, value) != ("name", whole[key]):
            whole[key] += value
        elif isinstance(value, dict):
            _merge(whole.setdefault(key, {}), value)
        elif isinstance(value, list):
            entries = whole[key] = whole.get(key) or []
            for entry in value:
                if same := next((old for old in reversed(entries) if _continues(old, entry)), None):
                    _merge(same, entry)
                else:
                    entries.append(entry)


def _continues(old: Any, new: Any) -> bool:
    if not isinstance(new, dict) or "index" not in new or old.get("index") != new["index"]:
        return False
    return all(new.get(key) in (None, "", old.get(key)) for key in ("id", "type"))


def _with_functions(message: Body) -> Body:
    calls = [
        tool_call(call["id"], call["custom"]["name"], {"input": call["custom"]["input"]}) if "custom" in call else call
        for call in message.get("tool_calls") or []
    ]
    return message | {"tool_calls": calls}


def _choice(index: int, reply: Reply, custom: set[str]) -> Body:
    message = chat.write_message(Message(role="assistant", content=reply.text))
    calls = [
        {"id": call.id, "type": "custom", "custom": {"name": call.name, "input": free_text(call.arguments)}}
        if call.name in custom
        else tool_call(call.id, call.name, call.arguments)
        for call in reply.tool_calls
    ]
    message |= {"tool_calls": calls, "content": reply.text or None} if calls else {}
    message |= {"refusal": reply.text, "content": None} if reply.refused and reply.text else {}
    message |= {"reasoning_content": reply.thinking} if reply.thinking else {}
    finish = "content_filter" if reply.finish == "filtered" else reply.finish
    return {"index": index, "message": message, "finish_reason": finish}
