"""Gemini's `generateContent`, as a server reads and writes it. It takes keys in camelCase and in snake_case."""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic.alias_generators import to_camel

from tuner.core.errors import FILTERED, FilteredError
from tuner.core.messages import Reply, Usage
from tuner.models.relay import chat
from tuner.models.wire.chat import Body, make_reply, read_call

PROBE: Body = {"contents": [{"role": "user", "parts": [{"text": "Say OK."}]}]}
SAMPLING = {"temperature": "temperature", "top_p": "topP", "max_tokens": "maxOutputTokens", "stop": "stopSequences"}

_SAME = {
    "n": "candidateCount",
    "seed": "seed",
    "presence_penalty": "presencePenalty",
    "frequency_penalty": "frequencyPenalty",
    "logprobs": "responseLogprobs",
    "top_logprobs": "logprobs",
}
_MODE = {"AUTO": "auto", "VALIDATED": "auto", "ANY": "required", "NONE": "none"}
_SLIPS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")
"""These end a reply through the model's own fault."""


def camel(given: Body | None) -> Body:
    return {to_camel(key) if "_" in key else key: value for key, value in (given or {}).items() if value is not None}


def as_chat(body: Body, past: Mapping[str, list[Body]]) -> Body:
    body = camel(body.get("generateContentRequest") or body)
    config = camel(body.get("generationConfig"))
    system = "\n\n".join(part.get("text", "") for part in _parts(body.get("systemInstruction")))
    messages: list[Body] = [{"role": "system", "content": system}] if system else []
    messages += [{"role": "user", "content": [{"type": "cachedContent"}]}] if body.get("cachedContent") else []
    for said in _listed(body["contents"]):
        messages += _messages(said, messages)
    calling = camel(camel(body.get("toolConfig")).get("functionCallingConfig"))
    tools, allowed = list(_tools(body.get("tools"))), calling.get("allowedFunctionNames")
    thinking = camel(config.get("thinkingConfig"))
    return {name: config.get(own) for name, own in (SAMPLING | _SAME).items()} | {
        "messages": messages,
        "tools": [tool for tool in tools if not allowed or tool.get("function", {}).get("name") in allowed],
        "tool_choice": _MODE.get(calling.get("mode", "").upper()),
        "response_format": _format(config),
        "reasoning_effort": thinking.get("thinkingLevel", "").lower()
        or chat.effort_for(thinking.get("thinkingBudget")),
    }


def shows_thinking(asked: Body) -> bool:
    config = camel(camel(asked).get("generationConfig"))
    return bool(camel(config.get("thinkingConfig")).get("includeThoughts"))


def read_reply(answer: Body) -> Reply:
    if not answer.get("candidates"):
        raise FilteredError(f"{FILTERED} Gemini's reason is {answer['promptFeedback']['blockReason']}.")
    first, used = answer["candidates"][0], answer.get("usageMetadata") or {}
    parts = _parts(first.get("content"))
    text, thinking = ("".join(p.get("text", "") for p in parts if p.get("thought", False) is t) for t in (False, True))
    calls = [read_call(call["id"], call["function"]) for call in _calls(parts)]
    thought = used.get("thoughtsTokenCount", 0)
    usage = {
        "prompt_tokens": used.get("promptTokenCount", 0) + used.get("toolUsePromptTokenCount", 0),
        "completion_tokens": used.get("candidatesTokenCount", 0) + thought,
        "cached_tokens": used.get("cachedContentTokenCount"),
        "reasoning_tokens": thought,
    }
    finish = None if first.get("finishReason") in _SLIPS else first.get("finishReason")
    return make_reply({"usage": usage, "model": answer.get("modelVersion")}, text, thinking, calls, finish)


def write_reply(name: str, model: str, replies: Sequence[Reply], asked: Body) -> Body:
    used = sum((reply.usage for reply in replies), Usage())
    usage = {
        "promptTokenCount": used.input_tokens,
        "cachedContentTokenCount": used.cached_tokens,
        "candidatesTokenCount": used.output_tokens - used.reasoning_tokens,
        "thoughtsTokenCount": used.reasoning_tokens,
        "totalTokenCount": used.tokens,
    }
    candidates = [_candidate(index, reply, shows_thinking(asked)) for index, reply in enumerate(replies)]
    return {"candidates": candidates, "usageMetadata": usage, "modelVersion": model, "responseId": name}


def events(whole: Body, asked: Body) -> Iterator[Body]:
    frame = {key: whole[key] for key in ("modelVersion", "responseId")}
    for candidate in whole["candidates"]:
        parts = candidate["content"]["parts"]
        for part in (part for part in parts if "text" in part):
            yield frame | {"candidates": [{"index": candidate["index"], "content": {"role": "model", "parts": [part]}}]}
        rest = [part for part in parts if "text" not in part] or [{"text": ""}]
        yield whole | {"candidates": [candidate | {"content": {"role": "model", "parts": rest}}]}


def text_of(event: Body) -> str:
    parts = (part for candidate in event.get("candidates", []) for part in _parts(candidate.get("content")))
    return "".join(part.get("text", "") for part in parts if not part.get("thought"))


def ends(event: Body) -> bool:
    return any(candidate.get("finishReason") for candidate in event.get("candidates", []))


def assemble(events: Sequence[Body]) -> Body:
    whole = {key: value for event in events for key, value in event.items()}
    if not (pieces := [piece for event in events for piece in event.get("candidates", []) if not piece.get("index")]):
        return whole
    (*_, reason) = (piece["finishReason"] for piece in pieces if piece.get("finishReason"))
    parts = [part for piece in pieces for part in _parts(piece.get("content"))]
    return whole | {"candidates": [{"content": {"parts": parts}, "finishReason": reason}]}


def _candidate(index: int, reply: Reply, with_thinking: bool) -> Body:
    parts: list[Body] = [{"text": reply.thinking, "thought": True}] if reply.thinking and with_thinking else []
    parts += [{"text": reply.text}] if reply.text or not reply.tool_calls else []
    for call in reply.tool_calls:
        parts.append({"functionCall": {"id": call.id, "name": call.name, "args": chat.as_object(call.arguments)}})
    reason = {"length": "MAX_TOKENS", "filtered": "SAFETY"}.get(reply.finish, "STOP")
    return {"index": index, "content": {"role": "model", "parts": parts}, "finishReason": reason}


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given] if given else []


def _parts(said: Any) -> list[Body]:
    return [{"text": said}] if isinstance(said, str) else list(map(camel, _listed((said or {}).get("parts"))))


def _calls(parts: list[Body]) -> list[Body]:
    calls = enumerate(part["functionCall"] for part in parts if "functionCall" in part)
    return [chat.tool_call(call.get("id") or f"call_{n}", call["name"], call.get("args") or {}) for n, call in calls]


def _messages(said: Body, earlier: list[Body]) -> list[Body]:
    """Read one turn. A result without an id answers the first open call of its name."""
    parts, messages, open_calls = _parts(said), [], []
    for message in earlier:
        open_calls += message.get("tool_calls", [])
        open_calls = [call for call in open_calls if call["id"] != message.get("tool_call_id")]
    for result in (part["functionResponse"] for part in parts if "functionResponse" in part):
        fitting = [call for call in open_calls if call["id"] == result.get("id")]
        fitting += [call for call in open_calls if call["function"]["name"] == result["name"]]
        id = open_calls.pop(open_calls.index(fitting[0]))["id"] if fitting else result.get("id") or result["name"]
        text = json.dumps(result.get("response"), ensure_ascii=False)
        messages.append({"role": "tool", "tool_call_id": id, "content": text})
        parts += _parts(result)
    shown = [_part(p) for p in parts if not (p.get("thought") or p.keys() & {"functionCall", "functionResponse"})]
    if (calls := _calls(parts)) or shown:
        role = "assistant" if said.get("role") == "model" else "user"
        messages.append({"role": role, "content": chat.content(shown), "tool_calls": calls})
    return messages


def _part(part: Body) -> Body:
    if "text" in part or part.keys() <= {"thoughtSignature"}:
        return {"type": "text", "text": part.get("text", "")}
    if inline := camel(part.get("inlineData")):
        data = inline["data"].replace("-", "+").replace("_", "/")  # Google's SDK writes base64 for URLs.
        if inline["mimeType"].startswith("text/"):
            return {"type": "text", "text": base64.b64decode(data).decode(errors="replace")}
        return chat.media(inline["mimeType"], data, inline.get("displayName"))
    file = camel(part.get("fileData"))
    if file.get("mimeType", "").startswith("image/") and "googleapis.com" not in file["fileUri"]:
        return {"type": "image_url", "image_url": {"url": file["fileUri"]}}
    return {"type": next(iter(part))}


def _tools(given: Any) -> Iterator[Body]:
    for tool in map(camel, _listed(given)):
        for declared in map(camel, tool.pop("functionDeclarations", [])):
            parameters = declared.get("parametersJsonSchema") or _json_schema(declared.get("parameters"))
            yield chat.function(declared["name"], declared.get("description"), parameters or None)
        yield from ({"type": hosted} for hosted in tool)


def _format(config: Body) -> Body | None:
    if schema := config.get("responseJsonSchema") or _json_schema(config.get("responseSchema")):
        return chat.schema_format(schema)
    return {"type": "json_object"} if config.get("responseMimeType") == "application/json" else None


def _json_schema(given: Body | None) -> Body:
    """Turn Gemini's own dialect of schema, with its capitals and `nullable`, into JSON Schema."""
    schema = camel(given)
    schema.pop("propertyOrdering", None)
    nullable = schema.pop("nullable", False)
    for key, value in schema.items():
        if key == "type":
            schema[key] = [value.lower(), "null"] if nullable else value.lower()
        elif key == "properties":
            schema[key] = {name: _json_schema(inner) for name, inner in value.items()}
        elif key in ("items", "anyOf"):
            schema[key] = list(map(_json_schema, value)) if isinstance(value, list) else _json_schema(value)
    return schema
