"""Imports cases from files: all of them, or none."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tuner.core.case import REVIEW_STEP, Split, need_review
from tuner.core.errors import InputError
from tuner.core.events import Event
from tuner.core.hashing import hash_file
from tuner.core.layout import Layout
from tuner.core.record import Record
from tuner.core.text import count, some
from tuner.dataset.change import Change
from tuner.dataset.dates import split_by_date
from tuner.dataset.index import Index, in_batches
from tuner.dataset.lines import Draft, encode
from tuner.dataset.matching import Match, Matcher
from tuner.dataset.options import Options, Origin, locate, origins
from tuner.dataset.personal import PersonalData
from tuner.dataset.readers import Table
from tuner.dataset.reading import Reading, Vet
from tuner.dataset.store import Added, CaseStore
from tuner.dataset.traces import Exports
from tuner.dataset.variables import SystemInputs
from tuner.storage.logs import append_rows

_PREVIEW = 3
_COUNTS = ("added", "changed", "unchanged", "kept", "retired", "ungradable", "skipped")


class FileReport(Record):
    """How one file of an import was read."""

    file: str
    format: str
    rows: int
    mapping: dict[str, str]
    options: dict[str, Any]
    """The flags in force, with those remembered from the file's last import."""
    notes: list[str]
    preview: list[dict[str, Any]]


class Imported(Added):
    """The result of `tuner dataset add`: counts over all files, and a report on each."""

    kept: int = 0
    """Corrected here, and so not overwritten."""
    retired: int = 0
    ungradable: int = 0
    """The cases that need review, since they have no answer, rubric or check."""
    skipped: int = 0
    """The traces that gave no case, as they hold no request or cannot be read."""
    dry_run: bool = False
    files: list[FileReport] = []


class _DryRunError(Exception):
    """Rolls the index back."""


def import_files(
    store: CaseStore,
    paths: Sequence[Path],
    *,
    overwrite: bool = False,
    prune: bool = False,
    dry_run: bool = False,
    vet: Vet | None = None,
    **options: Any,
) -> Imported:
    """Import files together. `options` are the fields of `Options`."""
    job = _Import(store, Options(**options), overwrite, prune, vet, Exports(store.layout.root))
    try:
        with closing(job.exports), store.lock():
            with store.changing("import") as change:
                reports = job.run(change, list(dict.fromkeys(paths)))
                if dry_run:
                    raise _DryRunError
            if job.origins:
                append_rows(store.files.sources, [origin.compact() for origin in job.origins])
    except _DryRunError:
        pass
    except InputError as error:
        raise InputError(error.message, f"{error.hint} Nothing was imported.".strip()) from None
    counts = {name: job.counts[name] for name in _COUNTS}
    return Imported(**counts, dry_run=dry_run, files=reports)


def import_traces(store: CaseStore, rows: Iterable[Any], options: Options) -> Added | None:
    """Import the traces in records from Python, such as a data frame of spans. Return None if they hold none."""
    name = Path("(Python)")
    with closing(Exports(store.layout.root)) as exports:
        if not options.columns:
            exports.load_rows(name, rows)
        if name not in exports:
            return None
        job = _Import(store, options, overwrite=False, prune=False, vet=None, exports=exports)
        with store.changing("import") as change:
            report = job.file(change, name, Origin(name=str(name), file=str(name), options=options), None, None)
    for note in report.notes:
        store.emit(Event("notice", note))
    return Added(added=job.counts["added"], changed=job.counts["changed"], unchanged=job.counts["unchanged"])


def prepared(
    reading: Reading, options: Options, layout: Layout, by_date: Callable[[Draft], Split] | None = None
) -> Iterator[tuple[int, Draft]]:
    """Yield the file's cases, with what the options say about ids, splits and personal data."""
    prefix, split = options.id_prefix, options.split
    personal = PersonalData(layout) if options.mask else None
    for number, draft in in_batches(reading):
        if prefix and draft.id:
            reading.revs[prefix + draft.id] = reading.revs.pop(draft.id, 0)
            draft.id = prefix + draft.id
        draft.given = by_date(draft) if by_date else split or draft.given
        if personal:
            rev, draft = reading.revs.get(draft.id, 0), personal.mask(draft)
            reading.revs[draft.id] = rev
        yield number, draft
    if personal:
        reading.table.note(personal.summary)


@dataclass
class _Import:
    """Carries out one import, file by file, and keeps its counts."""

    store: CaseStore
    options: Options
    overwrite: bool
    prune: bool
    vet: Vet | None
    exports: Exports
    counts: Counter[str] = field(default_factory=Counter)
    origins: list[Origin] = field(default_factory=list)

    def run(self, change: Change, paths: list[Path]) -> list[FileReport]:
        if self.options.split and self.options.split_by:
            raise InputError("--split and --split-by both choose the split.", "Leave one out.")
        known = origins(self.store.files.sources)
        found = {path: self._origin(path, known) for path in paths}
        for path, origin in found.items():
            _require_masked_before(change.index, origin, known.get(origin.name))
            if not origin.options.columns:  # Whoever names a column wants the file read as a table.
                self.exports.load(path, origin.options.encoding)
        dated = {path: origin.options for path, origin in found.items() if origin.options.split_by}
        rules = {
            column: split_by_date(
                (Reading(self._source(path), options) for path, options in dated.items() if options.split_by == column),
                column,
            )
            for column in {options.split_by or "" for options in dated.values()}
        }
        reports = [
            self.file(change, path, origin, known.get(origin.name), rules.get(origin.options.split_by or ""))
            for path, origin in found.items()
        ]
        if self.counts["skipped"] and not any(report.rows for report in reports):
            raise InputError(
                "\n".join(f"{report.file}: {note}" for report in reports for note in report.notes),
                "If it is a table of cases, name its column with --input.",
            )
        self.origins = [origin for origin in self.origins if origin != known.get(origin.name)]
        return reports

    def _source(self, path: Path) -> Path | Table:
        return self.exports.table(path) if path in self.exports else path

    def _origin(self, path: Path, known: dict[str, Origin]) -> Origin:
        file = locate(path, self.store.layout.root)
        if file != file.encode(errors="replace").decode():
            raise InputError(f"The path {file} is not valid UTF-8, so the cases cannot name it.", "Rename the file.")
        name = f"{file}#{self.options.sheet}" if self.options.sheet else file
        return Origin(
            name=name, file=file, options=self.options.over(known[name].options if name in known else Options())
        )

    def file(
        self, change: Change, path: Path, origin: Origin, last: Origin | None, by_date: Callable[[Draft], Split] | None
    ) -> FileReport:
        root = self.store.layout.root
        reading = Reading(self._source(path), origin.options, self.vet, SystemInputs.of(root), ask=True)
        traces = reading.table.traces
        sha = "" if traces else hash_file(path)
        matcher = Matcher(change.index, root, origin.name, self.store.purged(), overwrite=self.overwrite)
        matches = matcher.run(reading, prepared(reading, origin.options, self.store.layout, by_date))
        counts, preview, kept = self._put(change, matches, dated=bool(by_date), native=reading.native)
        vanished = [] if reading.native or (traces and not self.prune) else list(matcher.vanished())
        # A file that format 1 read, and that is still the same, has lost no row: such a case is one read wrongly.
        prune = self.prune or (last is not None and last.joined is None and last.hashes.get(origin.file) == sha)
        for stored in vanished if prune else ():
            draft = Draft.parse(stored.line)
            draft.retired = True
            counts["retired"] += change.put(draft, stored)
        change.flush()
        left = [] if prune else [stored.id for stored in vanished]
        if not reading.native:
            hashes = {} if left or traces or reading.table.linked else {origin.file: sha}
            self.origins.append(
                origin.model_copy(update={"hashes": hashes, "joined": reading.joined, "traces": traces})
            )
        if origin.options.mask and path.resolve().is_relative_to(root.resolve()):
            reading.table.note("The file itself is still unmasked, and lies inside the project. Move it out.")
        self.counts += counts + Counter(skipped=reading.table.skipped)
        return FileReport(
            file=str(path),
            format=reading.table.format,
            rows=len(matcher.claimed),
            mapping=reading.mapping,
            options=origin.options.compact(),
            notes=[*reading.table.notes, *_notes(counts, kept, left)],
            preview=preview,
        )

    def _put(
        self, change: Change, matches: Iterator[Match], *, dated: bool, native: bool
    ) -> tuple[Counter[str], list[dict[str, Any]], list[str]]:
        """Store a file's cases. Return their counts, the first few, and the ids of those kept as corrected."""
        counts, preview, kept = Counter[str](), list[dict[str, Any]](), list[str]()
        for outcome, draft, stored, _ in in_batches(matches):
            if dated and stored and not self.overwrite and (given := Draft.parse(stored.line).given):
                draft.given = given
                outcome = "unchanged" if outcome == "changed" and draft.state == stored.state else outcome
            counts[outcome] += 1
            if outcome == "kept":
                kept.append(draft.id)
            if outcome != "purged":
                change.put(draft, stored)
                if not draft.gradable:
                    counts["ungradable"] += 1
                if draft.retired and not native:
                    counts["still retired"] += 1
                if len(preview) < _PREVIEW:
                    preview.append(draft.data())
        change.flush()
        return counts, preview, kept


def _notes(counts: Counter[str], kept: list[str], vanished: list[str]) -> Iterator[str]:
    if kept:
        yield f"Kept your corrections to {some(kept)}. Add --overwrite to use the file's version instead."
    if vanished:
        yield f"No longer in the file: {some(vanished)}. Add --prune to retire these cases."
    if number := counts["still retired"]:
        yield f"Still retired: {count(number, 'case')}. --overwrite brings them back."
    if number := counts["purged"]:
        yield f"Left out because they were purged: {count(number, 'row')}."
    if number := counts["ungradable"]:
        yield f"{need_review(number)} {REVIEW_STEP}"


def _require_masked_before(index: Index, origin: Origin, last: Origin | None) -> None:
    """Refuse to mask cases that are already stored unmasked, since their earlier revisions would stay as they are."""
    if origin.options.mask and last and not last.options.mask:
        mark = b'"source":' + encode({"file": origin.name})[:-1] + b","
        if ids := [row[0] for row in index.scan("id", "instr(line, ?)", [mark])]:
            raise InputError(
                f"{origin.file} was imported without --mask, and the history of its cases would keep their text.",
                f"Erase them with `tuner dataset purge` ({some(ids, 3)}), and add it with --mask --id-prefix masked-.",
            )
