"""Reads the JSON of an export in bounded memory, whether it is a record a line or one large document."""

import json
import re
from collections.abc import Generator, Iterator
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

from tuner.core.errors import InputError
from tuner.dataset.readers import Table, limits
from tuner.dataset.readers.text import Text

WRAPPERS = str.split(
    "resourceSpans resource_spans batches scopeSpans scope_spans instrumentationLibrarySpans spans resourceLogs "
    "resource_logs scopeLogs scope_logs logRecords log_records data result trace traces observations scores batch "
    "runs post patch loglines"
)
"""The fields under which exports nest their records. Each record names its own trace."""

_BETWEEN = re.compile(r"(?:[\s,\ufeff]+|//[^\n]*|```[\w-]*)*")
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
_AGAIN = "Export it again."
Events = Iterator[tuple[str, Any]]


def documents(table: Table) -> Iterator[Any]:
    """Yield the values in a JSON file. Those nested in a large one under `WRAPPERS` come one by one."""
    text = Text(table)
    with text.open() as file:
        line = next((line for line in iter(lambda: file.readline(limits.LINE), "") if line.strip()), "")
        by_line = line.endswith("\n") and line.rstrip(", \t\n").endswith(("}", "]")) and _is_json(line)
    with text.open() as file:
        if by_line:
            for number, line in enumerate(file, 1):
                if line.endswith("\n") or _is_json(line):
                    yield from _values(table, line, number)
                else:
                    table.note(f"The last line of {table.path.name} is unfinished, and was left out.")
        elif text.size <= limits.LINE:
            yield from _values(table, file.read(), 1)
        else:
            yield from _streamed(table, SimpleNamespace(read=lambda size: file.read(size).encode()))


def _is_json(line: str) -> bool:
    try:
        _DECODER.raw_decode(line.lstrip())
    except (ValueError, RecursionError):
        return not line.strip()
    return True


def _values(table: Table, text: str, line: int) -> Iterator[Any]:
    place = 0
    while (found := _BETWEEN.match(text, place)) and found.end() < len(text):
        try:
            value, place = _DECODER.raw_decode(text, found.end())
        except (ValueError, RecursionError) as error:
            line += min(getattr(error, "lineno", 1), text.count("\n") or 1) - 1
            cause = getattr(error, "msg", "too deeply nested").removesuffix(" at")
            raise InputError(f"{table.path}, line {line}: not valid JSON ({cause}).", _AGAIN) from None
        yield from value if isinstance(value, list) else [value]


def _streamed(table: Table, file: Any) -> Iterator[Any]:
    import ijson  # type: ignore[import-untyped]

    events: Events = ijson.basic_parse(file, multiple_values=True)
    try:
        for event, value in events:
            yield from _unwrapped(event, value, events)
    except (ijson.JSONError, UnicodeError, RecursionError) as error:
        raise table.error(None, f"not valid JSON ({str(error).splitlines()[0].rstrip('.')}).", _AGAIN) from None


def _unwrapped(event: str, value: Any, events: Events) -> Generator[Any, None, None]:
    """Yield the items of an array, or what an object wraps and then the rest of it."""
    if event == "start_array":
        for event, value in events:
            if event == "end_array":
                return
            yield from _unwrapped(event, value, events)
    elif event == "start_map":
        rest: dict[str, Any] = {}
        for event, name in events:
            if event == "end_map":
                break
            event, value = next(events)
            if name in WRAPPERS and name not in ("scores", "result") and event.startswith("start_"):
                rest[name] = []
                yield from _unwrapped(event, value, events)
            else:
                rest[name] = _built(event, value, events)
        yield rest


def _built(event: str, value: Any, events: Events) -> Any:
    if event == "start_map":
        built = {}
        for event, name in events:
            if event == "end_map":
                break
            built[name] = _built(*next(events), events)
        return built
    if event == "start_array":
        items = []
        for event, value in events:
            if event == "end_array":
                break
            items.append(_built(event, value, events))
        return items
    return float(value) if type(value) is Decimal else value
