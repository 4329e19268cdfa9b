"""Tool names as endpoints accept them. `math.hypot` goes out as `math_hypot`, and its calls come back as they were."""

import re
from collections.abc import Mapping

from tuner.core.hashing import digest
from tuner.core.messages import Message, Reply, Request, ToolCall
from tuner.core.protocols import Model

_REFUSED = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST = 64


def complete_with_safe_names(model: Model, request: Request) -> Reply:
    called = (call.name for message in request.messages for call in message.tool_calls)
    safe = safe_names([*(tool.name for tool in request.tools), *called])
    if not safe:
        return model.complete(request)
    tools = [tool.model_copy(update={"name": safe.get(tool.name, tool.name)}) for tool in request.tools]
    messages: list[Message] = [
        m.model_copy(update={"tool_calls": _renamed(m.tool_calls, safe)}) for m in request.messages
    ]
    reply = model.complete(request.model_copy(update={"tools": tools, "messages": messages}))
    return reply.model_copy(update={"tool_calls": _renamed(reply.tool_calls, {v: k for k, v in safe.items()})})


def safe_names(names: list[str]) -> dict[str, str]:
    """A stand-in for each name that needs one."""
    safe: dict[str, str] = {}
    for name in dict.fromkeys(names):
        plain = _REFUSED.sub("_", name)[:_LONGEST] or "_"
        if plain != name:
            taken = plain in names or plain in safe.values()
            safe[name] = f"{plain[: _LONGEST - 7]}_{digest(name)[:6]}" if taken else plain
    return safe


def _renamed(calls: list[ToolCall], names: Mapping[str, str]) -> list[ToolCall]:
    return [call.model_copy(update={"name": names.get(call.name, call.name)}) for call in calls]
