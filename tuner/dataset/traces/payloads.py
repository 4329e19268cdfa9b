"""Finds the request in an application's own arguments, and the reply in what it returned."""

import re
from typing import Any

from tuner.core.case import as_text
from tuner.dataset.chat import Turns
from tuner.dataset.traces.messages import from_text, read_messages, text_of
from tuner.dataset.traces.record import EMPTY, UNSET, Data, first, mapping, parsed

_REQUESTS = str.split(
    "question query user_input userInput user_message userMessage user_query user_prompt user_msg input input_text "
    "message prompt task request text query_str msg content inputs"
)
_REPLIES = str.split(
    "final_answer final_output final_response answer output response reply result completion generation raw text "
    "content message outputs"
)
_HISTORIES = ("chat_history", "history", "message_history", "conversation", "conversation_history")
_NO_VARIABLE = re.compile(r"(?:^|_)(?:id|model|system|instructions|stream|temperature|tokens|self|top_p)$|Id$")


def request_in(value: Any, *, prompts: str = "", any_form: bool = False) -> tuple[Turns, Data]:
    """Return the messages in a step's input, and its other plain arguments.

    An argument with an unusual name counts if it went into the model's `prompts`, or if those are unknown.
    With `any_form`, arguments of which none is clearly the request are the request together.
    """
    data = _arguments(parsed(value))
    if data in UNSET:
        return [], {}
    if isinstance(data, str):
        return from_text(data, "user"), {}
    turns = read_messages(data, "user")
    if any(turn["role"] == "user" for turn in turns):
        return turns, {}
    if isinstance(data, dict):
        history = read_messages(first(data, *_HISTORIES), "user")
        given = {name: item for name, item in data.items() if item not in EMPTY and not _NO_VARIABLE.search(name)}
        given = {name: item for name, item in given.items() if name not in _HISTORIES}
        lone = [name for name, item in given.items() if len(given) == 1 and (not prompts or as_text(item) in prompts)]
        for name in [name for name in _REQUESTS if name in given] or lone:
            turns, inner = request_in(given[name]) if not isinstance(given[name], str) else _text(given[name])
            if turns:
                rest = {key: item for key, item in given.items() if key != name and type(item) in (str, int, float)}
                rest = {key: item for key, item in rest.items() if not prompts or str(item) in prompts}
                system = from_text(as_text(first(data, "system", "system_prompt") or ""), "system")
                return system + history + turns, inner | rest
    return (from_text(as_text(data), "user") if any_form else []), {}


def reply_in(value: Any, model_said: str = "") -> str:
    """Return the reply in a step's output. `model_said` helps to pick it out of fields with unknown names."""
    data = parsed(value)
    if model_said and data == parsed(model_said):
        return model_said
    if data in UNSET:
        return ""
    if not isinstance(data, dict | list):
        return as_text(data)
    if isinstance(named := first(data, *_REPLIES[:8]), str) and "role" not in data:
        return named
    if turns := read_messages(data, "assistant"):
        return text_of(turns[-1]) if turns[-1]["role"] == "assistant" else ""
    if (named := first(data, *_REPLIES)) is not None:
        return reply_in(named, model_said)
    if model_said and as_text(model_said).strip() in map(as_text, mapping(data).values()):
        return model_said
    values = list(data.values()) if isinstance(data, dict) else data
    if all(isinstance(piece, str) for piece in values) and "".join(values) == model_said:  # A stream's pieces.
        return model_said
    return reply_in(values[0], model_said) if len(values) == 1 and isinstance(data, list) else as_text(data)


def _text(text: str) -> tuple[Turns, Data]:
    return read_messages(text, "user") or from_text(text, "user"), {}


def _arguments(data: Any) -> Any:
    """Take a function's `args` and `kwargs` apart. Of several positional arguments, none is known to be the request."""
    if isinstance(data, dict) and data and data.keys() <= {"args", "kwargs", "inputs", "tags", "metadata"}:
        positional = parsed(first(data, "args", "inputs")) or []
        named = mapping(data.get("kwargs"))
        if first(named, *_REQUESTS, "messages") or not positional:
            return named or data
        data = positional
    if isinstance(data, list) and len(texts := [item for item in data if isinstance(item, str)]) == 1:
        return texts[0]
    return data[0] if isinstance(data, list) and len(data) == 1 and isinstance(data[0], dict) else data
