"""The span record that every kind of export is read into, and helpers for loosely typed fields."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from tuner.core.case import LoggedFeedback
from tuner.dataset.readers.cells import unpacked

Data = dict[str, Any]
Kind = Literal["", "model", "tool", "search", "turn"]
"""`search` is a retrieval, an embedding or a guardrail. `turn` is a line of an agent's log. "" is any other step."""

EMPTY: tuple[Any, ...] = (None, "", [], {})
UNSET = (*EMPTY, "null", "None")
"""What a tracer writes for a step that had no input or output."""


@dataclass(slots=True)
class Span:
    """One step of a trace. Records with the same `id` are parts of one step, and are merged."""

    format: str
    trace: str = ""
    id: str = ""
    parent: str = ""
    kind: Kind = ""
    name: str = ""
    start: float = 0.0
    end: float = 0.0
    input: Any = None
    output: Any = None
    system: Any = None
    model: str = ""
    call: str = ""
    """The id of the tool call that it carries out."""
    session: str = ""
    error: str = ""
    events: list[tuple[float, bool, Any]] = field(default_factory=list)
    """Messages that were logged one at a time: when, whether the model wrote it in this step, and the message."""
    feedback: list[LoggedFeedback] = field(default_factory=list)

    def merge(self, other: "Span") -> None:
        for name in self.__slots__:
            mine, theirs = getattr(self, name), getattr(other, name)
            if name in ("events", "feedback"):
                mine += [item for item in theirs if item not in mine]
            elif theirs and name != "format":
                setattr(self, name, theirs)


def first(data: Any, *names: str) -> Any:
    """Return the first of these fields that holds something, or None."""
    if isinstance(data, Mapping):
        for name in names:
            if (value := data.get(name)) not in EMPTY:
                return value
    return None


def word(data: Any, *names: str) -> str:
    """Return the first of these fields as text, or ""."""
    value = parsed(first(data, *names))
    return "" if value is None else str(value)


def mapping(value: Any) -> Data:
    return value if isinstance(value := parsed(value), dict) else {}


def objects(value: Any) -> list[Data]:
    """Return the objects in a list, which may be spelt as JSON."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value := parsed(value), list) else []


def parsed(value: Any) -> Any:
    """Decode a value that was stored as JSON or as Python prints it, however many times. Prose stays as it is."""
    while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return unpacked(value) if value.startswith(("{'", "[{'", "[('")) else value
    return value


def seconds(value: Any) -> float:
    """Read a time in ISO form, or as a number in any unit from seconds to nanoseconds. 0 if it is neither."""
    if isinstance(value := parsed(value), list) and len(value) == 2:  # JavaScript's seconds and nanoseconds.
        return seconds(value[0]) + float(value[1]) / 1e9
    with suppress(ValueError, TypeError, OverflowError):
        number = float(value)
        return next((number / unit for unit in (1, 1e3, 1e6, 1e9) if 0 < number / unit < 1e11), 0.0)
    with suppress(ValueError, TypeError, OverflowError):
        moment = datetime.fromisoformat(value)
        return max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), 0.0)
    return 0.0


def nested(flat: Mapping[str, Any]) -> Any:
    """Rebuild the lists and objects that dotted names such as `0.message.role` stand for."""
    groups: dict[str, Data] = {}
    tree: Data = {}
    for name, value in flat.items():
        head, dot, rest = name.partition(".")
        if value is None:  # Parquet gives each item the fields of all.
            continue
        if dot:
            groups.setdefault(head, {})[rest] = value
        else:
            tree[name] = value
    tree = {head: nested(group) for head, group in groups.items()} | tree
    return [tree[name] for name in sorted(tree, key=int)] if tree and all(map(str.isdecimal, tree)) else tree
