"""Finds the header among the rows of a CSV file or a sheet, and names each cell after it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from tuner.core.text import count, plain
from tuner.dataset.names import KNOWN
from tuner.dataset.readers import Row, Table

Cells = tuple[int, list[str]]
HEAD = 50
"""The header is among this many first rows."""


def find_header(head: Sequence[Cells], columns: Iterable[str]) -> tuple[int, int]:
    """Return the header's place in `head`, and how many of its names are known. Data is never taken for a title."""
    named = {plain(name) for name in columns}
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    best, score, widest, above = -1, 0, 0, 0
    for place, (_, cells) in enumerate(head):
        names = {plain(cell) for cell in cells if len(cell) < 80}
        found = len(names & KNOWN) + 2 * len(names & named) + sum(name.startswith("__expected") for name in names)
        # Below a blank row, a block as wide as the table may be export details. Two known names then settle it.
        possible = filled[place] > widest or (filled[place] > above and found > 1)
        if possible and found and (found, filled[place]) > (score, filled[best]):
            best, score = place, found
        widest, above = max(widest, filled[place]), max(above, filled[place]) if filled[place] else 0
    if best < 0:
        usual = max(Counter(filter(None, filled)).items(), key=lambda pair: (pair[1], pair[0]), default=(0, 0))[0]
        best = next((place for place, number in enumerate(filled) if number >= usual), 0)
    return best, score


def named_rows(table: Table, rest: Iterator[Cells], *, ragged: bool) -> Iterator[Row]:
    """Yield the rows below the header, by name. Only with `ragged`, as in a sheet, may a row be of any length."""
    table.cells = True
    if not (head := list(islice(rest, HEAD))):
        return
    at = find_header(head, table.columns)[0]
    number, header = head[at]
    if above := sum(any(map(str.strip, cells)) for _, cells in head[:at]):
        table.note(f"The header is row {number}; tuner skipped {count(above, 'row')} of text above it.")
    names = _names(table, number, header)
    width = len(names)
    for rows in (head[at + 1 :], rest):
        for number, cells in rows:
            if not "".join(cells).strip() or cells == header:
                continue
            if len(cells) > width and "".join(cells[width:]).strip() and ragged:
                names += [f"column_{place + 1}" for place in range(len(names), len(cells))]
            elif not ragged and len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
                raise table.error(
                    number,
                    f"it has {count(len(cells), 'field')}, and the header has {width}.",
                    "Put quotes around text that holds a separator or a line break, and give every row every column.",
                )
            yield number, dict(zip(names, cells, strict=False))


def _names(table: Table, number: int, header: list[str]) -> list[str]:
    width = max((place + 1 for place, cell in enumerate(header) if cell.strip()), default=0)
    names = [cell.strip() or f"column_{place + 1}" for place, cell in enumerate(header[:width])]
    if names[:1] == ["context.span_id"] and names[0] in names[1:]:  # Phoenix's index repeats a column.
        names[0] = "column_1"
    for name, times in Counter(map(plain, names)).items():
        if times > 1:
            raise table.error(number, f"{times} columns are named '{name}'.", "The header must name each column once.")
    return names
