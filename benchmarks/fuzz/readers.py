"""Files of cases, in every format and dialect. The first byte chooses the format, and the rest is the file."""

import gzip
import io
import tempfile
import zipfile
import zlib
from functools import cache
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet

from benchmarks.fuzz.samples import FILES, NEIGHBOURS, SHEETS
from tuner.core.errors import InputError
from tuner.dataset import exporting
from tuner.dataset.index import row_of
from tuner.dataset.lines import Draft, to_case
from tuner.dataset.names import KNOWN
from tuner.dataset.options import Options
from tuner.dataset.readers import delimited, json_text, markdown, parquet, xlsx, yaml_text  # noqa: F401
from tuner.dataset.reading import Reading

TEXTS = ("csv", "tsv", "jsonl", "yaml", "md")
KINDS = (*TEXTS, "xlsx", "parquet", "sheet")
"""A `sheet` is the XML inside a sound workbook: a changed byte in a whole one seldom gets past its checksum."""


def workbook(sheet):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in (_workbook_parts() | {"xl/worksheets/sheet1.xml": sheet}).items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return packed.getvalue()


@cache
def _workbook_parts():
    book, packed = openpyxl.Workbook(), io.BytesIO()
    for row, style in enumerate(("yyyy-mm-dd", "0.00%", "[h]:mm:ss", "h:mm"), 1):
        book.active.cell(row, 1, 1).number_format = style
    book.save(packed)
    with zipfile.ZipFile(packed) as archive:
        return {name: archive.read(name) for name in archive.namelist() if "theme" not in name}


def _parquet():
    names = '{"info": {"features": {"label": {"names": ["no", "yes"]}}}}'
    table = pyarrow.table({"input": ["a", "b"], "label": [0, 1], "x": [[1.5], []]}, metadata={"huggingface": names})
    pyarrow.parquet.write_table(table, packed := io.BytesIO(), compression="none", store_schema=False)
    return packed.getvalue()


def _seed(kind, data):
    return bytes([KINDS.index(kind)]) + data


SEEDS = [
    *(_seed(kind, text.encode()) for kind, text in FILES),
    *(_seed("sheet", text.encode()) for text in SHEETS),
    *(_seed("csv", FILES[0][1].encode(encoding)) for encoding in ("utf-16", "utf-8-sig", "cp1252")),
    _seed("csv", gzip.compress(FILES[0][1].encode(), mtime=0)),
    _seed("xlsx", workbook(SHEETS[0].encode())),
    _seed("parquet", _parquet()),
]
WORDS = [
    *sorted(KNOWN),
    *("null", "true", "[]", "{}", "[1]", '{"a": 1}', '""', "1e999", "NaN", "-1", "9" * 30, "\\ud800", "\\u0000"),
    *("file://", "$ref", "**", "*", "..", "&a ", "*a", "<<: ", "!!", "%YAML 1.1\n", "---\n", "? ", "|\n", "\\U"),
    *("```\n", "sep=", "\ufeff", "\u2028", "\x85", "\u00a0", "\r", "## ", "- ", "> ", "__expected", "not-", "{{q}}"),
]


@cache
def _folder():
    """Three levels down, since a promptfoo file may refer to files two levels above its own."""
    folder = Path(tempfile.mkdtemp(), "a", "b", "c")
    for name, data in NEIGHBOURS.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def cases_in(kind, data):
    path = _folder() / f"cases.{'xlsx' if kind == 'sheet' else kind}"
    path.write_bytes(workbook(data) if kind == "sheet" else data)
    try:
        drafts = [draft for _, draft in Reading(path, Options())]
        for number, draft in enumerate(drafts):
            draft.id = draft.id or f"case-{number}"
            row_of(number, draft, 1)
    except InputError as error:
        assert error.message, "a refusal names no cause"
        return None
    finally:
        path.unlink()
    cases = [to_case(draft.line(), 1, draft.given or "train") for draft in drafts]
    for draft, case in zip(drafts, cases, strict=True):
        assert Draft.of(case).state == draft.state, "a case does not come back from its line as it was"
    return cases


def _said(cases):
    return cases and [case.compact() for case in cases]


def check(data):
    kind, data = KINDS[data[0] % len(KINDS)] if data else "csv", data[1:]
    if not (cases := cases_in(kind, data)):
        return
    # One of the three in turn, since each reads a file again.
    match zlib.crc32(data) % 3:
        case 0:
            assert _said(cases_in("jsonl", b"".join(exporting.as_jsonl(cases)))) == _said(cases), "JSONL export"
        case 1:
            assert _said(cases_in("csv", b"".join(exporting.as_csv(cases)))) == _said(cases), "CSV export"
        case 2 if kind in TEXTS and data.isascii() and b"\r" not in data and b"\0" not in data:
            windows = b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")
            assert _said(cases_in(kind, windows)) == _said(cases), "a byte order mark and CRLF change the cases"
