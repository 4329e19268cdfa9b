"""`evidence.jsonl`: outcomes by case, rejections, proofs and tags. It holds no case's text, and travels with git."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from tuner.core.layout import Layout
from tuner.core.tries import Try
from tuner.storage.locks import locked
from tuner.storage.logs import append_rows, read_rows


class Outcome(NamedTuple):
    basis: str
    """Of the case and its graders. Outcomes on different bases are not comparable."""
    score: float


class Evidence:
    def __init__(self, layout: Layout) -> None:
        self.path = layout.systems / "evidence.jsonl"
        self._lock = layout.local / "evidence.lock"

    def lock(self) -> AbstractContextManager[None]:
        return locked(self._lock, wait=60, busy="Another process is writing evidence.jsonl.")

    def rows(self, *kinds: str) -> Iterator[dict[str, Any]]:
        return (row for row in read_rows(self.path) if row.get("kind") in kinds)

    def add(self, kind: str, row: Mapping[str, Any]) -> None:
        with self.lock():
            append_rows(self.path, [{"kind": kind, **row}])

    def add_once(self, kind: str, row: Mapping[str, Any]) -> None:
        """For the loop, which may come to the same point again after a kill."""
        if {"kind": kind, **row} not in self.rows(kind):
            self.add(kind, row)

    def look_number(self, identity: str, cases: Iterable[str]) -> int:
        """Each proof on any of these cases counts, by a run or by `compare`, but the same look again does not."""
        ids = set(cases)
        earlier = (row["id"] for row in self.rows("proof", "look") if not ids.isdisjoint(row["on"]))
        return list(dict.fromkeys([*earlier, identity])).index(identity) + 1

    @property
    def tags(self) -> dict[str, str]:
        """Each tag, with the id of its version's row."""
        latest = {row["name"]: row["version"] for row in self.rows("tag")}
        return {name: version for name, version in latest.items() if version}

    @property
    def purged(self) -> set[str]:
        """The objects that were deleted because they held a purged case."""
        return {sha for row in self.rows("purge") for sha in row["objects"]}

    @cached_property
    def outcomes(self) -> defaultdict[str, dict[str, Outcome]]:
        """By system and case: the latest."""
        found: defaultdict[str, dict[str, Outcome]] = defaultdict(dict)
        for row in self.rows("outcomes"):
            found[row["system"]].update((case, Outcome(*outcome)) for case, outcome in row["cases"].items())
        return found

    def add_outcomes(self, tries: Iterable[Try], split: str | None = None) -> None:
        """Of one system. `split` says that these are the cases by which `log` should now score that split."""
        by_case, system = defaultdict(list), ""
        for result in tries:
            system = result.system
            if not result.failed:
                by_case[result.case].append(result)
        new = {case: Outcome(r[0].basis, round(fmean(t.value for t in r), 6)) for case, r in by_case.items()}
        if moved := {case: outcome for case, outcome in new.items() if self.outcomes[system].get(case) != outcome}:
            self.add("outcomes", {"system": system, "cases": moved})
            self.outcomes[system].update(moved)
        if split and new and (bases := {case: outcome.basis for case, outcome in new.items()}) != self.yardstick(split):
            self.add("yardstick", {"split": split, "cases": bases})

    def yardstick(self, split: str) -> dict[str, str]:
        """The cases that a split was last measured on, each with its basis."""
        return next((row["cases"] for row in reversed(list(self.rows("yardstick"))) if row["split"] == split), {})

    def score(self, system: str, yardstick: Mapping[str, str]) -> float | None:
        """None unless the system has an outcome for every one of those cases."""
        known = self.outcomes[system]
        if not yardstick or any(case not in known or known[case].basis != basis for case, basis in yardstick.items()):
            return None
        return fmean(known[case].score for case in yardstick)
