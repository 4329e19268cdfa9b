"""OpenAI's Responses format, for a client, by way of Chat Completions."""

from collections.abc import Iterator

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
    if request.logprobs:
        del sent["logprobs"]
        sent["include"] = [*sent.get("include", []), "message.output_text.logprobs"]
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
    reply = chat.make_reply(answer, text, thinking, calls, reason, {} if plain else {chat.RESPONSES_ITEMS: output})
    logprobs = chat.read_logprobs(token for part in parts for token in part["logprobs"])
    return reply.model_copy(update={"refused": any(part.get("refusal") for part in parts), "logprobs": logprobs})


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
