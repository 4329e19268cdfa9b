"""Writes cases as JSONL, CSV or chat fine-tuning rows. The first two import again as exactly the same cases."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from tuner.core.case import Case, as_text
from tuner.core.messages import Message
from tuner.core.text import count
from tuner.dataset.lines import encode
from tuner.dataset.readers.json_text import parse_cell

_TEXT = ("id", "rev", "status", "class", "split", "input", "expected", "complexity", "group")
_JSON = ("tags", "rubric", "checks", "vars", "setup", "logged", "source")
_ENCODED = "as_json"
"""The CSV column that names a row's cells that hold JSON where text is usual."""
_FORMULA = ("=", "+", "-", "@", "\t", "'", "＝", "＋", "－", "＠")


def record(case: Case) -> dict[str, Any]:
    always = {"id": case.id, "rev": case.rev, "input": "", "expected": None, "class": "", "split": case.split}
    return always | case.compact()


def as_jsonl(cases: Iterable[Case]) -> Iterator[bytes]:
    return (encode(record(case)) + b"\n" for case in cases)


def as_csv(cases: Iterable[Case]) -> Iterator[bytes]:
    yield csv_line([*_TEXT, *_JSON, _ENCODED])
    for case in cases:
        data = record(case) | {"rev": str(case.rev), "status": case.status}
        encoded = [name for name in _TEXT if data.get(name) is not None and not _is_plain(name, data[name])]
        cells = [
            ""
            if data.get(name) is None
            else json.dumps(data[name], ensure_ascii=False)
            if name in (*encoded, *_JSON)
            else data[name]
            for name in (*_TEXT, *_JSON)
        ]
        yield csv_line([*map(as_text_cell, cells), " ".join(encoded)])


def as_chat(cases: Iterable[Case]) -> Iterator[bytes]:
    """Yield OpenAI's fine-tuning rows, for the cases that have an input and its answer."""
    for case in cases:
        if _is_lesson(case):
            turns = [*map(_wire, case.messages), {"role": "assistant", "content": as_text(case.expected)}]
            row: dict[str, Any] = {"messages": turns}
            if isinstance(tools := case.setup.get("tools"), list):
                row["tools"] = [{"type": "function", "function": tool} for tool in tools]
            yield encode(row) + b"\n"


FORMATS = {"jsonl": as_jsonl, "csv": as_csv, "chat": as_chat}


def chat_warnings(cases: Iterable[Case]) -> Iterator[str]:
    kinds = Counter(case.split if _is_lesson(case) else "" for case in cases)
    if kinds[""]:
        yield f"Skipped {count(kinds[''], 'case')} without a single input and an expected answer."
    if held_out := kinds["dev"] + kinds["test"]:
        yield f"This holds {count(held_out, 'held-out case')}: a model trained on it cannot be tested on them."


def _is_lesson(case: Case) -> bool:
    """Return whether a case has an input and the reply to it. With later turns, the answer is to another message."""
    return case.expected is not None and bool(case.messages) and not case.setup.get("turns")


def is_native(row: dict[str, Any]) -> bool:
    source = row.get("source")
    known = row.keys() <= {*_TEXT, *_JSON, _ENCODED}
    return (
        known and "id" in row and ({"rev", "split"} <= row.keys() or (isinstance(source, dict) and "digest" in source))
    )


def from_cells(row: dict[str, str]) -> dict[str, Any]:
    encoded = (*row.get(_ENCODED, "").split(), *_JSON)
    cells = {name: cell for name, cell in row.items() if cell and name != _ENCODED}
    cells = {
        name: cell[1:] if cell[0] == "'" and cell[1:].lstrip().startswith(_FORMULA) else cell
        for name, cell in cells.items()
    }
    return {name: parse_cell(cell) if name in encoded else cell for name, cell in cells.items()}


def _is_plain(name: str, value: Any) -> bool:
    """Return whether a cell would give this value back."""
    if not isinstance(value, str):
        return False
    return (
        "\r" not in value and "\0" not in value and not value.startswith("\t") and (bool(value) or name != "expected")
    )


def as_text_cell(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA) else cell


def csv_line(cells: list[str]) -> bytes:
    text = io.StringIO()
    # Where the separator is a semicolon, a spreadsheet would cut an unquoted cell there and might find a formula.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerow(cells)
    return text.getvalue().encode()


def _wire(message: Message) -> dict[str, Any]:
    turn: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_calls:
        turn["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.tool_calls
        ]
    return turn | ({"tool_call_id": message.tool_call_id} if message.tool_call_id else {})
