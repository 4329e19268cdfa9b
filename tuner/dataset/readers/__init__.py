"""Opens files of any known format. A reader fills a `Table` with rows of plain data, and knows nothing of cases."""

import importlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tuner.core.errors import InputError, suggest
from tuner.dataset.readers import limits

_READERS = {
    "CSV": ("delimited", ".csv .txt"),
    "TSV": ("delimited", ".tsv .tab"),
    "JSON": ("json_text", ".json .jsonl .ndjson"),
    "YAML": ("yaml_text", ".yaml .yml"),
    "xlsx": ("xlsx", ".xlsx .xlsm"),
    "Parquet": ("parquet", ".parquet .pq"),
    "Markdown": ("markdown", ".md .markdown"),
}
_FORMATS = {suffix: format for format, (_, suffixes) in _READERS.items() for suffix in suffixes.split()}
_SIGNS = {b"PK\x03\x04": "xlsx", b"PAR1": "Parquet"}
Row = tuple[int, Any]


@dataclass
class Table:
    """A file as numbered rows of plain data, with what the user said and the reader noticed about it."""

    path: Path
    format: str
    columns: tuple[str, ...] = ()
    """The columns that the user has named, which help to find the header."""
    sheet: str | None = None
    encoding: str | None = None
    ragged: bool = False
    """Whether a row of a CSV file may leave out its last cells, as Excel does with empty ones."""
    unit: str = "row"
    """What a row's number counts."""
    rows: Iterator[Row] = field(default_factory=lambda: iter(()))
    cells: bool = False
    """Every value is text, so lists and objects come as JSON."""
    notes: list[str] = field(default_factory=list)
    linked: list[Path] = field(default_factory=list)
    """Other files that the cases were drawn from."""
    traces: bool = False
    """Each row is a whole case, made of a trace."""
    skipped: int = 0
    """The traces that gave no case, once all rows are read."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def error(self, number: int | None, cause: str, hint: str = "") -> InputError:
        return InputError(f"{self.path}{f', {self.unit} {number}' if number else ''}: {cause}", hint)


class TypedNumber(float):
    """A number that was typed otherwise than Python prints it, such as 1.10."""

    text: str


def parse_number(text: str) -> float | str:
    value = float(text)
    if not math.isfinite(value):
        return text
    if repr(value) == text:
        return value
    typed = TypedNumber(value)
    typed.text = text
    return typed


def format_of(path: Path) -> str | None:
    return _FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def open_table(
    path: Path,
    columns: tuple[str, ...] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    *,
    ragged: bool = False,
) -> Table:
    if path.is_dir():
        raise InputError(
            f"{path} is a folder with no traces in it.", f"Name the files in it, such as {path / '*.csv'}."
        )
    if not path.is_file():
        near = suggest(path.name, [other.name for other in path.parent.glob("*")])
        raise InputError(f"There is no file {path}.", near if near.endswith("?") else "Check the path.")
    limits.require_size(path, path.stat().st_size)
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise InputError(f"{path} is empty.", "Export it again.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is only a Git LFS pointer.", "Fetch the file with `git lfs pull`.")
    if (format := format_of(path)) is None:
        raise InputError(
            f"{path} is of a kind that tuner does not read.",
            "Save it as .csv, .tsv, .json, .jsonl, .yaml, .xlsx, .parquet or .md.",
        )
    table = Table(path, format := _SIGNS.get(start[:4], format), columns, sheet, encoding, ragged)
    table.rows = importlib.import_module(f"{__name__}.{_READERS[format][0]}").read(table)
    return table
