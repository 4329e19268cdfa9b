"""Builds the table of cases: each with its outcomes by version, and its tries."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from tuner.core.case import Case
from tuner.core.errors import TunerError
from tuner.core.hashing import digest
from tuner.core.layout import Layout
from tuner.core.protocols import Context
from tuner.dataset.lines import to_case
from tuner.dataset.ratings import Rating, RatingStore
from tuner.evaluation.tries import TryStore
from tuner.graders.grading import Grading
from tuner.loop.workspace import Workspace
from tuner.project.overview.details import case_details, named_parts
from tuner.project.overview.tries import MessageRow, TextIndex, TryCache, TryRow, choose
from tuner.project.status import by_split
from tuner.storage.logs import read_rows
from tuner.systems.evidence import Evidence, shape_fault
from tuner.systems.history import History

MOST_CASES = 20_000
_ROOM = 20_000_000
"""Characters. Each case's share of it is where its texts are cut."""
_WIDEST = 20_000


class ActiveCase(NamedTuple):
    """What the overview needs to know of an active case, without its text."""

    key: str
    class_: str
    split: str
    """As the loop takes it."""
    unit: str
    """Shared by duplicates, and by the cases of a group."""
    state: str
    """Of a train case's round."""


class CaseRow(NamedTuple):
    """One case in the report's table. Its texts are places in `CaseTable.texts`."""

    id: str
    class_: TextIndex
    split: str
    state: str
    input: TextIndex
    expected: TextIndex
    facts: list[tuple[str, TextIndex]]
    outcomes: list[tuple[int, float]]
    """Oldest first: a place in `CaseTable.systems`, and the score there."""
    tries: list[TryRow]
    stored: int
    """How many tries this machine has of it, shown or not."""
    details: dict[str, Any]
    """Its `logged` trace and its `ratings`, if it has them."""


class CaseTable(TypedDict):
    """The report's table of cases, with the texts and messages that its rows point to."""

    splits: dict[str, int]
    """Counts all cases, also those that have no row."""
    systems: list[str]
    rows: list[CaseRow]
    texts: list[str]
    turns: list[MessageRow]


class EvidenceCopy(Evidence):
    """Holds the evidence as it was read once, so that a report's parts agree although a run adds rows meanwhile."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self._rows = list(read_rows(self.path, shape_fault))

    def _read(self, kinds: tuple[str, ...]) -> Iterator[dict[str, Any]]:
        return (row for row in self._rows if row.get("kind") in kinds)

    def bases(self) -> dict[str, str]:
        """Return, for each case, the basis that it was last scored on."""
        return {case: outcome[0] for row in self.rows("outcomes") for case, outcome in row["cases"].items()}


def active_cases(workspace: Workspace, system: str | None = None) -> dict[str, ActiveCase]:
    """Read every active case's class, split and state, by id and in file order.

    Given the hash of a system, a case that only another system completed is pending.
    """
    places = {entry.id: split for split, entries in by_split(workspace).items() for entry in entries}
    states, active = workspace.rounds.states(system), {}
    rows = workspace.cases.read(lambda index: list(index.scan("id, key, class, unit, twin", "active")))
    for id, key, class_, unit, twin, _ in rows:
        if split := places.get(id):
            state = states.get((id, key), "pending") if split == "train" else ""
            active[id] = ActiveCase(key, class_, split, unit or twin, "pending" if state == "parked" else state)
    return active


def case_table(
    workspace: Workspace,
    history: History,
    evidence: EvidenceCopy,
    active: Mapping[str, ActiveCase],
    labels: Mapping[str, str],
    cache: TryCache,
    decisive: Collection[tuple[str, str]],
) -> CaseTable:
    """Build a row for each active case, or for as many as fit."""
    # Content that was restored stands once, where it was last in place.
    systems = list(dict.fromkeys(version.hash for version in reversed(history.versions)))[::-1]
    names = {system: history.latest_name(system) for system in systems}
    bases, outcomes = evidence.bases(), defaultdict(list)
    for place, system in enumerate(systems):
        for id, outcome in evidence.outcomes[system].items():
            if outcome.basis == bases[id]:
                outcomes[id].append((place, outcome.score))
    # Where not all fit, the misses come first, and the cases that were never run last.
    wanted = sorted(active, key=lambda id: outcomes[id][-1][1] if id in outcomes else 2)[:MOST_CASES]
    store, texts, notes = TryStore(workspace.database), cache.texts, _notes(workspace, active)
    headings = list(store.headings())
    stored = Counter(heading.case for heading in headings)
    grading = Grading(Context(workspace.layout.root, workspace.settings), workspace.graders)
    cases, ratings = {case.id: case for case in _read_cases(workspace, wanted)}, _ratings(workspace)
    chosen = choose(headings, {id: active[id].key for id in wanted if id in cases}, systems, decisive)
    tries = cache.load(store, chosen, {**labels, **names}, lambda t: named_parts(t, cases[t.case], grading))
    width = min(_ROOM // max(len(wanted), 1), _WIDEST)
    room = _ROOM // max(sum(case.logged is not None for case in cases.values()), 1)
    rows = [
        CaseRow(
            id=texts.mask(case.id),
            class_=texts.add(case.class_, width),
            split=active[case.id].split,
            state=active[case.id].state,
            input=texts.add(case.text, width),
            expected=texts.add(case.answer or "", width),
            facts=[(title, texts.add(text, width)) for title, text in (*_facts(case), *notes.get(case.id, ()))],
            outcomes=outcomes[case.id] if _still_holds(case, bases.get(case.id), grading) else [],
            tries=tries.get(case.id, []),
            stored=stored[case.id],
            details=case_details(case, ratings[case.id], texts, width, room),
        )
        for case in cases.values()
    ]
    return CaseTable(
        splits=dict(Counter(case.split for case in active.values())),
        systems=list(names.values()),
        rows=rows,
        texts=list(texts.all),
        turns=list(texts.turns),
    )


def _read_cases(workspace: Workspace, ids: Sequence[str]) -> list[Case]:
    sql = (
        "SELECT line, rev, split FROM cases JOIN seats USING (pos) "
        "WHERE id IN (SELECT value FROM json_each(?)) ORDER BY pos"
    )
    return [to_case(*row) for row in workspace.cases.read(lambda index: index.db.query(sql, [json.dumps(ids)]))]


def _ratings(workspace: Workspace) -> defaultdict[str, list[Rating]]:
    by_case = defaultdict(list)
    for rating in RatingStore(workspace.cases).ratings():
        by_case[rating.case].append(rating)
    return by_case


def _still_holds(case: Case, basis: str | None, grading: Grading) -> bool:
    """Say whether outcomes on that basis are of the case as it reads now."""
    if case.rev == 1 or basis is None:
        return True
    try:
        return digest(case.key, grading.fingerprint(case)) == basis
    except TunerError:
        return False


def _facts(case: Case) -> list[tuple[str, str]]:
    facts = {
        "Rubric": "\n".join(line.text for line in case.rubric),
        "Checks": "\n".join(json.dumps(check.compact(), ensure_ascii=False) for check in case.checks),
        "Variables": json.dumps(case.vars, ensure_ascii=False, indent=2) if case.vars else "",
        "Tags": ", ".join(case.tags),
        "Group": case.group,
    }
    return [(title, text) for title, text in facts.items() if text]


def _notes(workspace: Workspace, active: Mapping[str, ActiveCase]) -> dict[str, list[tuple[str, str]]]:
    notes = defaultdict(list)
    for note in workspace.cases.notes():
        notes[note.id].append(("Note", note.text))
    for id, case in active.items():
        if case.state in ("difficult", "failed"):
            last = [round for round in workspace.rounds.of_case(id) if round.key == case.key][-1]
            notes[id].append((f"Why {case.state}", last.why or last.feedback))
    return notes
