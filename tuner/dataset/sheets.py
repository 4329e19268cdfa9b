"""Writes an audit's replies as a sheet, and reads people's verdicts back however their spreadsheet saved it."""

import codecs
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tuner.core.case import as_text
from tuner.core.errors import InputError
from tuner.core.text import clip, plain
from tuner.dataset.audits import AuditItem
from tuner.dataset.exporting import as_text_cell, csv_line
from tuner.dataset.readers import Table, open_table

# `id` comes first, so that a program which does not expect the byte-order mark still finds the other columns.
_COLUMNS = ("id", "input", "reference", "reply", "verdict", "note")
_WIDTHS = (12, 50, 30, 70, 10, 40)
_PASSES = "pass passed p true yes y 1 ok good correct right wahr vrai verdadero ✓ ✔ ✅ 👍"
_FAILS = "fail failed f false no n 0 bad incorrect wrong falsch faux falso ✗ ✘ ❌ 👎"
_VERDICTS = dict.fromkeys(_PASSES.split(), True) | dict.fromkeys(_FAILS.split(), False)
_UNRATED = ("", "?", "-", "n/a", "na", "nan", "skip", "unsure")
_NOTES = ("note", "notes", "comment", "comments", "reason", "feedback", "critique")
_LONGEST_CELL = 16_000
"""Excel holds 32,767 UTF-16 units in a cell, and a character may take two."""
_CUT = " [cut here; `tuner review` shows all of it]"
_UNWRITABLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufeff\ufffe\uffff]")
_LINE_END = re.compile(r"(?:_x000D_|\r)+\n?")
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(?:e[-+]?\d+)?", re.IGNORECASE)


class SheetVerdict(NamedTuple):
    """One filled-in row."""

    item: AuditItem
    rater: str
    """Empty unless the sheet has a `rater` column."""
    passed: bool
    note: str


def parse_verdict(text: str) -> bool | None:
    """Read pass or fail in any of the usual spellings. None if the text is neither."""
    return _VERDICTS.get(re.sub(r"[.,]0*$|[!\ufe0f]", "", plain(text)))


def note_in(cells: Mapping[str, str]) -> str:
    """Return a rater's note, under whichever of the usual names its column has."""
    return next(filter(None, (cells.get(name, "").strip() for name in _NOTES)), "")


def sheet_bytes(items: Sequence[AuditItem], file: Path) -> bytes:
    """Make a sheet with an empty `verdict` column, as CSV or xlsx by the file's name."""
    rows = [[item.id, *map(_cell, (item.input, item.reference, item.whole_reply)), "", ""] for item in items]
    if file.suffix.lower() == ".xlsx":
        return _workbook([list(_COLUMNS), *rows])
    lines = (csv_line(list(map(as_text_cell, row))) for row in rows)
    # Without the mark, Excel takes UTF-8 for the local code page.
    return b"".join([codecs.BOM_UTF8, ",".join(_COLUMNS).encode(), b"\r\n", *lines])


def read_verdicts(file: Path, items: Sequence[AuditItem], purged: Collection[str] = ()) -> list[SheetVerdict]:
    """Read the rows that have a verdict. Raises if one is neither among `items` nor `purged`, or is unclear."""
    table, finder = _open(file), _Finder(items)
    found: dict[tuple[str, str], tuple[int, SheetVerdict]] = {}
    has_column = False
    for number, row in table.rows:
        named = row.items() if isinstance(row, Mapping) else ()
        cells = {plain(str(name)): "" if value is None else as_text(value) for name, value in named}
        has_column |= "verdict" in cells
        try:
            verdict = None if cells.get("id", "").strip() in purged else _read_row(cells, finder)
        except InputError as error:
            raise table.error(number, error.message, f"{error.hint} Nothing was stored.") from None
        if verdict and table.encoding and not (verdict.note + verdict.rater).isascii():
            raise table.error(number, "the text is not UTF-8.", 'Save the sheet as "CSV UTF-8" or as xlsx.')
        if verdict:
            earlier, other = found.setdefault((verdict.item.id, verdict.rater), (number, verdict))
            if other.passed != verdict.passed:
                hint = "If two people rated it, name each in a `rater` column. Nothing was stored."
                raise table.error(number, f"{table.unit} {earlier} has the same reply with the other verdict.", hint)
    if not has_column:
        raise table.error(None, "no row has a `verdict`.", "Keep the columns `input`, `reply` and `verdict`.")
    return [verdict for _, verdict in found.values()]


def _open(file: Path) -> Table:
    """Open a sheet. Excel saves CSV in the local code page, where the ASCII text still tells the rows apart."""
    columns = ("input", "reply", "verdict")
    try:
        return open_table(file, columns, ragged=True)
    except InputError:
        return open_table(file, columns, encoding="latin-1", ragged=True)


def _read_row(cells: Mapping[str, str], finder: "_Finder") -> SheetVerdict | None:
    if (said := cells.get("verdict", "").strip()).casefold() in _UNRATED:
        return None
    if (passed := parse_verdict(said)) is None:
        raise InputError(f"the verdict is {clip(said, 40)!r}.", "Write pass or fail, or leave it empty.")
    return SheetVerdict(finder.find(cells), " ".join(cells.get("rater", "").split()), passed, note_in(cells))


class _Finder:
    """Tells which item a row is about, by its text and, where a spreadsheet has changed that, by its id."""

    def __init__(self, items: Iterable[AuditItem]) -> None:
        self._by_id = {item.id: item for item in items}
        self._exact: dict[tuple[str, ...], list[AuditItem]] = defaultdict(list)
        self._loose: dict[tuple[str, ...], list[AuditItem]] = defaultdict(list)
        for item in self._by_id.values():
            texts = _cell(item.input), _cell(item.whole_reply)
            self._exact[tuple(map(comparable, texts))].append(item)
            lossy = (text.encode("ascii", "ignore").decode() for text in texts)  # A code page may lack the others.
            for key in {tuple(map(_loose, texts)), tuple(map(_loose, lossy))}:
                self._loose[key].append(item)

    def find(self, cells: Mapping[str, str]) -> AuditItem:
        texts = cells.get("input", ""), cells.get("reply", "")
        named = self._by_id.get(cells.get("id", "").strip())
        alike = self._loose.get(tuple(map(_loose, texts)), [])
        if named and (named in alike or not alike):
            return named
        if len(found := self._exact.get(tuple(map(comparable, texts))) or alike) == 1:
            return found[0]
        what = f"the reply {clip(texts[1], 40)!r} to {clip(texts[0], 40)!r}"
        if found:
            raise InputError(f"{what} could be any of {len(found)}.", "Keep the sheet's `id` column.")
        hint = "Check that the sheet is of these two versions, and keep its `id` column if the text has changed."
        raise InputError(f"{what} is not in this audit.", hint)


def comparable(text: str) -> str:
    """Reduce a text to what a sheet keeps of it. Two replies that differ only in the rest are the same to a rater."""
    return unicodedata.normalize("NFC", _writable(text)).strip().lstrip("'").strip()


def _writable(text: str) -> str:
    return _LINE_END.sub("\n", _UNWRITABLE.sub("", text))


def _loose(text: str) -> str:
    """Reduce a text to what is left once a spreadsheet has taken it for a number, or garbled its signs and accents."""
    if _NUMBER.fullmatch(text := comparable(text)):
        with suppress(ValueError):
            return f"{float(text.replace(',', '.')):.6g}"
    return re.sub(r"[\W_\x80-\u02ff]+", "", text).lower()


def _cell(text: str) -> str:
    text = _writable(text)
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + _CUT


def _workbook(rows: Iterable[list[str]]) -> bytes:
    import openpyxl
    from openpyxl.styles import Alignment

    book, data = openpyxl.Workbook(), io.BytesIO()
    sheet = book.worksheets[0]
    for row in rows:
        sheet.append(row)
    for letter, column, width in zip("ABCDEF", sheet.columns, _WIDTHS, strict=True):
        sheet.column_dimensions[letter].width = width
        for cell in column:
            cell.data_type, cell.number_format = "s", "@"  # Text, although it may begin with "=".
            cell.alignment = Alignment(wrap_text=True, vertical="top")
    sheet.freeze_panes = "A2"
    book.save(data)
    return data.getvalue()
