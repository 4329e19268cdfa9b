"""Asking a model for a record.

The shape is always spelt out in the prompt, so the reply can be read whether or not the endpoint enforces it. How far
it does (JSON schema, JSON object, not at all) is the back end's business, and no part of the reply's key.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, get_origin

from pydantic import BaseModel, ValidationError

from tuner.core.messages import Message, Reply, Request
from tuner.core.protocols import Model

T = TypeVar("T", bound=BaseModel)

_OPENING = re.compile(r'\{\s*"')
_ESCAPE = re.compile(r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.I)
"""Its group is half of a character, which could be neither stored nor sent."""
_WHOLE_LIST = re.compile(r"(?:[^\[{`]*```\w*\s*)?(\[.*\])(?:\s*```[^\]}`]*)?", re.S)
_MOST_OBJECTS = 200
_DEEPEST = 6


class UnreadableError(ValueError):
    """Says, in words for the model, what is wrong with its reply."""


def ask(model: Model, request: Request, schema: type[T], validate: Callable[[T], str | None] | None = None) -> T:
    """Ask a model for JSON, and return it as an instance of the pydantic model `schema`.

    `validate` can return a sentence about what is wrong with a reply, or None. After an unusable reply, the model is
    told why and asked again. If a few attempts fail, this raises `OutsideError`.
    """

    def fault(reply: Reply) -> str | None:
        try:
            value = read(reply, schema)
        except UnreadableError as error:
            return str(error)
        return validate(value) if validate else None

    shape = schema.model_json_schema()
    request = request.model_copy(update={"messages": _instructed(request.messages, shape), "shape": shape})
    reply = model.complete(request)
    if why := fault(reply):
        again = [
            Message(role="assistant", content=reply.text[-4000:].strip() or "(nothing)"),
            Message(role="user", content=f"That reply cannot be used. {why} Reply again, with one JSON object only."),
        ]
        request = request.model_copy(update={"messages": [*request.messages, *again]})
        reply = model.complete(request, lambda drawn: not fault(drawn))
    return read(reply, schema)


def read(reply: Reply, schema: type[T]) -> T:
    """Find the one object in the reply that fits, whatever fences or words stand around it."""
    if reply.finish == "length":
        raise UnreadableError("It was cut off at the token limit, so be briefer.")
    names = {field.alias or name for name, field in schema.model_fields.items()}
    text = _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], reply.answer)
    values: list[T] = []
    why = "It holds no valid JSON object of the shape that was asked for."
    # An answer that cannot be read may be taking back the one before it, or that one may be a quotation.
    settled = False
    for found in _bare_list(text, schema) or _objects(text):
        if isinstance(found, str):
            settled &= not any(f'"{name}"' in found for name in names)
            continue
        if len(found) == 1 and names.isdisjoint(found) and isinstance(inner := next(iter(found.values())), dict):
            found = inner
        if known := {key: value for key, value in found.items() if key in names}:
            try:
                values.append(schema.model_validate(known))
                settled = True
            except RecursionError:
                settled = False
            except ValidationError as error:
                settled = False
                why = " ".join(f"`{'.'.join(map(str, e['loc']))}`: {e['msg']}." for e in error.errors()[:5])
    if not settled:
        raise UnreadableError(why)
    if any(value != values[0] for value in values):
        raise UnreadableError("It holds several different answers.")
    return values[0]


def _bare_list(text: str, schema: type[BaseModel]) -> list[dict[str, Any]]:
    """Read a bare list, which a model often gives when asked for an object whose only field is a list."""
    (name, field), *others = schema.model_fields.items()
    if others or get_origin(field.annotation) is not list or not (listed := _WHOLE_LIST.fullmatch(text.strip())):
        return []
    try:
        return [{field.alias or name: json.loads(listed[1], strict=False, object_pairs_hook=_without_repeats)}]
    except UnreadableError:
        raise
    except (ValueError, RecursionError):
        return []


def _objects(text: str) -> Iterator[dict[str, Any] | str]:
    """Yield the JSON objects in a text. A broken one comes as its text, and so does all that lies past a limit."""
    decoder, at = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats), 0
    for _ in range(_MOST_OBJECTS):
        if not (opening := _OPENING.search(text, at)):
            return
        try:
            found, at = decoder.raw_decode(text, opening.start())
        except json.JSONDecodeError as error:
            # Beyond the break lies the rest of the broken object, whose parts and quotations are not answers.
            at = _end_of_braces(text, opening.start(), error.pos)
            yield text[opening.start() : at]
        except UnreadableError:
            raise
        except (ValueError, RecursionError):  # A number of thousands of digits, or as many levels.
            break
        else:
            yield found
    yield text[at:]


def _end_of_braces(text: str, start: int, broken: int) -> int:
    depth = 0
    for brace in re.compile("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth <= 0 and brace.start() >= broken:
            return brace.end()
    return len(text)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    for key, value in pairs:
        if found[key] is not value and found[key] != value:
            raise UnreadableError(f"It gives `{key}` twice, with different values.")
    return found


def _instructed(messages: list[Message], shape: dict[str, Any]) -> list[Message]:
    sketch = _sketch(shape, shape.get("$defs", {}), 0)
    instruction = f"Reply with one JSON object of this shape, and nothing else:\n{sketch}"
    if messages and messages[0].role == "system":
        return [Message(role="system", content=f"{messages[0].text.rstrip()}\n\n{instruction}"), *messages[1:]]
    return [Message(role="system", content=instruction), *messages]


def _sketch(shape: dict[str, Any], definitions: dict[str, Any], depth: int) -> str:
    """Spell out a schema as a form to fill in. Shown the schema itself, a small model tends to repeat it."""
    if depth > _DEEPEST:
        return "…"
    if "$ref" in shape:
        return _sketch(definitions[shape["$ref"].rpartition("/")[2]], definitions, depth)
    if options := shape.get("anyOf") or shape.get("oneOf"):
        return " | ".join(_sketch(option, definitions, depth) for option in options)
    if "enum" in shape or "const" in shape:
        return " | ".join(map(json.dumps, shape.get("enum") or [shape["const"]]))
    if "properties" in shape:
        fields = (
            f'"{name}": {_sketch(field, definitions, depth + 1)}'
            + (f" ({field['description']})" if "description" in field else "")
            for name, field in shape["properties"].items()
        )
        return "{" + ", ".join(fields) + "}"
    if shape.get("type") == "array":
        return f"[{_sketch(shape.get('items', {}), definitions, depth + 1)}, …]"
    return str(shape.get("type", "any"))
