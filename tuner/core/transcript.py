"""Writes out what happened in a try as plain text, for the analyst, `tuner show` and `tuner run`."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tuner.core.keys import Mask, named_like_keys
from tuner.core.messages import Message, ToolSpec
from tuner.core.text import count
from tuner.core.tries import Trajectory

_SHORTEST_OMITTED = 20
"""A shorter text may stand in a message by chance, and its name would save nothing."""


def transcript(trajectory: Trajectory, *, limit: int | None = None, omit: Mapping[str, str] | None = None) -> str:
    """Return the whole try: prompts, tools, messages, replies, changed files and stderr.

    An application's model calls come one by one, each with only the messages that no earlier call had.
    `limit` cuts each message, file or log to that many characters, from its start and its end.
    `omit` maps names to texts that the reader already has. Each is replaced by `[its name]`.
    """
    writer, state = _Writer(limit, omit or {}), trajectory.state
    calls: Any = state.get("calls")
    sections = writer.application(trajectory, calls) if calls else [writer.conversation(trajectory)]
    return "\n\n".join("\n".join(lines) for lines in [*map(list, sections), list(writer.left(state))] if lines)


class _Writer:
    def __init__(self, limit: int | None, omit: Mapping[str, str]) -> None:
        self._limit = limit
        texts = {text.strip(): name for name, text in omit.items() if len(text.strip()) >= _SHORTEST_OMITTED}
        self._omit = sorted(texts.items(), key=lambda entry: -len(entry[0]))
        self._tools: list[ToolSpec] = []
        self._conversations: list[list[Message]] = []

    def conversation(self, trajectory: Trajectory) -> Iterator[str]:
        yield from self._offered(trajectory.tools)
        for place, message in enumerate(trajectory.messages, -trajectory.start):
            yield from self._field("thinking", trajectory.thinking.get(place))
            yield from self._message(message)

    def application(self, trajectory: Trajectory, calls: Sequence[Mapping[str, Any]]) -> Iterator[Iterable[str]]:
        said = (message for message in trajectory.turns if message.role == "user")
        yield [line for message in said for line in self._message(message, "input")]
        for number, call in enumerate(calls, 1):
            if call.get("unordered") and not (number > 1 and calls[number - 2].get("unordered")):
                yield ["(Some of the next calls ran at the same time. They may be listed in another order.)"]
            yield self._call(number, call)
        outputs = (m for m in trajectory.turns if m.role == "assistant" and not m.tool_calls)
        yield [line for message in outputs for line in self._message(message, "output")]

    def left(self, state: Mapping[str, Any]) -> Iterator[str]:
        for text in state.get("sent") or []:
            yield from self._field("sent to its model", text)
        for title, key in (("recalled", "recalled"), ("noted", "memory")):
            yield from self._field(title, "\n".join(map(str, state.get(key) or [])))
        mask = Mask(named_like_keys(os.environ.items()))  # An application may write its settings to a file.
        files = {} if "diff" in state else state  # A diff says the same in fewer words.
        for path, text in (files.get("files") or {}).items():
            yield from self._field(f"file {path}", mask(text) or "(empty)")
        for path in files.get("removed") or []:
            yield f"file {path}: (removed)"
        yield from self._field("diff", mask(state.get("diff", "")))
        yield from self._field("stderr", state.get("stderr"))

    def _call(self, number: int, call: Mapping[str, Any]) -> Iterator[str]:
        yield f"call {number}, to {call.get('name') or call['model']}{f' ({p})' if (p := call.get('path')) else ''}"
        messages = [Message.model_validate(message) for message in call["messages"]]
        yield from self._offered([ToolSpec.model_validate(tool) for tool in call.get("tools", [])])
        if shape := call.get("response_format"):
            yield from self._field("format", json.dumps(shape, ensure_ascii=False))
        yield from self._new_messages(messages)
        yield from self._field("thinking", call.get("thinking"))
        yield from self._field("error", call.get("error"))
        if "reply" in call:
            messages.append(Message.model_validate(call["reply"]))
            yield from self._message(messages[-1], "reply")
        if call.get("finish") in ("length", "filtered"):
            yield "(cut off at the token limit)" if call["finish"] == "length" else "(ended by the provider's filter)"
        self._conversations.append(messages)

    def _new_messages(self, messages: Sequence[Message]) -> Iterator[str]:
        """Write the messages, with a reference in place of each run of them that an earlier call had."""
        known = [{_identity(message) for message in earlier} for earlier in self._conversations]
        identities, place = [_identity(message) for message in messages], 0
        while place < len(messages):
            rest = identities[place:]
            runs = [next((n for n, one in enumerate(rest) if one not in had), len(rest)) for had in known]
            length, call = max(zip(runs, range(1, len(runs) + 1), strict=True), default=(0, 0))
            if length > 1 or (length and (messages[place].tool_calls or len(messages[place].text) > 80)):
                yield f"({count(length, 'message')} as in call {call})"
            else:
                yield from self._message(messages[place])
            place += length or 1

    def _offered(self, tools: Sequence[ToolSpec]) -> Iterator[str]:
        if old := [tool.name for tool in tools if tool in self._tools]:
            yield f"tools, as before: {', '.join(old)}"
        for tool in (tool for tool in tools if tool not in self._tools):
            self._tools.append(tool)
            described = f"{tool.description} {json.dumps(tool.parameters, ensure_ascii=False)}"
            yield from self._field(f"tool {tool.name}", described)

    def _message(self, message: Message, title: str = "") -> Iterator[str]:
        title = title or ("tool result" if message.role == "tool" else message.role)
        parts = [] if isinstance(message.content, str) else message.content
        others = [f"({part.get('type', 'a part')}, not shown)" for part in parts if "text" not in part]
        text = "\n".join([message.text, *others]).strip()
        yield from self._field(title, text or ("" if message.tool_calls else "(empty)"))
        for call in message.tool_calls:
            yield from self._field(f"calls {call.name}", call.arguments or "{}")

    def _field(self, title: str, value: object) -> Iterator[str]:
        if not (text := str(value or "")):
            return
        for known, name in self._omit:
            text = text.replace(known, f"[{name}]")
        if (limit := self._limit) is not None and len(text) > limit:
            head, tail = text[: limit - limit // 3], text[len(text) - limit // 3 :]
            text = f"{head} [… {len(text) - limit:,} characters left out …] {tail}"
        # With the indent, no line of a text can pass for a title.
        yield f"{title}: " + "\n  ".join(text.strip().splitlines())


def _identity(message: Message) -> tuple[object, ...]:
    """Reduce a message to what stays the same when an application sends it back."""
    media = [] if isinstance(message.content, str) else [part for part in message.content if "text" not in part]
    calls = tuple((call.id, call.name, "".join(call.arguments.split())) for call in message.tool_calls)
    return message.role, message.text.strip(), json.dumps(media), calls, message.tool_call_id
