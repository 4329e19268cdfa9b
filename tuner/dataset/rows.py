"""Turns what people pass in Python into cases: `Case`s, dicts, pairs, records and data frames."""

import dataclasses
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from os import PathLike
from pathlib import Path
from typing import Any

from tuner.core.case import Case
from tuner.core.errors import InputError
from tuner.core.text import clip
from tuner.dataset.convert import SPLIT_NAMES
from tuner.dataset.lines import Draft
from tuner.dataset.options import Options
from tuner.dataset.readers import Table, limits
from tuner.dataset.reading import Reading
from tuner.dataset.variables import SystemInputs

Row = Case | dict[str, Any]

_SHAPES = 'Give a list of dicts such as {"input": "…", "expected": "…"}, a list of `Case`s, or a DataFrame.'
_FLAGS = re.compile(r"--(\w+) ([^\s,]*[^\s,.])((?: --\1 [^\s,]*[^\s,.])*)")


def rows_of(given: Any) -> list[Row]:
    """List the cases as `Case`s and dicts, with their values as they were given."""
    if isinstance(given, Mapping) and given and all(name in SPLIT_NAMES for name in given):
        return [_in_split(row, SPLIT_NAMES[name]) for name, part in given.items() for row in rows_of(part)]
    if isinstance(given, Case | Mapping):
        return _transposed(given) if _is_by_column(given) else [_row(given)]
    if hasattr(given, "iloc") and hasattr(given, "columns"):  # pandas.
        given = given.to_dict("records")
    elif to_rows := getattr(given, "to_dicts", None) or getattr(given, "to_pylist", None):  # polars and pyarrow.
        given = to_rows()
    if isinstance(given, str | bytes | PathLike) or not isinstance(given, Iterable):
        raise InputError(f"The cases are a {type(given).__name__}: {clip(repr(given), 60)}.", _SHAPES)
    return [_row(item) for item in given]


def draft_rows(
    rows: Sequence[Row], options: Options, system: SystemInputs, *, ask: bool
) -> tuple[list[tuple[Row, Draft]], Reading | None]:
    """Make a draft of each row, reading the dicts as the rows of a file are. The `Reading` tells how that went."""
    made = [(number, Draft.of(row)) for number, row in enumerate(rows, 1) if isinstance(row, Case)]
    dicts = [(number, row) for number, row in enumerate(rows, 1) if isinstance(row, dict)]
    reading = None
    if dicts:
        table = Table(Path("The cases"), "Python", rows=((number, as_data(row)) for number, row in dicts))
        try:
            made += (reading := Reading(table, options, system=system, ask=ask))
        except InputError as error:
            hint = error.hint.replace(" The first row must be a header.", "")
            raise InputError(error.message.replace("for --", "for "), as_keywords(hint)) from None
    for _, draft in made:
        draft.given = options.split or draft.given
    return [(rows[number - 1], draft) for number, draft in sorted(made, key=lambda pair: pair[0])], reading


def as_data(value: Any, depth: int = 0) -> Any:
    """Convert a value to JSON data. A missing one, such as NaN, is None, and one of an unknown kind is its text."""
    if depth > limits.DEPTH:
        raise InputError(limits.DEEP, "Flatten them.")
    if isinstance(value, Enum):
        value = value.value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "tolist"):  # numpy's arrays and scalars.
        value = value.tolist()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if (fields := _fields(value)) is not None:
        return {str(name): as_data(item, depth + 1) for name, item in fields.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = value if isinstance(value, list | tuple) else sorted(value, key=str)
        return [as_data(item, depth + 1) for item in items]
    return str(value)


def as_keywords(text: str) -> str:
    """Spell the flags that a message names, such as `--input a --input b`, as Python's keyword arguments."""

    def keyword(found: re.Match[str]) -> str:
        values = [found[2], *found[3].split()[1::2]]
        return f"{found[1]}={values if found[3] or found[1] == 'var' else values[0]!r}"

    return _FLAGS.sub(keyword, text)


def _row(item: Any) -> Row:
    if isinstance(item, Case):
        return item
    if (fields := _fields(item)) is not None:
        return {str(name): value for name, value in fields.items()}
    if isinstance(item, tuple | list) and len(item) == 2:
        return {"input": item[0], "expected": item[1]}
    if isinstance(item, str):
        return {"input": item}
    raise InputError(f"{clip(repr(item), 60)} is not a case.", _SHAPES)


def _fields(value: Any) -> Mapping[Any, Any] | None:
    """Return the named values of a dict, a record or a DSPy example, and None for anything else."""
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if convert := getattr(value, "model_dump", None) or getattr(value, "_asdict", None):
        return dict(convert())
    return dict(value.items()) if hasattr(value, "items") else None


def _in_split(row: Row, split: str) -> Row:
    return row.model_copy(update={"split": split}) if isinstance(row, Case) else row | {"split": split}


def _is_by_column(given: Any) -> bool:
    columns = list(given.values()) if isinstance(given, Mapping) else []
    lists = len(columns) > 1 and all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns)
    return lists and not any(isinstance(cell, dict) and "role" in cell for column in columns for cell in column[:1])


def _transposed(columns: Any) -> list[Row]:
    return [_row(dict(zip(columns, cells, strict=True))) for cells in zip(*columns.values(), strict=True)]
