"""Turns exported traces into cases. Spans wait in a temporary database, since a trace's may lie far apart."""

import pickle
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from tuner.core.case import Check
from tuner.core.config.document import Document
from tuner.core.config.settings import Settings
from tuner.core.errors import InputError
from tuner.core.hashing import digest
from tuner.core.layout import Layout
from tuner.core.text import count, some
from tuner.dataset.masking import rewritten, without_secrets
from tuner.dataset.readers import Row, Table, format_of, open_table
from tuner.dataset.traces import otel, platforms
from tuner.dataset.traces.agents import AgentLog
from tuner.dataset.traces.cases import case_of
from tuner.dataset.traces.documents import WRAPPERS, documents
from tuner.dataset.traces.exchanges import exchanges
from tuner.dataset.traces.record import Data, Span, parsed

_READERS: list[tuple[Callable[[Data], bool], Callable[[Data], Iterable[Span]]]] = [
    (platforms.is_annotation, platforms.read_annotation),
    (platforms.is_langsmith, platforms.read_langsmith),
    (platforms.is_langfuse, platforms.read_langfuse),
    (otel.is_span, otel.read_span),
    (platforms.is_mlflow, platforms.read_mlflow),
]
_PEEK = 200
"""A file in which none of this many first records is a span holds no traces."""
_LONGEST_SESSION = 100
"""An id that more traces share names no conversation. As a group, it would put them all in one split."""
_MALFORMED = (AttributeError, KeyError, IndexError, TypeError, ValueError, RecursionError)
_SCHEMA = "CREATE TABLE spans (trace TEXT, id TEXT, link TEXT, session TEXT, source INTEGER, span BLOB)"
_ADOPT = """UPDATE spans SET trace = found.trace FROM spans AS found
    WHERE spans.trace = '' AND found.id = spans.link AND found.trace != ''"""
_OF_SOURCE = """SELECT trace, span FROM spans JOIN (
    SELECT trace, min(rowid) AS place FROM spans GROUP BY trace HAVING min(source) = ?) USING (trace)
    ORDER BY place, spans.rowid"""
_NO_REQUEST = (
    "Usually the tracer was not set to record message text, or a part of the trace is in another file: "
    "add spans, log records and scores in one command."
)


class Exports:
    """The traces in the files and folders of one import. A trace belongs to the first that has a part of it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._without_secrets = without_secrets(root)
        # Without a name, SQLite's file is deleted as soon as it is open, so not even a kill leaves traces behind.
        self._db = sqlite3.connect("")
        self._db.execute(_SCHEMA)
        self._tables: dict[Path, Table] = {}
        self._joined = False
        self._crowded: set[str] = set()

    def close(self) -> None:
        self._db.close()

    def __contains__(self, path: Path) -> bool:
        return path in self._tables

    def load(self, path: Path, encoding: str | None = None) -> None:
        """Take in the spans of a file, or of the files in a folder, if there are any."""
        whole, formats, others = Table(path, "", unit="trace", traces=True), Counter[str](), []
        for file in _files_in(path) if path.is_dir() else [path]:
            table, found = Table(file, "JSONL", encoding=encoding), Counter[str]()
            try:
                self._store(table, _records(table), found)
                others += [] if found else [file.name]
                for note in table.notes if found else ():
                    whole.note(note)
            except InputError as error:
                if found:
                    raise
                whole.note(f"Left out: {error.message}")  # Named alone, the file goes on to the reader of tables.
            formats += found
        if formats:
            if others:
                whole.note(f"No traces in {count(len(others), 'file')} of the folder: {some(others)}.")
            whole.format = f"{', '.join(formats)} traces"
            self._tables[path] = whole

    def load_rows(self, path: Path, rows: Iterable[Any]) -> None:
        """Take in records that are already in memory, such as those of a data frame."""
        table, found = Table(path, "Python", unit="trace", traces=True), Counter[str]()
        self._store(table, rows, found)
        if found:
            self._tables[path] = table

    def table(self, path: Path) -> Table:
        """Return the cases of a file that was loaded, a row each. Load every file first."""
        if not self._joined:
            self._join()
        table = self._tables[path]
        table.rows = self._cases(table, list(self._tables).index(path))
        return table

    def _store(self, table: Table, records: Iterable[Any], formats: Counter[str]) -> None:
        """Store a file's spans, and count them by format."""
        log, unknown = AgentLog(table.path.stem), 0
        for number, record in enumerate(records, 1):
            try:
                spans = list(_spans_in(record, log))
            except _MALFORMED:
                formats["malformed"] += 1
                cause = f"{table.path}, record {number}: a field of a span has the wrong shape."
                raise InputError(cause, "Compare it with the other records, or export it again.") from None
            unknown += not spans and isinstance(record, dict) and record.keys().isdisjoint(WRAPPERS)
            for span in spans:
                formats[span.format] += 1
                row = (span.trace, span.id, span.parent or span.id or None, span.session, len(self._tables))
                self._db.execute("INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?)", (*row, pickle.dumps(span)))
            if not formats and number >= _PEEK:
                break
        if formats and unknown and not log.format:
            table.note(
                f"Skipped {count(unknown, 'record')} in {table.path.name}. tuner reads only spans, runs and scores."
            )

    def _join(self) -> None:
        """Give a trace to each record that names only its parent or the span that it rates."""
        self._db.execute("CREATE INDEX by_id ON spans (id)")
        self._db.execute("CREATE INDEX by_trace ON spans (trace, source)")
        while self._db.execute(_ADOPT).rowcount:
            pass
        self._db.execute("UPDATE spans SET trace = '#' || coalesce(link, rowid) WHERE trace = ''")
        sql = "SELECT session FROM spans GROUP BY session HAVING count(DISTINCT trace) > ?"
        self._crowded = {row[0] for row in self._db.execute(sql, [_LONGEST_SESSION])}
        self._joined = True

    def _cases(self, table: Table, source: int) -> Iterator[Row]:
        made, empty, unreadable, number, repeats = set[str](), list[str](), list[str](), 0, 0
        graders = _graders(Layout(self._root).settings)
        for number, (trace, spans) in enumerate(self._traces(source), 1):
            session = next((s.session for s in spans if s.session and s.session not in self._crowded), "")
            try:
                cases = [case_of(each, session, place, graders) for place, each in enumerate(exchanges(spans))]
            except _MALFORMED:
                unreadable.append(trace.lstrip("#"))
                continue
            if not cases:
                tools = sorted({span.name.removeprefix("execute_tool ") for span in spans if span.kind == "tool"})
                empty.append(trace.lstrip("#") + (f" (which calls {', '.join(tools)})" if tools else ""))
            for case in cases:
                repeats += case["id"] in made
                if case["id"] not in made:
                    made.add(case["id"])
                    yield number, rewritten(case, self._without_secrets)
        if repeats:
            table.note(f"Skipped {count(repeats, 'duplicate request')}.")
        table.skipped = len(empty) + len(unreadable)
        if unreadable:
            table.note(f"Skipped {count(len(unreadable), 'trace')} with a malformed message ({some(unreadable, 3)}).")
        if empty:
            cause = f"Skipped {len(empty):,} of {count(number, 'trace')}, because tuner found no user request"
            table.note(f"{cause}: {some(empty, 3)}. {_NO_REQUEST}")

    def _traces(self, source: int) -> Iterator[tuple[str, list[Span]]]:
        for trace, rows in groupby(self._db.execute(_OF_SOURCE, [source]), key=lambda row: str(row[0])):
            spans: dict[str, Span] = {}
            for _, blob in rows:
                span: Span = pickle.loads(blob)
                span.id = span.id or digest(repr(span))
                if (known := spans.setdefault(span.id, span)) is not span:
                    known.merge(span)
            for span in spans.values():
                span.trace = "" if trace.startswith("#") else trace
            yield trace, list(spans.values())


def _graders(settings: Path) -> list[Check]:
    return Document(settings.name, settings.read_bytes()).validate(Settings).graders if settings.exists() else []


def _files_in(folder: Path) -> list[Path]:
    shown = (path for path in folder.rglob("*") if not any(p.startswith(".") for p in path.relative_to(folder).parts))
    return sorted(path for path in shown if path.is_file() and format_of(path) in ("JSON", "CSV", "TSV", "Parquet"))


def _records(table: Table) -> Iterator[Any]:
    if not table.path.is_file() or not table.path.stat().st_size:
        return
    if (format := format_of(table.path)) in ("CSV", "TSV", "Parquet") and table.path.suffix != ".txt":
        opened = open_table(table.path, encoding=table.encoding)
        for _, row in opened.rows:
            yield {name.lower() if name.istitle() or name.isupper() else name: cell for name, cell in row.items()}
        table.notes += opened.notes
    elif format == "JSON" or table.path.suffix in (".txt", ".log"):
        yield from documents(table)


def _spans_in(record: Any, log: AgentLog) -> Iterator[Span]:
    """Yield the spans in a record, and in those that it wraps."""
    if isinstance(record, list):
        for item in record:
            yield from _spans_in(item, log)
    elif isinstance(record, dict):
        if (turns := log.read(record)) is not None:
            yield from turns
            return
        if rows := _by_column(record):
            yield from _spans_in(rows, log)
            return
        read = next((read for matches, read in _READERS if matches(record)), None)
        yield from read(record) if read else ()
        for name in WRAPPERS if read else (*WRAPPERS, "events"):
            if name in record:
                yield from _spans_in(parsed(record[name]), log)


def _by_column(record: Data) -> list[Data]:
    """Return the rows of a data frame that pandas saved a column a key, or as `columns` and `data`."""
    if isinstance(record.get("columns"), list) and isinstance(record.get("data"), list):
        return [dict(zip(record["columns"], row, strict=False)) for row in record["data"] if isinstance(row, list)]
    columns = list(record.values())
    if len(columns) > 3 and all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        return [{name: column[place] for name, column in record.items()} for place in columns[0]]
    return []
