"""Text files as people save them."""

import codecs
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

_GAPS = re.compile(r"[\s-]+")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def marked_encoding(head: bytes) -> str | None:
    """The encoding that a file's first bytes give away, if they do."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if len(head) >= 4 and (head[0] == head[2] == 0) != (head[1] == head[3] == 0):
        return "utf-16-be" if head[0] == 0 else "utf-16-le"
    return None


def encoding_of(data: bytes) -> str:
    """For a whole file: its mark, or else UTF-8, or else what Windows editors write."""
    for encoding in filter(None, (marked_encoding(data[:4]), "utf-8", "cp1252")):
        try:
            data.decode(encoding)
        except UnicodeError:
            continue
        return encoding
    return "latin-1"


def decode(data: bytes) -> str:
    """With line ends as `\\n`, so that a CRLF checkout sends a model the same prompt."""
    return data.decode(encoding_of(data)).replace("\r\n", "\n").replace("\r", "\n")


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Sequence[object], most: int = 8) -> str:
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """`Expected Output ` as `expected_output`."""
    return _GAPS.sub("_", unicodedata.normalize("NFKC", name).replace("\ufeff", "").strip().lower())


def clip(text: str, width: int) -> str:
    """On one line, and no longer than `width`."""
    line = " ".join(text[: width * 8].split())
    return line if len(line) <= width else line[: width - 1] + "…"
