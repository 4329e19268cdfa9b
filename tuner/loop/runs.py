"""Stores runs and their candidates: all that the loop needs to go on after a kill."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

from pydantic import ConfigDict

from tuner.core.frozen import Frozen
from tuner.core.protocols import Approval, Candidate
from tuner.core.record import Record
from tuner.loop.search.state import Search, Tuning
from tuner.storage.database import Database
from tuner.systems.history import History

_SCHEMA = """
CREATE TABLE IF NOT EXISTS runs (number INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS candidates (number INTEGER PRIMARY KEY, run INTEGER NOT NULL, body TEXT NOT NULL);
"""
_APPROVALS = """
CREATE TABLE IF NOT EXISTS approvals (
    number INTEGER NOT NULL, hash TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (number, hash)
);
"""

BY_HAND = 0
"""The number of the run that holds what `propose` made, and that `start` never sees."""


class Selection(Record):
    """Which train cases a run works on."""

    classes: list[str] = []
    ids: list[str] = []
    limit: int | None = None


class LeverProgress(Record):
    """How one lever has fared in a run."""

    model_config = ConfigDict(frozen=False)

    steps: int = 0
    rejected: int = 0
    """Candidates in a row, at the gate. The spares of a step do not count."""
    barren: int = 0
    """Steps in a row that brought no candidate to the gate."""
    idle: int = 0
    """Steps in a row that worked on cases, and brought nothing through the gate."""
    ends_itself: bool = False
    pruned: bool = False
    done: str = ""


class Run(Record):
    """The state of one run, from its first `start` to its proof."""

    model_config = ConfigDict(frozen=False)

    number: int
    first: str
    """The id of the version that it began on."""
    last: str = ""
    """The id of the latest version when it was last stored."""
    seed: int
    selection: Selection = Selection()
    levers: list[str] | None = None
    continuous: bool = False
    """Whether it waits for more cases where another run would end."""
    cycle: int = 0
    seen: str = ""
    """How often a continuous run has met new cases, and a hash of those that it has met."""
    baseline: str | None = None
    """The id of the version that the proof compares with, if that is not `first`."""
    margin: float | None = None
    commit: bool = False
    approve: bool = False
    """Whether a candidate is kept only once a person has approved it."""
    search: Search | None = None
    """Set if its goal is a cheaper or faster system, and not a higher score."""
    turns: dict[str, LeverProgress] = {}
    noisy: bool | None = None
    wave: list[str] = []
    """The cases being run. A wave that was cut short is finished before anything is decided."""
    step: list[int] = []
    """The candidates being gated."""
    frozen: Frozen | None = None
    """What they rest on."""
    proof: dict[str, object] | None = None
    scored_on: str = ""
    """A hash of the cases and graders of its proof."""
    ended: bool = False

    @property
    def tuning(self) -> Tuning | None:
        """The other model that the levers are at work on, if they are not at work on the working files."""
        return self.search.tuning if self.search else None


class RunStore:
    """Stores the runs of all git branches. One is of this branch if `history` has the version that it reached."""

    def __init__(self, database: Database, history: Callable[[], History] | None = None) -> None:
        database.define(_SCHEMA)
        self._database = database
        self._history = history

    def of_branch(self) -> list[int]:
        """Return the numbers of this branch's runs, oldest first."""
        reached = "coalesce(nullif(json_extract(body, '$.last'), ''), json_extract(body, '$.first'))"
        rows = self._database.query(f"SELECT number, {reached} FROM runs WHERE number > ? ORDER BY number", (BY_HAND,))
        history = self._history and self._history()
        return [number for number, version in rows if not (history and version) or history.row(version)]

    def latest(self) -> Run | None:
        """Return the last run of this branch."""
        return self._get(numbers[-1]) if (numbers := self.of_branch()) else None

    def newest(self) -> Run | None:
        """Return the last run of any branch."""
        return self._get(number) if (number := self.next_number() - 1) else None

    def next_number(self) -> int:
        return int(self._database.query("SELECT coalesce(max(number), 0) + 1 FROM runs")[0][0])

    def by_hand(self) -> Run | None:
        return self._get(BY_HAND)

    def transaction(self) -> AbstractContextManager[object]:
        """Make the writes within the block, of rounds too, all or nothing."""
        return self._database.transaction()

    def put(self, run: Run, candidates: Iterable[Candidate] = ()) -> None:
        if self._history and (head := self._history().head):
            run.last = head.id
        with self._database.transaction() as connection:
            connection.execute("REPLACE INTO runs VALUES (?, ?)", (run.number, run.model_dump_json()))
            rows = [(candidate.number, run.number, candidate.model_dump_json()) for candidate in candidates]
            connection.executemany("REPLACE INTO candidates VALUES (?, ?, ?)", rows)

    def candidates(self, run: int | None = None) -> list[Candidate]:
        rows = self._database.query("SELECT body FROM candidates WHERE run = coalesce(?, run) ORDER BY number", (run,))
        return [Candidate.model_validate_json(row[0]) for row in rows]

    def candidate(self, number: int) -> Candidate | None:
        rows = self._database.query("SELECT body FROM candidates WHERE number = ?", (number,))
        return Candidate.model_validate_json(rows[0][0]) if rows else None

    def hold(self, candidate: Candidate) -> None:
        """Record that the candidate, with the files that it has now, waits for a person's decision."""
        self._database.define(_APPROVALS)  # No sooner, since an older project on a read-only disk must still open.
        self._database.execute("INSERT OR IGNORE INTO approvals VALUES (?, ?, '')", (candidate.number, candidate.hash))

    def holds(self, candidate: Candidate) -> dict[str, Approval | None]:
        """Map each hash with which the candidate was held to the decision on it, if there is one."""
        if not self._database.query("SELECT 1 FROM sqlite_master WHERE name = 'approvals'"):
            return {}
        rows = self._database.query("SELECT hash, body FROM approvals WHERE number = ?", (candidate.number,))
        return {hash: Approval.model_validate_json(body) if body else None for hash, body in rows}

    def decision(self, candidate: Candidate) -> Approval | None:
        return self.holds(candidate).get(candidate.hash)

    def decide(self, candidate: Candidate, approval: Approval) -> bool:
        """Store the decision on a held candidate. Returns False if another was first. It needs no writer's lock."""
        with self._database.transaction() as connection:
            sql = "UPDATE approvals SET body = ? WHERE number = ? AND hash = ? AND body = ''"
            changed = connection.execute(sql, (approval.model_dump_json(), candidate.number, candidate.hash))
            return bool(changed.rowcount)

    def waiting(self) -> Candidate | None:
        """Return the candidate that waits for a person's decision, whether or not the run is going on."""
        run = self.latest()
        step = filter(None, map(self.candidate, run.step if run and run.approve else []))
        return next((c for c in step if c.state == "passed" and self.holds(c).get(c.hash, False) is None), None)

    def _get(self, number: int) -> Run | None:
        rows = self._database.query("SELECT body FROM runs WHERE number = ?", (number,))
        return Run.model_validate_json(rows[0][0]) if rows else None
