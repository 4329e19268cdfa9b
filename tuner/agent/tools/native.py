"""The tools that need no user's code: those of skills, writing a note, handing off, and those that a case brings."""

from collections.abc import Iterator
from typing import Any

from tuner.agent.skills import skills_of
from tuner.agent.tools.base import Arguments, BoundTool, failure, strings
from tuner.agent.tools.skills import SkillTools
from tuner.agent.try_state import OfferedTool, TryState
from tuner.core.case import as_text
from tuner.core.config.agents import Agent
from tuner.core.messages import ToolSpec
from tuner.core.protocols import Context
from tuner.core.system import System

REMEMBER = "remember"
MAX_NOTE = 1000

_PYTHON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "list": "array", "str": "string"}
_PYTHON_TYPES |= {"int": "integer", "bool": "boolean"}


def native_tools(system: System, agent: Agent, context: Context) -> Iterator[BoundTool]:
    yield from SkillTools(system, skills_of(system, agent), context)
    if agent.memory and agent.memory.remember:
        description = "Keep a short, general note that would help with other tasks of this kind."
        yield BoundTool(ToolSpec(name=REMEMBER, description=description, parameters=strings({"text": ""})), _remember)
    for name in agent.handoffs:
        yield _handoff(name, system.config.agents[name])


def offered_tool(tool: OfferedTool) -> BoundTool:
    spec = ToolSpec(name=tool.name, description=tool.description, parameters=_as_json_schema(tool.parameters))
    return BoundTool(spec, None if tool.result is None else lambda arguments, try_state: as_text(tool.result))


def _remember(arguments: Arguments, try_state: TryState) -> str:
    text = " ".join(arguments["text"].encode(errors="replace").decode().split())
    if not 0 < len(text) <= MAX_NOTE:
        return failure(f"a note has 1 to {MAX_NOTE:,} characters.")
    try_state.notes += [] if text in try_state.notes else [text]
    return "Noted."


def _handoff(name: str, other: Agent) -> BoundTool:
    spec = ToolSpec(
        name=f"transfer_to_{name}", description=f"Pass the conversation to {name}. {other.description}".strip()
    )
    return BoundTool(spec, lambda arguments, try_state: f"{name} has taken over.", hands_to=name)


def _as_json_schema(schema: Any) -> Any:
    """Turn Python's type names, which data sets use and endpoints refuse, into those of JSON Schema."""
    if not isinstance(schema, dict):
        return schema
    fixed = dict(schema)
    if fixed.get("type") == "any":
        del fixed["type"]
    elif isinstance(fixed.get("type"), str):
        fixed["type"] = _PYTHON_TYPES.get(fixed["type"], fixed["type"])
    if isinstance(fixed.get("properties"), dict):
        fixed["properties"] = {name: _as_json_schema(part) for name, part in fixed["properties"].items()}
    if "items" in fixed:
        fixed["items"] = _as_json_schema(fixed["items"])
    return fixed
