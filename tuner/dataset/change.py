"""Records changes to the cases, all or nothing, whether a command made them or a hand edit.

Replacing cases.jsonl is the commit. The logs and the index follow, and after a kill they catch up with it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from tuner.core.errors import InputError, TunerError
from tuner.core.text import count, decode, decode_strictly, marked_encoding, some
from tuner.dataset import revisions, split_log
from tuner.dataset.files import Files, firm_signature, signature
from tuner.dataset.index import Index, StoredCase, pages
from tuner.dataset.lines import Draft
from tuner.dataset.merging import settle
from tuner.dataset.revisions import Head
from tuner.storage import durable

_BATCH = 500
_MARKERS = (b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||")
_SOURCE = {"file": str, "row": int, "digest": str, "split": str}


class Change:
    """Collects added and replaced cases, and commits them together. Needs the dataset's lock and a transaction."""

    def __init__(self, index: Index, files: Files, by: str) -> None:
        self.index = index
        self._files = files
        self._by = by
        self._start = self._last = index.last()
        self._replaced: dict[int, str] = {}
        self._waiting: list[tuple[int, Draft, int, bool]] = []
        self._touched = False

    def put(self, draft: Draft, stored: StoredCase | None) -> bool:
        """Add a case, or replace `stored`. Return whether that makes a revision: a new source alone does not."""
        revised = stored is None or stored.state != draft.state
        if stored is None:
            self._last += 1
            self._waiting.append((self._last, draft, 1, True))
        elif revised or stored.line != draft.line():
            self._waiting.append((stored.pos, draft, stored.rev + revised, stored.listed or not draft.retired))
            if revised:
                self._replaced[stored.pos] = stored.state
        if len(self._waiting) >= _BATCH:
            self.flush()
        return revised

    def commit(self) -> bool:
        self.flush()
        if not self._touched:
            return False
        written = _write_cases(self.index, self._files, self.index.facts()["cases"])
        if self._replaced or self._last > self._start:
            added = ((state, "", line) for state, line, _ in self.index.scan("state, line", after=self._start))
            revisions.append(
                self._files.revisions, self._by, chain(_changes(self.index, self._replaced.items()), added)
            )
        split_log.update(self.index, self._files.splits)
        self.index.record(cases=written)
        return True

    def flush(self) -> None:
        if self._waiting:
            self.index.put(self._waiting)
            self._waiting, self._touched = [], True


def _write_cases(index: Index, files: Files, expected: str) -> str:
    """Write cases.jsonl from the index, unless it has moved from the signature `expected`. Return the new one."""
    with durable.replacing(files.cases) as file:
        file.writelines(index.text())
        if signature(files.cases) != expected:
            raise TunerError(
                f"{files.cases} was edited while tuner was changing it. Your edit was kept.", "Run the command again."
            )
    return firm_signature(files.cases)


def rebuild(index: Index, files: Files) -> list[str]:
    """Build the index from dataset/, record what a hand edit or a merge changed, and return notices for the user.

    Call it inside a transaction, under the dataset's lock.
    """
    read = firm_signature(files.cases)
    heads = revisions.heads(files.revisions)
    index.clear()
    repeats: dict[str, list[tuple[int, Draft]]] = defaultdict(list)
    for page in pages(_first_lines(files.cases, heads, repeats)):
        index.put((number, draft, _rev(draft, heads), True) for number, draft in page)
    _choose(index, files, heads, repeats)
    edits = [
        (pos, heads[id][1] if id in heads else "")
        for id, state, pos in index.scan("id, state")
        if id not in heads or heads[id][1] != state
    ]
    deleted = _retire_deleted(index, files, heads)
    del heads
    if repeats:
        read = _write_cases(index, files, read)
    if edits or deleted:
        revisions.append(files.revisions, "hand", _changes(index, edits + deleted))
    split_log.load(index, files.splits)
    split_log.update(index, files.splits)
    index.record(cases=read, variables=repr(index.variables))
    added = sum(not before for _, before in edits)
    parts = {"added": added, "changed": len(edits) - added, "deleted, and so retired": len(deleted)}
    told = ", ".join(f"{count(number, 'case')} {verb}" for verb, number in parts.items() if number)
    return [f"Recorded edits of dataset/cases.jsonl: {told}."] if told else []


def _first_lines(
    path: Path, heads: dict[str, Head], repeats: dict[str, list[tuple[int, Draft]]]
) -> Iterator[tuple[int, Draft]]:
    """Yield the first line of each id, and put later ones in `repeats`."""
    met = set()
    for number, line in enumerate(_lines(path), 1):
        if not line.strip():
            continue
        try:
            draft = _read_line(line, heads)
        except InputError as error:
            hint = error.hint or "Fix that line."
            raise InputError(f"dataset/cases.jsonl, line {number}: {error.message}", hint) from None
        if draft.id in met:
            repeats[draft.id].append((number, draft))
        else:
            met.add(draft.id)
            yield number, draft


def _lines(path: Path) -> Iterator[bytes]:
    if not path.exists():
        return
    with path.open("rb") as file:
        if marked_encoding(file.peek(4)[:4]):
            yield from decode(file.read()).encode().split(b"\n")
        else:
            for number, line in enumerate(file, 1):
                yield line if line.isascii() else decode_strictly("dataset/cases.jsonl", line, number).encode()


def _read_line(line: bytes, heads: dict[str, Head]) -> Draft:
    if line.startswith(_MARKERS):
        raise InputError(
            "git left a conflict marker.",
            "Delete the marker lines and keep the cases from both sides. tuner will tell you if any conflict.",
        )
    try:
        data = from_json(line)
    except ValueError as error:
        cause = str(error).replace("line 1 ", "").replace(" at line 2 column 0", "")
        raise InputError(f"not valid JSON ({cause}).", "Each case is one JSON object on one line.") from None
    if not isinstance(data, dict):
        raise InputError("not a JSON object.", 'A case looks like {"input": "…", "expected": "…"}.')
    # A line that is its latest revision was checked when it was recorded.
    draft = Draft.unchecked(dict(data))
    known = isinstance(draft.id, str) and draft.id in heads and data.get("status", "retired") == "retired"
    if known and heads[draft.id][1] == draft.state and _is_source(draft.source):
        return draft
    return Draft.checked(data)


def _is_source(source: Any) -> bool:
    if not isinstance(source, dict):
        return source is None
    return "file" in source and all(type(value) is _SOURCE.get(name) for name, value in source.items())


def _rev(draft: Draft, heads: dict[str, Head]) -> int:
    rev, state, _ = heads.get(draft.id, (0, "", 0))
    return rev + (state != draft.state)


def _choose(index: Index, files: Files, heads: dict[str, Head], repeats: dict[str, list[tuple[int, Draft]]]) -> None:
    """Pick one of the lines that a union merge left for an id. The log tells a replaced line from a real conflict."""
    logs = revisions.of_cases(files.revisions, repeats) if repeats else {}
    conflicts = []
    for id, later in repeats.items():
        first = index.find(id)
        assert first is not None
        states = {draft.state: (number, draft) for number, draft in [(first.pos, Draft.parse(first.line)), *later]}
        live = settle([draft for _, draft in states.values()], logs[id])
        if len(live) > 1:
            conflicts.append(f"'{id}' on lines {' and '.join(str(states[draft.state][0]) for draft in live)}")
        index.put([(first.pos, live[0], _rev(live[0], heads), True)])
    if conflicts:
        raise InputError(
            f"dataset/cases.jsonl holds differing versions of a case: {some(conflicts)}.",
            "Two branches changed it, or a line was copied. Delete the line that you do not want, or give it a new id.",
        )


def _retire_deleted(index: Index, files: Files, heads: dict[str, Head]) -> list[tuple[int, str]]:
    """Index the cases that have no line any more. Return the place and former state of those not yet retired."""
    gone = dict(heads)
    for row in index.scan("id"):
        gone.pop(row[0], None)
    deleted = []
    for pos, (rev, state, offset) in enumerate(gone.values(), index.last() + 1):
        draft = Draft.unchecked(revisions.case_at(files.revisions, offset))
        if fresh := not draft.retired:
            deleted.append((pos, state))
        draft.retired = True
        index.put([(pos, draft, rev + fresh, False)])
    return deleted


def _changes(index: Index, edits: Iterable[tuple[int, str]]) -> Iterator[tuple[str, str, bytes]]:
    for pos, before in edits:
        state, line = index.db.query("SELECT state, line FROM cases WHERE pos = ?", [pos])[0]
        yield state, before, line
