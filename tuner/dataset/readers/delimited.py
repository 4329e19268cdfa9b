"""Reads CSV and TSV files."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from tuner.dataset.readers import Row, Table, limits
from tuner.dataset.readers.grid import HEAD, Cells, find_header, named_rows
from tuner.dataset.readers.text import Text

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


def read(table: Table) -> Iterator[Row]:
    text = Text(table)
    csv.field_size_limit(limits.FIELD)
    lines = text.lines()
    start = list(islice(lines, 4 * HEAD))
    separators = sorted(_SEPARATORS, key=lambda separator: separator != "\t" or table.format != "TSV")
    if start and (hint := _EXCEL_HINT.fullmatch(start[0])):
        separators, start[0] = [hint[1]], "\n"
    style = max((_style(start, separator, table) for separator in separators), key=lambda pair: pair[0])[1]
    if style["delimiter"] == "\t" and not _is_quoted(text.lines(), style):
        style["quoting"] = csv.QUOTE_NONE
    if style["delimiter"] != ("\t" if table.format == "TSV" else ","):
        table.format += f" with {_SEPARATORS.get(style['delimiter'], style['delimiter'])}"
    return named_rows(table, _rows(table, chain(start, lines), style), ragged=table.ragged)


def _style(start: list[str], separator: str, table: Table) -> tuple[tuple[int, int], dict[str, Any]]:
    """Return how well the separator fits, and the reader's options for it."""
    try:
        head = list(enumerate(islice(csv.reader(start, delimiter=separator), HEAD)))
    except csv.Error:
        head = []
    if not head:
        return (0, 0), {"delimiter": separator}
    at, known = find_header(head, table.columns)
    header = head[at][1]
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    fitting = sum(len(cells) == len(header) > 1 for _, cells in head[at:])
    return (known, fitting), {"delimiter": separator, "skipinitialspace": spaced}


def _is_quoted(lines: Iterable[str], style: dict[str, Any]) -> bool:
    """Return whether a TSV file quotes its fields, as spreadsheets do. If not, a quote mark is text."""
    try:
        for _ in csv.reader(lines, strict=True, **style):
            pass
    except csv.Error:
        return False
    return True


def _rows(table: Table, lines: Iterable[str], style: dict[str, Any]) -> Iterator[Cells]:
    number = 0
    try:
        for number, cells in enumerate(csv.reader(lines, strict=True, **style), 1):
            yield number, cells
    except csv.Error as error:
        if "field limit" in str(error):
            raise table.error(number + 1, limits.LONG_FIELD, "Shorten it, or close the quote that opens it.") from None
        cause = "a quote is never closed." if "end of data" in str(error) else "text follows a closing quote."
        raise table.error(number + 1, cause, 'Inside a quoted field, write a quote mark twice: "".') from None
