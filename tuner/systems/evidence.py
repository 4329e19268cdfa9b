"""`evidence.jsonl`: outcomes by case, rejections, proofs and tags. It holds no case's text, and travels with git."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from tuner.core.fingerprints import is_known, known_part
from tuner.core.hashing import canonical, digest
from tuner.core.layout import Layout
from tuner.core.tries import CANDIDATE_DRAW, Try
from tuner.storage import durable
from tuner.storage.checksums import checksum
from tuner.storage.locks import locked
from tuner.storage.logs import append_rows, encode_row, parse_row, read_rows

_NUMBER = (int, float)
_Shape = Mapping[str, type | tuple[type, ...]]
_SHAPES: dict[str, _Shape] = {
    "outcomes": {"system": str, "cases": dict},
    "yardstick": {"split": str, "cases": dict},
    "candidate": {"number": int, "lever": str, "parent": str, "hash": str, "summary": str},
    "training": {"system": str, "adapter": str, "method": str, "cases": int},
    "proof": {"id": str, "first": str, "last": str, "on": list, "proof": dict},
    "frontier": {"first": str, "frontier": dict},
    "accepted": {"system": str},
    "look": {"id": str, "on": list},
    "audit": {"id": str, "audit": str, "first": str, "last": str, "cases": dict, "sample": dict},
    "audit_look": {"audit": str, "draw": str, "verdicts": dict},
    "alignment": {"before": str, "after": str, "tuned_on": list},
    "tag": {"name": str, "version": (str, type(None))},
    "purge": {"objects": list},
}
_PROOF: _Shape = {
    **dict.fromkeys(("before", "after", "low", "high", "p", "alpha", "number", "cases"), _NUMBER),
    **dict.fromkeys(("gained", "lost", "unresolved"), list),
    "verdict": str,
}
_SEALED = ("outcomes", "yardstick", "proof", "audit", "audit_look")


def evidence_fault(row: dict[str, Any]) -> str:
    """What is wrong with a row, if anything is."""
    return shape_fault(row) if _is_intact(row) else "does not match its checksum"


def _checksum(row: Mapping[str, Any]) -> str:
    return checksum(canonical({key: value for key, value in row.items() if key not in ("sum", "format")}))


def _is_intact(row: Mapping[str, Any]) -> bool:
    return "sum" not in row or row["sum"] == _checksum(row)


def _sealed(row: dict[str, Any]) -> dict[str, Any]:
    return {**row, "sum": _checksum(row)} if row["kind"] in _SEALED else row


def shape_fault(row: dict[str, Any]) -> str:
    """What keeps a row from being read, if anything does. Plain checks, since `log` reads every row."""
    if not isinstance(kind := row.get("kind"), str):
        return "has no `kind`"
    if key := _lacking(row, _SHAPES.get(kind, {})) or (kind == "proof" and _lacking(row["proof"], _PROOF)):
        return f"is a row of the kind '{kind}' without a proper `{key}`"
    if kind == "outcomes" and not all(map(_is_outcome, row["cases"].values())):
        return "has an outcome that is not a hash and a score"
    return ""


def _lacking(row: Mapping[str, Any], shape: _Shape) -> str:
    return next((key for key, kind in shape.items() if key not in row or not isinstance(row[key], kind)), "")


def _is_outcome(value: object) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str) and isinstance(value[1], _NUMBER)


class Outcome(NamedTuple):
    """One case's recorded score on one system, with all that it rested on."""

    basis: str
    """A hash of the case and its graders. Outcomes on different bases are not comparable."""
    score: float
    served: dict[str, str]
    """For each back end, the model that answered."""
    code: str | None
    """The fingerprint of the application's or the tools' code that no version holds, if it was recorded."""
    chosen: bool
    """Whether these are the draws that a candidate was judged by on a noisy model, which flatter a winner."""
    sealed: bool = True
    """Whether the row has a checksum. Those of format 1 have none."""

    @classmethod
    def in_row(cls, row: Mapping[str, Any]) -> dict[str, "Outcome"]:
        """Read a row's outcomes, by case."""
        under = row.get("served", {}), row.get("code"), row.get("chosen", False), "sum" in row
        return {case: cls(basis, score, *under) for case, (basis, score) in row.get("cases", {}).items()}

    def repeats(self, old: "Outcome") -> bool:
        """Whether recording this after `old` would add nothing."""
        same = (self.basis, self.score, self.served) == (old.basis, old.score, old.served)
        return same and old.sealed and self.code in (None, old.code or "") and (self.chosen or not old.chosen)


class Evidence:
    """Reads and adds to the evidence log. `path` names another copy of it, such as a git commit's."""

    def __init__(self, layout: Layout, path: Path | None = None) -> None:
        self.path = path or layout.systems / "evidence.jsonl"
        self._lock = layout.local / "evidence.lock"

    def lock(self) -> AbstractContextManager[None]:
        return locked(self._lock, wait=60, busy="Another process is writing evidence.jsonl.")

    def rows(self, *kinds: str) -> Iterator[dict[str, Any]]:
        """Yield the rows of these kinds, less those that do not match their checksums, which `verify` names."""
        return filter(_is_intact, self._read(kinds))

    def _read(self, kinds: tuple[str, ...]) -> Iterator[dict[str, Any]]:
        def check(row: dict[str, Any]) -> str:
            return shape_fault(row) if row.get("kind") in kinds else ""

        return (row for row in read_rows(self.path, check) if row.get("kind") in kinds)

    def add(self, kind: str, row: Mapping[str, Any]) -> None:
        with self.lock():
            append_rows(self.path, [_sealed({"kind": kind, **row})])

    def add_once(self, kind: str, row: Mapping[str, Any]) -> None:
        """Add a row unless it is there, as the loop may come to the same point again after a kill."""
        if _sealed({"kind": kind, **row}) not in self.rows(kind):
            self.add(kind, row)

    def redact(self, change: Callable[[bytes], bytes]) -> None:
        """Put each line through `change`. A row that matched its checksum still does. The caller holds the lock."""

        def changed(line: bytes) -> bytes:
            new = change(line)
            if new != line and (old := parse_row(line)) and "sum" in old and _is_intact(old):
                return encode_row(_sealed(row)) if (row := parse_row(new)) and "kind" in row else new
            return new

        durable.write_atomic(self.path, b"\n".join(map(changed, self.path.read_bytes().split(b"\n"))))

    def look_number(self, identity: str, cases: Iterable[str]) -> int:
        """Count which proof on any of these cases this is. The same look again keeps its number."""
        ids = set(cases)
        earlier = (row["id"] for row in self._read(("proof", "look")) if not ids.isdisjoint(row["on"]))
        return list(dict.fromkeys([*earlier, identity])).index(identity) + 1

    @property
    def tags(self) -> dict[str, str]:
        """Each tag that is not disputed, with the id of its version's row."""
        return {name: ids[0] for name, ids in self._tagged().items() if len(ids) == 1 and ids[0]}

    @property
    def disputed_tags(self) -> dict[str, list[str | None]]:
        """The tags that merged branches set differently, each with the ids. None is for a branch that removed it."""
        return {name: ids for name, ids in self._tagged().items() if len(ids) > 1}

    def tag(self, name: str, version: str | None) -> None:
        """Set or remove a tag. The row names those that it replaces, so that a merge can be told from a move."""
        self.add("tag", {"name": name, "version": version, "replaces": sorted(self._standing_tags()[name])})

    def _tagged(self) -> dict[str, list[str | None]]:
        return {name: list(dict.fromkeys(rows.values())) for name, rows in self._standing_tags().items()}

    def _standing_tags(self) -> defaultdict[str, dict[str, str | None]]:
        """By name and by the row's hash, the versions of the rows that no other replaces."""
        standing: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
        rows = list(self.rows("tag"))
        of_format_1 = {row["name"]: row for row in rows if "replaces" not in row}  # Each replaced all before it.
        replaced = {mark for row in rows for mark in row.get("replaces", ())}
        for row in (*of_format_1.values(), *(row for row in rows if "replaces" in row)):
            if (mark := digest(row)) not in replaced:
                standing[row["name"]][mark] = row["version"]
        return standing

    @property
    def purged(self) -> set[str]:
        """The objects that were deleted because they held a purged case."""
        return {sha for row in self.rows("purge") for sha in row["objects"]}

    @cached_property
    def outcomes(self) -> defaultdict[str, dict[str, Outcome]]:
        """The latest outcomes, by system and case."""
        outcomes: defaultdict[str, dict[str, Outcome]] = defaultdict(dict)
        for row in self.rows("outcomes"):
            outcomes[row["system"]].update(Outcome.in_row(row))
        return outcomes

    def add_outcomes(self, tries: Iterable[Try], split: str | None = None, *, code: str | None = None) -> None:
        """Record the tries of one system. `split` says that `log` should now score that split by these cases."""
        by_case, system = defaultdict(list), ""
        # What was not known is marked as such, and the same outcomes again need no new row.
        code = code if code is None or is_known(code) else f"{known_part(code)}?"
        for result in tries:
            system = result.system
            if not result.failed:
                by_case[result.case].append(result)
        known, rows = self.outcomes[system], dict[str, dict[str, Any]]()
        for case, results in by_case.items():
            served = {backend: model for result in results for backend, model in result.served.items()}
            score, chosen = round(fmean(t.value for t in results), 12), results[0].draw.startswith(CANDIDATE_DRAW)
            new = Outcome(results[0].basis, score, served, code, chosen)
            if case not in known or not new.repeats(known[case]):
                under = {name: value for name in ("served", "code", "chosen") if (value := getattr(new, name))}
                rows.setdefault(repr(under), {"system": system, **under, "cases": {}})["cases"][case] = new[:2]
        for row in rows.values():
            self.add("outcomes", row)
            known.update(Outcome.in_row(row | {"sum": ""}))
        if split and by_case and (bases := {case: known[case].basis for case in by_case}) != self.yardstick(split):
            self.add("yardstick", {"split": split, "cases": bases})

    def accept(self, system: str) -> None:
        """Make a system's latest outcomes the baseline that `check` holds it to, even if they are worse."""
        if self.outcomes[system]:
            self.add("accepted", {"system": system})

    def yardstick(self, split: str) -> dict[str, str]:
        """The cases that a split was last measured on, each with its basis."""
        return next((row["cases"] for row in reversed(list(self.rows("yardstick"))) if row["split"] == split), {})

    def score(self, system: str, yardstick: Mapping[str, str]) -> float | None:
        """Average a system's outcomes on those cases. None unless it has one for each."""
        known = self.outcomes[system]
        if not yardstick or any(case not in known or known[case].basis != basis for case, basis in yardstick.items()):
            return None
        return fmean(known[case].score for case in yardstick)
