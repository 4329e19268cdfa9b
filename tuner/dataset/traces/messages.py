"""Reads the messages in a logged request or response, in the forms of the usual providers and frameworks."""

import re
from collections.abc import Iterator
from typing import Any

from tuner.core.case import as_text
from tuner.dataset.chat import Turns
from tuner.dataset.traces.record import EMPTY, Data, first, mapping, nested, objects, parsed, word

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "gemini", "chatbot", "bot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "tool-response", "toolresult"), "tool"),
}
_ROLE_NOISE = re.compile(r"^gen_ai\.|^messagerole\.|\.?message(?:chunk)?$")
_HOLDERS = ("messages", "contents", "new_message", "choices", "candidates", "generations", "prompts")
"""Fields that hold nothing but messages, so that bare text in them is one."""
_WRAPPERS = ("message", "content", "output", "input", "prompt", "request", "response", "kwargs", "args", "inputs")
_SYSTEM = ("system", "system_prompt", "instructions", "system_instruction", "systemInstruction")
_CALL_HOLDERS = ("function", "function_call", "functionCall", "toolUse", "tool_call")
_RESULT_HOLDERS = ("function_response", "functionResponse", "toolResult")
_CALL_TYPE = re.compile(r"(?:^|_)tool[_-]?(?:use|call)$|_call$", re.IGNORECASE)
_RESULT_TYPE = re.compile(r"tool[_-](?:result|return)$|_call_(?:output|response)$")
_CALL_IDS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "custom_tool_use_id", "toolUseId", "id")
_ARGUMENTS = ("arguments", "args", "input", "tool.args", "tool_kwargs", "parameters", "action")
_STATES = ('{"messages"', '{"generations"')
"""How a message begins that some exporters make of a whole LangChain value."""
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking", "step-start")
_SPEAKER = re.compile(r"^(system|developer|human|user|ai|assistant|tool): ", re.IGNORECASE | re.MULTILINE)


def read_messages(value: Any, role: str, *, held: bool = False) -> Turns:
    """Return the messages in a value, or none if it has no known form. `role` is for those that name none."""
    data = parsed(value)
    if isinstance(data, list):
        if len(data) == 2 and isinstance(data[0], str) and data[0] in _ROLES:
            return list(_message({"content": data[1]}, _ROLES[data[0]]))
        if data and all(isinstance(item, dict) and _is_part(item) for item in data):
            return list(_message({"content": data}, role))
        return [turn for item in data for turn in read_messages(item, role, held=held)]
    if isinstance(data, dict):
        return _from_object(data, role, held)
    return from_text(data, role) if held and isinstance(data, str) else []


def from_text(text: str, role: str) -> Turns:
    """Make one message of a text, or several of a prompt that was logged as `System: …` and `Human: …` lines."""
    pieces = _SPEAKER.split(text)
    if role != "user" or pieces[0] or len(pieces) < 3:
        return [{"role": role, "content": text}] if text.strip() else []
    pairs = zip(pieces[1::2], pieces[2::2], strict=True)
    return [{"role": _ROLES[name.lower()], "content": said.strip()} for name, said in pairs]


def text_of(turn: Data) -> str:
    content = turn["content"]
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content if "text" in part)


def result_text(value: Any) -> str:
    """Spell a tool's result, without the wrapping that MCP or a framework put around its text."""
    data = parsed(value)
    data = mapping(data).get("kwargs", data) if "lc" in mapping(data) else data
    if isinstance(data, dict) and "content" in data and ("tool_call_id" in data or objects(data["content"])):
        data = value = data["content"]
    elif isinstance(data, dict) and data.keys() == {"type", "value"}:
        data = value = data["value"]
    if (parts := objects(data)) and all(part.get("type") == "image" or _is_text(part) for part in parts):
        return "\n".join(as_text(first(part, "text", "content") or "[image]") for part in parts)
    return "" if data is None else as_text(data if isinstance(data, str) else value)


def _from_object(data: Data, role: str, held: bool) -> Turns:
    if any(name.startswith("message.") for name in data):
        data = nested(data)
    if "lc" in data and isinstance(first(data, "id"), list):  # LangChain names the class.
        data = {"type": data["id"][-1], **mapping(data.get("kwargs"))}
    elif isinstance(data.get("data"), dict) and _role(data):
        data = {"type": data.get("type"), **data["data"]}
    if named := _role(data):
        return list(_message(data, named))
    if _is_part(data):
        return list(_message({"content": [data]}, role))
    told = first(data, *_SYSTEM) or first(data.get("config"), *_SYSTEM)
    system = list(_message(told if isinstance(told, dict) else {"content": told}, "system")) if role == "user" else []
    for name in (*_HOLDERS, *_WRAPPERS):
        if data.get(name) and (found := read_messages(data[name], role, held=name in _HOLDERS)):
            return system + found
    bare = data.keys() <= {"content", "text", "finish_reason", "index"}
    if (held and not isinstance(data.get("message"), dict)) or bare or first(data, "tool_calls", "toolCalls", "parts"):
        return list(_message(data, role))
    return []


def _role(data: Data) -> str:
    name = word(data, "role", "event.name", "type", "source")
    return _ROLES.get(_ROLE_NOISE.sub("", name.lower()), "")


def _message(data: Data, role: str) -> Iterator[Data]:
    """Yield the tool results in a message, as messages of their own, and its text and tool calls."""
    content = first(data, "content", "parts", "contents", "blocks", "text", "message", "refusal")
    listed = first(data, "tool_calls", "toolCalls") or first(data.get("additional_kwargs"), "tool_calls")
    calls = [_call(call) for call in objects(listed) or objects([data.get("function_call")])]
    if isinstance(content, dict) and "type" not in content and isinstance(first(content, "content", "message"), str):
        content = first(content, "content", "message")
    if isinstance(content, str) and content.startswith(_STATES) and (turns := read_messages(content, role)):
        yield from turns
        return
    if isinstance(content, str) and (inner := objects(content)) and all(map(_is_part, inner)):
        content = inner
    parts = content if isinstance(content, list) else [] if content is None else [content]
    if role == "tool" and not any(isinstance(part, dict) and _result(part) for part in parts):
        if mapping(content).get("type") != "function":  # Langfuse lists the tools on offer as messages.
            yield {"role": "tool", "content": result_text(content), "tool_call_id": word(data, *_CALL_IDS)}
        return
    said: list[Data] = []
    for part in parts:
        part = part.get("message_content", part) if isinstance(part, dict) else {"text": as_text(part)}
        if result := _result(part):
            yield from _spoken(role, said, calls)
            yield result
            said, calls = [], []
        elif _is_call(part):
            calls += [call for call in [_call(part)] if call not in calls]
        elif part.get("type") not in _THOUGHTS and part.get("thought") is not True:
            said += _content(part)
    yield from _spoken(role, said, calls)


def _spoken(role: str, said: list[Data], calls: list[Data]) -> Iterator[Data]:
    content: Any = said if any("text" not in part for part in said) else "\n".join(part["text"] for part in said)
    if calls:
        yield {"role": "assistant", "content": content, "tool_calls": calls}
    elif content:
        yield {"role": role, "content": content}


def _content(part: Data) -> list[Data]:
    """Return a part as text or an image. Any other attachment is only named."""
    text = next((part[name] for name in ("text", "content", "refusal") if part.get(name) is not None), None)
    if isinstance(text, str) and part.get("type") != "blob":
        return [{"type": "text", "text": text}] if text else []
    source = first(part, "image_url", "image", "source", "inline_data", "inlineData") or part
    source = mapping(source).get("image", source)
    url = source if isinstance(source, str) else word(source, "url", "uri")
    if (kind := word(source, "media_type", "mime_type", "mimeType")).startswith("image/") and not url:
        url = f"data:{kind};base64,{word(source, 'data', 'content')}"
    if url.startswith("data:image/") or (url.startswith("http") and "image" in word(part, "modality", "type")):
        return [{"type": "image_url", "image_url": {"url": url}}]
    if kind := kind or word(part, "type", "block_type"):
        return [] if kind.endswith("text") else [{"type": "text", "text": f"[{kind}]"}]
    return [{"type": "text", "text": as_text(part)}]


def _is_text(part: Data) -> bool:
    typed = str(part.get("type")).endswith("text") and isinstance(first(part, "text", "content"), str)
    return typed or part.keys() == {"text"}


def _is_part(part: Data) -> bool:
    return "role" not in part and (
        _is_text(part) or _is_call(part) or bool(_result(part)) or part.get("type") in _THOUGHTS
    )


def _is_call(part: Data) -> bool:
    named = "tool.name" in part or ("toolName" in part and "type" not in part)
    named = named or any(isinstance(part.get(name), dict) for name in _CALL_HOLDERS)
    return (named and "content" not in part) or bool(_CALL_TYPE.search(str(part.get("type"))))


def _call(part: Data) -> Data:
    part = nested(part) if any(name.startswith("tool_call.") for name in part) else part
    while isinstance(inner := first(part, *_CALL_HOLDERS), dict):
        part = {name: value for name, value in part.items() if name not in _CALL_HOLDERS} | inner
    name = word(part, "name", "toolName", "tool_name", "function_name", "tool.name")
    arguments = first(part, *_ARGUMENTS)
    return {
        "id": word(part, *_CALL_IDS),
        "name": name or word(part, "type").removesuffix("_call"),
        "arguments": "{}" if arguments in EMPTY else as_text(arguments),
    }


def _result(part: Data) -> Data | None:
    inner = first(part, *_RESULT_HOLDERS)
    if not (isinstance(inner, dict) or _RESULT_TYPE.search(str(part.get("type")))):
        return None
    part = inner if isinstance(inner, dict) else part
    content = result_text(first(part, "content", "output", "response", "result"))
    return {"role": "tool", "content": content, "tool_call_id": word(part, *_CALL_IDS)}
