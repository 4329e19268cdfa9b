"""The user's Python functions and commands as tools."""

import asyncio
import inspect
import json
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import lru_cache
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from tuner.agent.tools.base import Arguments, BoundTool, described, failure, strings
from tuner.agent.try_state import TryState
from tuner.core.config.programs import Tool
from tuner.core.errors import InputError, OutsideError, TunerError
from tuner.core.messages import ToolSpec
from tuner.core.usercode import describe
from tuner.sandbox.trusted import bare_environment, filled, placeholders, running, streams, without_keys

_SUPPLIED: dict[str, Callable[[TryState], object]] = {
    "state": lambda try_state: try_state.state,
    "workspace": lambda try_state: try_state.folder,
}
"""Keyword-only parameters that tuner fills in, and the model never sees."""
_POLL = 0.05


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def function_tool(name: str, tool: Tool, function: Callable[..., Any]) -> BoundTool:
    """Make a tool of a function. Its signature is the schema, and its docstring the description."""
    try:
        shape, supplied = _signature(function)
        schema = tool.parameters or shape.model_json_schema(schema_generator=_Untitled)
    except (PydanticUserError, NameError, TypeError, ValueError) as error:
        cause = describe(error).splitlines()[0]
        hint = "Annotate its parameters with JSON types, such as str, int or list[str]."
        raise InputError(f"Cannot turn the signature of {tool.python} into a JSON Schema: {cause}.", hint) from None

    def run(arguments: Arguments, try_state: TryState) -> str:
        try:
            parsed = shape.model_validate(arguments)
        except ValidationError as error:
            return failure("; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()) + ".")
        values = {shape.model_fields[key].alias or key: getattr(parsed, key) for key in shape.model_fields}
        values |= {**(parsed.model_extra or {}), **{key: _SUPPLIED[key](try_state) for key in supplied}}
        return _call(name, lambda: function(**values), tool.timeout)

    description = (inspect.getdoc(function) or "") if tool.description is None else tool.description
    parameters = described(name, {k: v for k, v in schema.items() if k != "title"}, tool.arguments)
    return BoundTool(ToolSpec(name=name, description=description, parameters=parameters), run, bool(tool.side_effects))


@lru_cache(maxsize=256)
def _signature(function: Callable[..., Any]) -> tuple[type[BaseModel], list[str]]:
    hints = get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters.values()
    supplied = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY and p.name in _SUPPLIED]
    # Under aliases, because pydantic keeps names such as `schema` and `_id` for itself.
    fields: dict[str, Any] = {
        f"p{n}": (hints.get(p.name, Any), Field(... if p.default is p.empty else p.default, alias=p.name))
        for n, p in enumerate(parameters)
        if p.name not in supplied and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
    config = ConfigDict(extra="allow" if any(p.kind is p.VAR_KEYWORD for p in parameters) else "forbid")
    return create_model("Arguments", __config__=config, **fields), supplied


def _call(name: str, function: Callable[[], Any], timeout: float) -> str:
    future: Future[Any] = Future()

    def work() -> None:
        try:
            result = function()
            future.set_result(asyncio.run(result) if inspect.iscoroutine(result) else result)
        except BaseException as error:
            future.set_exception(error)

    # A daemon, since a thread cannot be ended: one that hangs must not keep tuner from exiting.
    threading.Thread(target=work, daemon=True, name=f"tool-{name}").start()
    if not wait([future], timeout).done:
        raise OutsideError(f"The tool '{name}' did not answer within {timeout:g} s.")
    if isinstance(error := future.exception(), TunerError):
        raise error
    if isinstance(error, ConnectionError | TimeoutError):
        raise OutsideError(f"The tool '{name}' raised {without_keys(describe(error))}.")
    if error:
        return failure(describe(error))
    if isinstance(result := future.result(), str):
        return result
    return (
        "Done."
        if result is None
        else json.dumps(to_jsonable_python(result, serialize_unknown=True), ensure_ascii=False)
    )


def command_tool(name: str, tool: Tool, argv: list[str], more: dict[str, str]) -> BoundTool:
    """Make a tool of a command. It runs in the try's folder, with arguments in `{placeholders}` and JSON on stdin."""
    env = bare_environment(tool.env) | more
    schema = tool.parameters or strings(dict.fromkeys([*placeholders(argv), *tool.arguments], ""))
    blanks = dict.fromkeys(schema.get("properties", {}), "")

    def run(arguments: Arguments, try_state: TryState) -> str:
        command = [argv[0], *filled(argv[1:], blanks | arguments)]
        for written, word in zip(argv, command, strict=True):
            if "--" not in argv and word.startswith("-") and not written.startswith("-") and not _is_number(word):
                return failure(f"{word!r} begins with '-', and would be taken for an option.")
        deadline = time.monotonic() + tool.timeout
        with streams(json.dumps(arguments)) as files, running(command, try_state.folder, env, files) as process:
            while process.poll() is None and not files.flooded:
                if time.monotonic() > deadline:
                    raise OutsideError(f"The tool '{name}' did not answer within {tool.timeout:g} s.")
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL)
            # The folder's name differs from try to try, and a result that held it could never be replayed.
            output, complaint = (t.replace(str(try_state.folder), ".") for t in (files.output(), files.complaint()))
            if process.returncode:
                return failure(f"exit status {process.returncode}. {complaint}\n{output}".strip())
            return output or "Done."

    spec = ToolSpec(name=name, description=tool.description or "", parameters=described(name, schema, tool.arguments))
    return BoundTool(spec, run, bool(tool.side_effects))


def _is_number(word: str) -> bool:
    return word[1:].replace(".", "", 1).isdecimal()
