"""Finds a case's text wherever it was copied to, and takes the case out of dataset/."""

import copy
import json
import mmap
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tuner.dataset import revisions
from tuner.dataset.files import now
from tuner.dataset.lines import encode
from tuner.dataset.modes import without_cases
from tuner.dataset.ratings import Rating, RatingStore
from tuner.dataset.store import CaseStore
from tuner.storage import durable
from tuner.storage.logs import append_rows, encode_row, read_rows

MARK = b"(purged)"
_IDENTIFYING = re.compile(r"[\d@]|[^\0-\x7f]")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_QUOTED = 60
"""Feedback and summaries quote the start of a long text."""
_STRUCTURE = ("role", "type", "id", "tool_call_id")


class Traces:
    """Finds and redacts the texts that only these cases have, in any revision. A shared label or phrase is left."""

    def __init__(self, store: CaseStore, ids: Collection[str]) -> None:
        self.shared_with: list[str] = []
        """Other cases that hold one of their whole inputs, or its last turn."""
        self.since: dict[str, str] = {}
        """Each text, with the time from which a case has had it."""
        inputs, asked = set[str](), set[str]()
        dated: list[tuple[str, str]] = []
        ratings = [row for row in RatingStore(store).rows() if isinstance(row, Rating)]
        for id in ids:
            for revision in store.history(id):
                case, said = revision.case, revision.case.get("input")
                # The next case of a conversation repeats this one's last turn.
                inputs.update(_strings(said[-1:] if isinstance(said, list) else said))
                turns = [turn for turn in said if turn.get("role") != "system"] if isinstance(said, list) else said
                setup = {name: part for name, part in case.get("setup", {}).items() if name != "tools"}
                logged = [case.get("logged", {}).get(name) for name in ("messages", "error", "feedback")]
                asked.update(_strings([turns, case.get("vars"), setup]))
                found = _strings([*(case.get(n) for n in ("input", "expected", "vars", "rubric", "setup")), logged])
                dated += [(revision.at, text) for text in found if text != case.get("class")]
            notes = [(note.at, note.text.strip()) for note in store.notes(id)]
            notes += [(f"{row.at[:19]}Z", row.note.strip()) for row in ratings if row.case == id]
            asked.update(text for _, text in notes)
            dated += notes
        for at, text in sorted(dated, reverse=True):
            self.since |= dict.fromkeys([text, " ".join(text.split())[:_QUOTED].strip()], at)
        texts = set(self.since)
        quoted = {text: encode(text)[1:-1] for text in texts if _is_telling(text)}
        for id, line, _ in store.read(lambda index: index.scan("id, line")):
            if id not in ids and (common := [text for text, form in quoted.items() if form in line]):
                self.shared_with += [id] if inputs.intersection(common) else []
                quoted = {text: form for text, form in quoted.items() if text not in common or text in inputs}
                texts.difference_update(common)
        self.since = {text: self.since[text] for text in texts & quoted.keys()}
        question = " ".join(" ".join(asked).split())
        self.answers = {text for text in self.since if " ".join(text.split()) not in question}
        """The texts that say how to reply, and repeat nothing from the input: answers, rubrics and instructions."""
        self._forms = _forms_of(self.since)

    def only(self, texts: Collection[str]) -> "Traces":
        """Return a copy that looks for these of the texts alone."""
        fewer = copy.copy(self)
        fewer._forms = _forms_of(texts)
        return fewer

    def are_in(self, data: bytes | mmap.mmap) -> bool:
        return any(data.find(form) >= 0 for form in self._forms)

    def are_in_file(self, path: Path) -> bool:
        with suppress(FileNotFoundError, ValueError), path.open("rb") as file:  # An empty file cannot be mapped.
            return self.are_in(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return False

    def redact(self, data: bytes) -> bytes:
        for form in self._forms:
            data = data.replace(form, MARK)
        return data


def erase(store: CaseStore, ids: Collection[str], traces: Traces) -> None:
    """Remove cases from the files of dataset/. After a kill they are whole or retired, and a second call finishes."""
    files = store.files
    with store.lock():
        kept = store.read(lambda index: index.scan("id, line", "listed"))
        if fresh := sorted(set(ids) - store.purged()):
            append_rows(files.purged, [{"id": id, "at": now()} for id in fresh])
        with durable.replacing(files.cases) as file:
            file.writelines(line + b"\n" for id, line, _ in kept if id not in ids)
        store.drop_index()
        for log, names_case in ((files.notes, "id"), (files.ratings, "case"), (files.audits, "case")):
            if log.exists():
                rows = [encode_row(row) + b"\n" for row in read_rows(log) if row[names_case] not in ids]
                durable.write_atomic(log, traces.redact(b"".join(rows)))
        if files.modes.exists():
            rows = [encode_row(row) + b"\n" for row in without_cases(read_rows(files.modes), ids)]
            durable.write_atomic(files.modes, traces.redact(b"".join(rows)))
        for litter in files.folder.glob(f".*{durable.TEMP_SUFFIX}"):
            durable.remove(litter)
        with durable.replacing(files.revisions) as file:
            file.writelines(
                encode(row) + b"\n" for _, row in revisions.rows(files.revisions) if row["case"]["id"] not in ids
            )


def _is_telling(text: str) -> bool:
    """Return whether a text identifies its case. A plain word, a label or a date is found in unrelated things too."""
    if len(text) >= 12 and " " in text:
        return True
    return len(text.encode()) >= 8 and bool(_IDENTIFYING.search(text)) and not _DATE.fullmatch(text)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value.strip()
    elif isinstance(value, dict):
        yield from _strings([item for name, item in value.items() if name not in _STRUCTURE])
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)


def _forms_of(texts: Collection[str]) -> list[bytes]:
    return sorted({form for text in texts for form in _spellings(text)}, key=len, reverse=True)


def _spellings(text: str) -> set[bytes]:
    """Return a text's bytes as it stands, in JSON, and in JSON inside JSON."""
    forms = {text}
    for _ in range(2):
        forms |= {json.dumps(form, ensure_ascii=ascii)[1:-1] for form in forms for ascii in (True, False)}
    return {form.encode() for form in forms}
