"""Reads a text file, whatever its encoding and line ends, and whether or not it is gzipped."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, cast

from tuner.core.errors import InputError
from tuner.core.text import is_western, marked_encoding
from tuner.dataset.readers import Table, limits

_FENCE = re.compile(r"```[\w-]*\s*")
_SAVE = "Save it as UTF-8, or name its encoding with --encoding."


class Text:
    """Decodes a table's file. It is read through once at first, so a bad byte or a limit is met before any case."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.size = 0
        try:
            self._encoding = self._survey(table.encoding)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise table.error(
                None, "the gzip file is damaged or cut short.", "Download or compress it again."
            ) from None

    def lines(self) -> Iterator[str]:
        """Yield the lines. A code fence around the whole text, as a chat leaves one, reads as blank lines."""
        fenced = False
        with self.open() as file:
            for number, line in enumerate(iter(partial(file.readline, limits.LINE + 1), ""), 1):
                if len(line) > limits.LINE:
                    cause = f"{self._table.path}, line {number}, is over the limit of {limits.LINE // limits.MB} MB."
                    raise InputError(cause, "Put each case on a line of its own.")
                if (number == 1 or fenced) and _FENCE.fullmatch(line) and (number == 1 or _at_end(file)):
                    fenced, line = True, "\n"
                yield line

    def whole(self, format: str) -> str:
        limits.require_size(self._table.path, self.size, format)
        with self.open() as file:
            text = file.read()
        first, _, rest = text.partition("\n")
        if format != "Markdown" and _FENCE.fullmatch(first) and rest.rstrip().endswith("```"):
            return "\n" + rest.rstrip().removesuffix("```")
        return text

    def start(self, size: int) -> str:
        with self.open() as file:
            return file.read(size)

    def open(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(_bytes(self._table.path), self._encoding)

    def _survey(self, wanted: str | None) -> str:
        with _bytes(self._table.path) as file:
            marked = marked_encoding(head := file.read(4096))
        if not (marked or wanted) and head.count(0) > 8 + len(head) // 8 and not head.rstrip(b"\0").isascii():
            raise self._table.error(None, "this is not a text file.", "Save it as CSV, JSONL or xlsx.")
        encoding = marked or wanted or "utf-8"
        try:
            line = self._first_fault(encoding)
        except LookupError:
            raise InputError(f"There is no encoding '{wanted}'.", "Try utf-8, cp1251, shift_jis or gb18030.") from None
        if not line:
            return encoding
        if marked or wanted or not all(map(is_western, self._blocks())):
            raise InputError(f"{self._table.path}, line {line}: the text is not valid {encoding.upper()}.", _SAVE)
        self._table.note("It is not UTF-8, and was read as Windows-1252. If letters look wrong, use --encoding.")
        return "cp1252"

    def _first_fault(self, encoding: str) -> int:
        io.TextIOWrapper(io.BytesIO(), encoding)  # Refuses a codec that is not for text, such as zlib.
        decoder, line = codecs.getincrementaldecoder(encoding)(), 1
        try:
            for block in self._blocks():
                line += decoder.decode(block).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            return line + (error.object[: error.start].count(b"\n") if isinstance(error, UnicodeDecodeError) else 0)
        return 0

    def _blocks(self) -> Iterator[bytes]:
        path, self.size = self._table.path, 0
        packed = path.stat().st_size
        with _bytes(path) as file:
            while block := file.read(limits.MB) + file.readline(4096):  # So that no word is cut in two.
                self.size += len(block)
                limits.require_ratio(path, packed, self.size)
                limits.require_size(path, self.size, self._table.format)
                yield block


def _at_end(file: IO[str]) -> bool:
    place = file.tell()
    rest = file.read(4096)
    file.seek(place)
    return not rest.strip()


def _bytes(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if packed else path.open("rb")
