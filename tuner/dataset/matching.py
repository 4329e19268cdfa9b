"""Matches the rows of a file to stored cases, and tells what importing each would do. Nothing here writes."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from tuner.dataset.index import Index, StoredCase
from tuner.dataset.lines import Draft, derive_id, encode
from tuner.dataset.reading import Reading

Outcome = Literal["added", "changed", "unchanged", "kept", "purged"]
"""`kept`: the source changed, but the case had been corrected here, and the correction stands."""


Match = tuple[Outcome, Draft, StoredCase | None, bool]
"""The outcome, the case as it should be stored, the case as it is, and whether the row moved since its last import."""


@dataclass
class _SameInput:
    """The stored cases that have one input, and so one stem of an id."""

    by_digest: dict[str, deque[StoredCase]] = field(default_factory=lambda: defaultdict(deque))
    """Those that are this file's, or that no other file lays claim to."""
    foreign: dict[str, list[StoredCase]] = field(default_factory=lambda: defaultdict(list))
    by_vars: dict[bytes, deque[StoredCase]] = field(default_factory=lambda: defaultdict(deque))
    spare: deque[StoredCase] = field(default_factory=deque)


class Matcher:
    """Matches one file's rows to stored cases, by id or else by input."""

    def __init__(self, index: Index, root: Path, name: str, purged: set[str], *, overwrite: bool = False) -> None:
        self.claimed: dict[str, int] = {}
        """The row that each case was matched to."""
        self._index = index
        self._root = root
        self._name = name
        self._purged = purged
        self._overwrite = overwrite
        self._empty = index.last() == 0
        self._cleared = not index.db.query("SELECT 1 FROM cases WHERE listed LIMIT 1")
        """Somebody who deleted every line wants to begin again."""
        self._by_stem: dict[str, _SameInput] = {}
        self._copies: dict[str, int] = {}
        self._exists = {name: True}

    def run(self, reading: Reading, drafts: Iterator[tuple[int, Draft]]) -> Iterator[Match]:
        # A row that differs from its stored namesakes waits until the rows that equal them have taken theirs.
        waiting = []
        for number, draft in drafts:
            if not reading.native:
                draft.source = {"file": self._name, "row": number, "digest": draft.digest}
                if draft.given:
                    draft.source["split"] = draft.given
            if draft.id:
                yield from self._by_id(reading, number, draft)
            elif match := self._by_input(number, draft, last_call=False):
                yield match
            else:
                waiting.append((number, draft.line(), draft.named_by))
        for number, line, named_by in waiting:
            if match := self._by_input(number, replace(Draft.parse(line), named_by=named_by), last_call=True):
                yield match
        reading.raise_faults()

    def vanished(self) -> Iterator[StoredCase]:
        """Yield the active cases that came from this file and that no row has claimed."""
        mark = b'"source":' + encode({"file": self._name})[:-1]
        for id, _ in [] if self._empty else self._index.scan("id", "active AND instr(line, ?)", [mark]):
            stored = None if id in self.claimed else self._index.find(id)
            if stored and self._file(Draft.parse(stored.line)) == self._name:
                yield stored

    def _by_id(self, reading: Reading, number: int, draft: Draft) -> Iterator[Match]:
        if draft.id in self.claimed:
            cause = f"the id '{draft.id}' is already used by {reading.table.unit} {self.claimed[draft.id]}."
            return reading.fault(number, cause, "Make the ids differ, or pass --id '' to have tuner make them.")
        self.claimed[draft.id] = number
        if self._empty or (stored := self._index.find(draft.id)) is None:
            yield "purged" if draft.id in self._purged else "added", draft, None, False
        elif reading.native:
            yield self._from_export(draft, stored, reading.revs[draft.id])
        elif (
            self._is_foreign(old := Draft.parse(stored.line))
            and derive_id(old.content) != derive_id(draft.content)
            and not self._overwrite
        ):
            cause = f"the id '{draft.id}' belongs to another case, from {self._file(old)}."
            reading.fault(number, cause, "Keep both with --id-prefix TEXT, or replace the old ones with --overwrite.")
        else:
            yield self._update(draft, stored, old)

    def _by_input(self, number: int, draft: Draft, *, last_call: bool) -> Match | None:
        stem = derive_id(draft.named_by or draft.content)
        if self._empty and stem not in self.claimed and stem not in self._purged:
            draft.id, self.claimed[stem] = stem, number
            return "added", draft, None, False
        same = None if self._empty else self._same_input(stem)
        stored = None
        if same:
            stored = self._take(same.by_digest.get(draft.digest)) or self._same_elsewhere(same, draft)
            if stored is None and draft.named_by:
                stored = self._take(same.by_vars.get(encode(draft.content.get("vars"))))
            if stored is None and same.spare and not last_call:
                return None
            stored = stored or self._take(same.spare)
        digest = Draft("", draft.named_by).digest if draft.named_by else draft.digest
        draft.id = stored.id if stored else self._free_id(stem, digest, known=same is not None)
        self.claimed[draft.id] = number
        if stored:
            return self._update(draft, stored, Draft.parse(stored.line))
        return "purged" if stem in self._purged or draft.id in self._purged else "added", draft, None, False

    def _same_input(self, stem: str) -> _SameInput | None:
        if stem in self._by_stem:
            return self._by_stem[stem]
        if not (members := self._index.with_stem(stem)):
            return None
        same = _SameInput()
        for stored in members:
            old = Draft.parse(stored.line)
            digest = (old.source or {}).get("digest") or old.digest
            if self._is_foreign(old):
                same.foreign[digest].append(stored)
            else:
                same.by_digest[digest].append(stored)
                same.by_vars[encode(old.content.get("vars"))].append(stored)
                same.spare.append(stored)
        if len(members) > 1:
            self._by_stem[stem] = same
        return same

    def _take(self, queue: deque[StoredCase] | None) -> StoredCase | None:
        while queue:
            if (stored := queue.popleft()).id not in self.claimed:
                return stored
        return None

    def _same_elsewhere(self, same: _SameInput, draft: Draft) -> StoredCase | None:
        """Find the case that another file made of the same row, unless the two files are different splits."""
        for stored in same.foreign.get(draft.digest, ()):
            source = Draft.parse(stored.line).source or {}
            if stored.id not in self.claimed and source.get("split", "") == draft.given:
                return stored
        return None

    def _free_id(self, stem: str, digest: str, *, known: bool) -> str:
        id = stem
        while id in self.claimed or (known and self._index.find(id)):
            longer = f"{stem}-{digest[:6]}"
            copy = self._copies[longer] = self._copies.get(longer, 0) + 1
            id = longer if copy == 1 else f"{longer}-{copy}"
        return id

    def _update(self, draft: Draft, stored: StoredCase, old: Draft) -> Match:
        if _feedback(draft) < _feedback(old) and old.gradable and not (draft.gradable or self._overwrite):
            return "unchanged", old, stored, False  # An export without the scores takes back no approval.
        was = old.source or {}
        imported = was.get("digest") or old.digest
        moved, corrected = draft.digest != imported, old.digest != imported or not was
        if not moved and (
            self._is_foreign(old) or (self._file(old) == self._name and was.get("split", "") == draft.given)
        ):
            draft.source = old.source
        if draft.given in ("", was.get("split")) and not (self._overwrite and draft.given):
            draft.given = old.given
        draft.retired = old.retired and not (self._overwrite or self._cleared)
        if corrected and not (self._overwrite or self._cleared) and draft.digest != old.digest:
            draft = Draft(draft.id, old.content, draft.given, draft.retired, draft.source)
            if moved:
                return "kept", draft, stored, moved
        return "unchanged" if draft.state == stored.state else "changed", draft, stored, moved

    def _from_export(self, draft: Draft, stored: StoredCase, rev: int) -> Match:
        old = Draft.parse(stored.line)
        draft.source = old.source
        if draft.given in ("", stored.split):
            draft.given = old.given
        if draft.state == stored.state:
            return "unchanged", old, stored, False
        if rev < stored.rev and not self._overwrite:
            return "kept", old, stored, True
        return "changed", draft, stored, True

    def _file(self, old: Draft) -> str:
        return str((old.source or {}).get("file", ""))

    def _is_foreign(self, old: Draft) -> bool:
        """Return whether a case came from another file that is still there, and so not from this one, renamed."""
        if (name := self._file(old)) not in self._exists:
            self._exists[name] = bool(name) and any(
                file and (self._root / file).exists() for file in (name, name.rpartition("#")[0])
            )
        return name != self._name and self._exists[name]


def _feedback(draft: Draft) -> int:
    return len(draft.content.get("logged", {}).get("feedback", ()))
