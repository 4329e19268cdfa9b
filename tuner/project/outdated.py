"""Finds the recorded proofs and scores that no longer stand. It runs no code of the project."""

import sqlite3
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from tuner.core.case import SPLITS, Case
from tuner.core.config.variables import load_environment
from tuner.core.errors import TunerError
from tuner.core.hashing import digest
from tuner.core.protocols import Context
from tuner.evaluation.heldout import barred
from tuner.evaluation.proof import unit_of
from tuner.graders.grading import Grading
from tuner.loop.workspace import Workspace
from tuner.systems.evidence import Evidence

_HELD_OUT = ("dev", "test")
_UNREADABLE = (TunerError, OSError, sqlite3.Error)


class Today:
    """Holds recorded evidence against today's cases, graders and rules."""

    def __init__(self, workspace: Workspace, evidence: Evidence) -> None:
        self._workspace = workspace
        self._evidence = evidence
        self._cases: dict[str, dict[str, Case]] = {}

    def proofs(self, *, only_last: bool = False) -> list[dict[str, Any]]:
        """Return the proofs, oldest first, with today's labels of their versions and whether each is `outdated`.

        `only_last` keeps the last one, and those just before it that compare the same two versions.
        """
        history, found = self._workspace.versions.history, list[tuple[dict[str, Any], dict[str, str]]]()
        bases: dict[str, dict[str, str]] = {}
        for row in self._evidence.rows("outcomes", "proof"):
            if row["kind"] == "outcomes":
                bases.setdefault(row["system"], {}).update((id, basis) for id, (basis, _) in row["cases"].items())
                continue
            if only_last and any((old["first"], old["last"]) != (row["first"], row["last"]) for old, _ in found):
                found = []
            then = bases.get(last.hash, {}) if (last := history.row(row["last"])) else {}
            found.append((row, {id: then.get(id, "") for id in set(row["on"]).difference(row["proof"]["unresolved"])}))
        return [
            row["proof"]
            | {end: version.version for end in ("first", "last") if (version := history.row(row[end]))}
            | {"outdated": not self._stand("test", scored) or self._is_barred(row)}
            for row, scored in found
        ]

    def is_outdated(self, split: str) -> bool:
        """Return whether the cases or graders of a split's recorded scores have changed."""
        return not self._stand(split, self._evidence.yardstick(split))

    def _stand(self, split: str, bases: Mapping[str, str]) -> bool:
        """Return whether these cases are still in that split, each with the text and graders that it was scored on."""
        try:
            return all(
                (case := self._of_split(split).get(id)) and digest(case.key, self._grading.fingerprint(case)) == basis
                for id, basis in bases.items()
            )
        except _UNREADABLE:  # What cannot be read is not known to stand.
            return False

    def _is_barred(self, row: Mapping[str, Any]) -> bool:
        """Return whether a proof claims a gain or a margin on cases that today's rules would not let it use so."""
        if row["proof"]["verdict"] != "better" and not row["proof"].get("within_margin"):
            return False
        store, versions, on = self._workspace.cases, self._workspace.versions, set(row["on"])
        try:
            cases = store.with_units(self._of_split("test").values())
            ends = [versions.system(v.hash) for end in ("first", "last") if (v := versions.history.row(row[end]))]
            out = barred(store, self._evidence, cases, ends[0], ends[-1]) if ends else {}
        except _UNREADABLE:  # A version that has lost its files was proved all the same.
            return False
        # Format 1, whose rows have no checksum, took each near-duplicate for evidence of its own.
        counted = {(case.group or case.twin_key): unit_of(case) for case in cases if case.id in on}
        inflated = "sum" not in row and len(set(counted.values())) < len(counted)
        return inflated or any(not on.isdisjoint(ids) for ids in out.values())

    def _of_split(self, split: str) -> dict[str, Case]:
        """Return a split's cases by id. One with a near-duplicate in another split is no dev or test case."""
        if split not in self._cases:
            store, only = self._workspace.cases, next((name for name in SPLITS if name == split), None)
            contested = {entry.id for entry in store.entries(only) if entry.contested} if only in _HELD_OUT else ()
            self._cases[split] = {case.id: case for case in store.cases(only) if case.id not in contested}
        return self._cases[split]

    @cached_property
    def _grading(self) -> Grading:
        load_environment(self._workspace.layout.root)  # The judge's name may be a variable.
        return Grading(Context(self._workspace.layout.root, self._workspace.settings), self._workspace.graders)
