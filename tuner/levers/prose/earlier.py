"""What the lever's earlier drafts are still good for: as lessons for the analyst, and as parents to build on."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from tuner.core.errors import TunerError
from tuner.core.protocols import Candidate
from tuner.core.system import System
from tuner.core.text import some
from tuner.levers.prose.editable import EditableProse, Prose, size
from tuner.levers.prose.prompts import lines, quoted, tag
from tuner.levers.without_examples import apart_from_examples
from tuner.systems.bounds import parse_manifest

_RECENT = 8
_LONGEST_CHANGE = 1500


class EarlierDrafts:
    """The lever's latest candidates, seen from the prose of `editable`."""

    def __init__(self, candidates: Sequence[Candidate], editable: EditableProse) -> None:
        self._editable = editable
        self._own = [candidate for candidate in candidates if candidate.lever == "prose"]
        self._recent = self._own[-_RECENT:]
        self._refused = [c for c in candidates if c not in self._recent and _is_refused(c) and _reason(c)][-_RECENT:]
        self._read: dict[str, Prose | None] = {}

    @property
    def broken(self) -> list[str]:
        """The train cases that the latest drafts lost, the newest first."""
        return list(dict.fromkeys(id for candidate in reversed(self._recent) for id in candidate.broke))

    @property
    def last_kept(self) -> Candidate | None:
        return next((candidate for candidate in reversed(self._own) if candidate.state == "kept"), None)

    def parent(self) -> Candidate | None:
        """Choose a draft to build on: one that was not kept, although it won on train cases and did no harm.

        The gate sees a rare gain only faintly, so such gains add up from draft to draft until it does.
        """
        used = {candidate.builds_on for candidate in self._own}
        harmless = (c for c in self._on_this_prose if len(c.lost) <= len(c.gained) and not c.why.startswith("vetoed"))
        sound = [c for c in harmless if c.train_gain > 0 and c.number not in used and not _is_refused(c)]
        return max(sound, key=lambda c: (c.state == "dropped" and c.gated, c.train_gain, c.number), default=None)

    def outdone(self, head: System) -> Candidate | None:
        """Find the draft that passed the gate and lost to another lever's, and has yet to be gated on top of that."""
        tried = [self.prose(c.hash) for c in self._on_this_prose if c.parent == head.hash]
        passed = (
            c for c in reversed(self._on_this_prose) if c.state == "dropped" and c.gated and c.parent != head.hash
        )
        return next((candidate for candidate in passed if self.prose(candidate.hash) not in tried), None)

    def repeated(self, prose: Prose) -> Candidate | None:
        """Find the candidate that was tried with this same prose, and rejected."""
        tried = (c for c in self._on_this_prose if c.state == "rejected" and (c.gated or c.mended or c.broke))
        return next((candidate for candidate in tried if self.prose(candidate.hash) == prose), None)

    def describe(self, numbers: Mapping[str, int], shown: Prose, missed: Collection[str]) -> str:
        """Tell what each won and lost. One that is not in `shown` but wins some of these misses comes with its text."""
        with_text = self._on_this_prose[-2:] + self._useful(missed)
        told = [tag("earlier", quoted(f"{c.summary}. {_outcome(c)}"), name=c.label) for c in self._refused]
        for candidate in self._recent:
            before, after = self.prose(candidate.parent), self.prose(candidate.hash)
            facts = [f"{candidate.summary}.", _outcome(candidate)]
            if candidate.mended or candidate.broke:
                won, lost = (_numbered(ids, numbers) for ids in (candidate.mended, candidate.broke))
                facts.insert(1, f"On train cases it won {won} and lost {lost}.")
            changes = ""
            if after == shown:
                facts.append("Its prose is the one shown above.")
            elif after and before and candidate in with_text:
                changes = _diff(before, after, context=0)
                changes = changes[:_LONGEST_CHANGE] + ("\n…" if len(changes) > _LONGEST_CHANGE else "")
            body = lines(quoted(" ".join(facts)), tag("changes", quoted(changes)))
            told.append(tag("earlier", body, name=candidate.label, bytes=size(after) if after else ""))
        return lines(*told)

    def diffs(self) -> dict[str, str]:
        sides = {c.label: (self.prose(c.parent), self.prose(c.hash)) for c in self._recent}
        return {label: _diff(before, after, context=3) for label, (before, after) in sides.items() if before and after}

    def prose(self, hash: str) -> Prose | None:
        """Read the prose of a system, or return None if its files are gone."""
        if hash not in self._read:
            objects = self._editable.system.objects
            try:
                system = System(parse_manifest(hash, objects.read(hash)), objects)
                self._read[hash] = self._editable.read(apart_from_examples(system)[0])
            except TunerError:
                self._read[hash] = None
        return self._read[hash]

    @cached_property
    def _on_this_prose(self) -> list[Candidate]:
        """The drafts that were made for the prose that is in place, and not kept."""
        unkept = (c for c in self._recent if c.state != "kept" and c.role != "trim" and self.prose(c.hash))
        return [candidate for candidate in unkept if self.prose(candidate.parent) == self._editable.prose]

    def _useful(self, missed: Collection[str]) -> list[Candidate]:
        """Pick the latest draft that wins the most of these misses, if that is more than chance would give it."""
        wins = {c.number: sum(id in missed for id in c.mended) for c in self._recent if c.state != "kept"}
        best = max(wins, key=lambda number: (wins[number], number), default=0)
        return [c for c in self._recent if c.number == best and wins[best] > 1]


def _is_refused(candidate: Candidate) -> bool:
    return candidate.approval is not None and not candidate.approval.approved


def _reason(candidate: Candidate) -> str:
    return f" They said: {candidate.approval.reason}" if candidate.approval and candidate.approval.reason else ""


def _outcome(candidate: Candidate) -> str:
    """Say what became of a candidate, without the gate's own words, which may name held-out cases."""
    if _is_refused(candidate):
        return f"It passed the last test, but the person in charge read it and rejected it.{_reason(candidate)}"
    if candidate.why.startswith("vetoed"):
        return "It was not kept, since it broke cases that the prose before it got right, and that must not be lost."
    if not candidate.gated:
        return f"It was not kept: {candidate.why}."
    verdict = {"kept": "was kept", "dropped": "lost to another change"}.get(candidate.state, "was not kept")
    read = f" The person in charge approved it.{reason}" if (reason := _reason(candidate)) else ""
    return f"At the last test it won {len(candidate.gained)} and lost {len(candidate.lost)}, and {verdict}.{read}"


def _numbered(ids: Sequence[str], numbers: Mapping[str, int]) -> str:
    shown = sorted(numbers[id] for id in ids if id in numbers)
    return f"{len(ids)} (among them n={some(shown, 20)})" if shown else str(len(ids))


def _diff(before: Prose, after: Prose, context: int) -> str:
    names = dict.fromkeys([*before, *after])
    sides = ((name, before.get(name, "").splitlines(), after.get(name, "").splitlines()) for name in names)
    diff = (
        line for name, old, new in sides for line in difflib.unified_diff(old, new, name, name, n=context, lineterm="")
    )
    return "\n".join(line for line in diff if context or line.startswith("+"))
