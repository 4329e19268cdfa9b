"""A tool as an agent's turn sees it, whatever stands behind it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tuner.agent.workspace import Workspace
from tuner.core.errors import InputError, suggest
from tuner.core.messages import ToolSpec
from tuner.core.text import clip
from tuner.sandbox.trusted import without_keys

Arguments = dict[str, Any]
Run = Callable[[Arguments, Workspace], str]

MAX_RESULT = 20_000


@dataclass(frozen=True)
class BoundTool:
    spec: ToolSpec
    run: Run | None
    """None for a tool that is only on offer."""
    side_effects: bool = False
    hands_to: str = ""


def failure(cause: str) -> str:
    """A result that tells the model what went wrong, so that it can try again."""
    return f"Error: {without_keys(cause)}"


def shortened(result: str) -> str:
    text = result.encode(errors="replace").decode()
    return text if len(text) <= MAX_RESULT else f"{text[:MAX_RESULT]}\n[cut off after {MAX_RESULT:,} characters]"


def strings(descriptions: Mapping[str, str]) -> dict[str, Any]:
    """The schema of arguments that are all required text."""
    properties = {
        name: {"type": "string"} | ({"description": text} if text else {}) for name, text in descriptions.items()
    }
    return {"type": "object", "properties": properties} | ({"required": list(properties)} if properties else {})


def described(name: str, schema: dict[str, Any], arguments: Mapping[str, str]) -> dict[str, Any]:
    """The schema with the descriptions that the config gives its arguments."""
    properties = dict(schema.get("properties", {}))
    for argument, text in arguments.items():
        if argument not in properties:
            raise InputError(f"The tool '{name}' has no argument '{argument}'.", suggest(argument, properties))
        properties[argument] = {**properties[argument], "description": text}
    return {**schema, "properties": properties}


def schema_fault(schema: dict[str, Any]) -> str:
    from jsonschema import Draft202012Validator, SchemaError, validators

    try:
        validators.validator_for(schema, default=Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        return clip(error.message, 200)
    return ""


def argument_fault(schema: dict[str, Any], arguments: Arguments) -> str:
    from jsonschema import exceptions
    from referencing.exceptions import Unresolvable

    try:
        validator = _validator(json.dumps(schema))
        error = validator and exceptions.best_match(validator.iter_errors(arguments))
    except Unresolvable:
        return ""
    return f"{'.'.join(map(str, error.path)) or 'arguments'}: {clip(error.message, 200)}." if error else ""


@lru_cache(maxsize=256)
def _validator(text: str) -> Any:
    """None for a server's schema that is not valid: the server then judges the arguments."""
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    schema = json.loads(text)
    # With an empty registry, a `$ref` to a URL is not downloaded.
    return (
        None
        if schema_fault(schema)
        else validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    )
