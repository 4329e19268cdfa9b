"""Finds and mends damaged lines in the logs, and in cases.jsonl."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tuner.core.layout import Layout
from tuner.core.record import Record
from tuner.core.text import count, marked_encoding, some
from tuner.dataset import revisions
from tuner.dataset.audits import item_fault
from tuner.dataset.files import Files
from tuner.dataset.lines import encode
from tuner.dataset.modes import mode_fault
from tuner.dataset.options import Origin
from tuner.dataset.ratings import rating_fault
from tuner.dataset.store import Note
from tuner.dataset.verify import purged_fault, revision_fault, split_fault
from tuner.levers.prose.analysis_store import Analysis, AnalysisStore
from tuner.storage import durable
from tuner.storage.aside import Aside
from tuner.storage.logs import Check, fault_of, parse_row, record_fault, torn_line
from tuner.systems.evidence import evidence_fault
from tuner.systems.git import committed
from tuner.systems.history import Version


def _logs(layout: Layout) -> dict[Path, Check]:
    """List the logs that exist, each with the check of its rows."""

    def of(record: type[Record], noun: str) -> Check:
        return partial(record_fault, record, noun)

    files = Files(layout.dataset)
    checks = {
        layout.systems / "systems.jsonl": of(Version, "a version"),
        layout.systems / "evidence.jsonl": evidence_fault,
        files.revisions: revision_fault,
        files.splits: split_fault,
        files.notes: of(Note, "a note"),
        files.ratings: rating_fault,
        files.audits: item_fault,
        files.modes: mode_fault,
        files.sources: of(Origin, "a source of cases"),
        files.purged: purged_fault,
        **dict.fromkeys(AnalysisStore.in_project(layout).paths(), of(Analysis, "an analysis")),
    }
    return {path: check for path, check in checks.items() if path.is_file()}


def _faults(path: Path, check: Check) -> dict[int, str]:
    """Say what is wrong with each damaged line, but for a last one that was cut short."""
    found = {}
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            row = parse_row(line)
            if line.strip() and (row is not None or line.endswith(b"\n")) and (fault := fault_of(row, path, check)):
                found[number] = fault
    return found


def check_logs(layout: Layout, *, torn: bool) -> Iterator[str]:
    """Yield a sentence for each damaged log, which begins with the log's name if that cannot be read.

    A last line that was cut short counts only with `torn`: beside a writer it merely looks so.
    """
    for path, check in _logs(layout).items():
        name = path.relative_to(layout.root).as_posix()
        if faults := _faults(path, check):
            (first, fault), *others = faults.items()
            more = f" Also damaged: line {some([number for number, _ in others])}." if others else ""
            yield f"{name}, line {first}, {fault}.{more}"
        if torn and torn_line(path):
            yield f"The last line of {name} was cut short."


def mend_logs(layout: Layout, aside: Aside) -> Iterator[str]:
    """Mend the logs and cases.jsonl, and yield a sentence for each change. The caller holds every lock."""
    for path, check in _logs(layout).items():
        if torn_line(path):
            yield _mend_end(layout, path, aside)
        if faults := _faults(path, check):
            yield from _mend_lines(layout, path, check, [number - 1 for number in faults], aside)
    yield from _mend_history(layout, aside)
    yield from _mend_cases(layout, aside)


def _mend_lines(layout: Layout, path: Path, check: Check, places: list[int], aside: Aside) -> Iterator[str]:
    """Put damaged lines back from git, or else move them aside.

    A log only grows, so where git's copy agrees up to a damaged line, its next line is the good one.
    """
    name, lines = path.relative_to(layout.root).as_posix(), path.read_bytes().split(b"\n")
    copy, present = committed(layout.root, name).split(b"\n"), set(lines)
    damaged, dropped = [], set()
    for place in places:
        line, twin = lines[place], copy[place] if copy[:place] == lines[:place] and place < len(copy) else b""
        if twin not in present and not fault_of(parse_row(twin), path, check):
            lines[place] = twin
        elif _is_irreplaceable(layout, path, line):
            continue
        else:
            dropped.add(place)
        damaged.append(line + b"\n")
    if damaged:
        aside.write(path, b"".join(damaged))
        durable.write_atomic(path, b"\n".join(line for place, line in enumerate(lines) if place not in dropped))
        back = f", and put {len(damaged) - len(dropped):,} back from git" if len(damaged) > len(dropped) else ""
        yield f"Moved {count(len(damaged), 'damaged line')} out of {name}{back}."


def _is_irreplaceable(layout: Layout, path: Path, line: bytes) -> bool:
    """Say whether a damaged line must stay.

    Without it, what was purged would come back, held-out cases be dealt anew, or a later proof be too lenient.
    """
    files = Files(layout.dataset)
    return path in (files.purged, files.splits) or bool(re.search(rb'"kind": "(purge|proof|look|used)"', line))


def _mend_end(layout: Layout, path: Path, aside: Aside) -> str:
    name, torn = path.relative_to(layout.root).as_posix(), torn_line(path)
    aside.write(path, torn)
    whole = committed(layout.root, name)
    if len(whole) > path.stat().st_size and whole.endswith(b"\n") and whole.startswith(path.read_bytes()):
        durable.write_atomic(path, whole)
        return f"Put the end of {name} back from git."
    durable.truncate(path, path.stat().st_size - len(torn))
    return f"Moved the incomplete last line out of {name}."


def _mend_history(layout: Layout, aside: Aside) -> Iterator[str]:
    """Put altered and missing rows of the history back from git. A row is known by its hash, so that is safe."""
    path = layout.systems / "systems.jsonl"
    rows = _versions(path.read_bytes() if path.exists() else b"")
    ids = {version.id for version, _ in rows}
    if all(version.id == version.content_id and version.follows in {*ids, None} for version, _ in rows):
        return
    copies = _versions(committed(layout.root, "systems/systems.jsonl"))
    good = {version.id: (version, line) for version, line in copies if version.id == version.content_id}
    lines, labels = list[bytes](), list[str]()
    for version, line in rows:
        if version.id != version.content_id and (copy := good.get(version.id) or good.get(version.content_id)):
            aside.write(path, line + b"\n")
            version, line = copy
            ids.add(version.id)
            labels.append(version.version)
        chain = [line]
        while version.follows in good and version.follows not in ids:
            version, line = good[version.follows]
            ids.add(version.id)
            labels.append(version.version)
            chain.append(line)
        lines += reversed(chain)
    if labels:
        durable.write_atomic(path, b"".join(line + b"\n" for line in lines))
        yield f"Put the row of {some(sorted(labels))} back in systems/systems.jsonl from git."


def _versions(data: bytes) -> list[tuple[Version, bytes]]:
    found = []
    for line in data.split(b"\n"):
        row = parse_row(line) or {}
        row.pop("format", None)
        if not record_fault(Version, "a version", row):
            found.append((Version.model_validate(row), line))
    return found


def _mend_cases(layout: Layout, aside: Aside) -> Iterator[str]:
    """Move a torn last line out of cases.jsonl, and put back the cases that went with the end of the file.

    They would pass for deleted, so their last revisions take their place.
    """
    files = Files(layout.dataset)
    if not (torn := torn_line(files.cases)) or marked_encoding((data := files.cases.read_bytes())[:4]):
        return
    if parse_row(torn.decode("latin-1").encode()) is not None:  # A whole line, from an editor that writes no UTF-8.
        return
    kept = data[: -len(torn)]
    listed = {
        str(row.get("id"))
        for line in kept.split(b"\n")
        if (row := parse_row(line.decode("utf-8-sig", "replace").encode()))
    }
    heads = sorted((offset, id) for id, (_, _, offset) in revisions.heads(files.revisions).items() if id not in listed)
    lost = [
        case for offset, _ in heads if (case := revisions.case_at(files.revisions, offset)).get("status") != "retired"
    ]
    aside.write(files.cases, torn)
    durable.write_atomic(files.cases, kept + b"".join(encode(case) + b"\n" for case in lost))
    yield "Moved the incomplete last line out of dataset/cases.jsonl."
    if lost:
        yield f"Put {count(len(lost), 'case')} back from their revisions: {some([case['id'] for case in lost])}."
