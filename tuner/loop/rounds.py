"""Stores where each train case stands."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from sqlite3 import Row
from typing import Any, Literal

from tuner.core.record import Record
from tuner.core.tries import Try
from tuner.storage.checksums import as_bytes, seal, unseal
from tuner.storage.database import Database

State = Literal["pending", "parked", "completed", "difficult", "failed"]

_SCHEMA = """
CREATE TABLE IF NOT EXISTS rounds (
    written INTEGER PRIMARY KEY AUTOINCREMENT, case_id TEXT NOT NULL, key TEXT NOT NULL, number INTEGER NOT NULL,
    state TEXT NOT NULL, body TEXT NOT NULL, UNIQUE (case_id, key, number)
);
"""
_ASIDE = -1
"""Stands for the run in the keys of `RoundStore.aside`."""


class Round(Record):
    """A train case's tries from `pending` to its end. One that misses is `parked` until a lever mends it."""

    case: str
    key: str
    """Of the case's input and grading. When that changes, the case has no round and starts afresh."""
    number: int = 1
    state: State = "pending"
    rev: int = 1
    system: str = ""
    graders: str = ""
    setup: str = ""
    served: dict[str, str] = {}
    """`rev`, `system`, `graders`, the runner's `setup` and `served` are those of the last try."""
    feedback: str = ""
    why: str = ""
    """Why it is difficult."""
    waits: str = ""
    """Why a lever last could not act on it."""
    outage: str = ""
    """The outside error that last kept a lever from working on it."""
    tokens: int = 0
    steps: dict[str, int] = {}
    """By lever, how many steps the case has been the subject of."""

    @property
    def draw(self) -> str:
        return "0" if self.number == 1 else f"round-{self.number}"

    def after(self, result: Try, setup: str = "") -> "Round":
        again = (self.system, self.graders) == (result.system, result.graders) and self.state != "failed"
        moved: dict[str, Any] = {
            "state": "failed" if result.failed else "completed" if result.passed else "parked",
            "rev": result.rev,
            "system": sys.intern(result.system),
            "graders": sys.intern(result.graders),
            "setup": sys.intern(setup),
            "served": _shared(tuple(result.served.items())),
            "feedback": result.feedback,
            "outage": self.outage if self.state == "parked" else "",
            "tokens": self.tokens + (0 if again else result.usage.tokens),
        }
        # A run holds a round for every case. With its own copy of what all share, each would grow by a kilobyte.
        return Round.model_construct(_FIELDS, **dict(self) | moved)

    def given_up(self, why: str) -> "Round":
        """End the round as `difficult`, or as `failed` if an outage, which says nothing of the case, held it up."""
        if self.outage:
            return self.model_copy(update={"state": "failed", "feedback": self.outage})
        return self.model_copy(update={"state": "difficult", "why": self.waits or why})

    def next(self) -> "Round":
        return Round(case=self.case, key=self.key, number=self.number + 1, rev=self.rev)


_FIELDS = set(Round.model_fields)


@lru_cache(maxsize=64)
def _shared(served: tuple[tuple[str, str], ...]) -> dict[str, str]:
    return dict(served)


def read_round(row: Row) -> Round:
    """Parse a stored round. Raises `ValueError` if the row is damaged."""
    return Round.model_validate_json(unseal(row["body"], row["case_id"], row["key"], row["number"], row["state"]))


class RoundStore:
    """Stores every round. The current one of a case is the highest number under its present key.

    Each run writes rows of its own, keyed `KEY@RUN`, and only those of `runs`, the runs of this git branch, are read.
    """

    def __init__(self, database: Database, runs: Callable[[], list[int]] = list) -> None:
        database.define(_SCHEMA)
        self._database = database
        self._runs = runs

    def aside(self) -> "RoundStore":
        """Return the store for a system that is tuned away from the working files. It sees none of these rounds."""
        return RoundStore(self._database, lambda: [_ASIDE])

    def clear_aside(self) -> None:
        self._database.execute("DELETE FROM rounds WHERE key LIKE ?", (f"%@{_ASIDE}",))

    def current(self) -> dict[tuple[str, str], Round]:
        return {(round.case, round.key): round for round in self._read("ORDER BY rounds.number, written")}

    def states(self, system: str | None = None) -> dict[tuple[str, str], State]:
        """Return each case's state. Given a system's hash, a case that only another system completed is pending."""
        return {
            (r.case, r.key): "pending" if r.state == "completed" and system not in (None, r.system) else r.state
            for r in self._read("ORDER BY rounds.number, written")
        }

    def of_case(self, case: str) -> list[Round]:
        rounds = self._read("WHERE rounds.case_id = ? ORDER BY written", case)
        return list({(round.key, round.number): round for round in rounds}.values())

    def stamp(self) -> int:
        """Return a number that grows with every change."""
        return int(self._database.query("SELECT coalesce(max(written), 0) FROM rounds")[0][0])

    def put(self, rounds: Iterable[Round]) -> None:
        rows, run = [], max(self._runs(), default=0)
        for round in rounds:
            columns = (round.case, f"{round.key}@{run}", round.number, round.state)
            rows.append((*columns, seal(round.model_dump_json(exclude_defaults=True), *columns)))
        with self._database.transaction() as connection:
            connection.executemany(
                "REPLACE INTO rounds (case_id, key, number, state, body) VALUES (?, ?, ?, ?, ?)", rows
            )

    def _read(self, clauses: str, *values: str) -> Iterator[Round]:
        """Yield the rounds of this branch. A damaged one counts as none, so its case is run again."""
        sql = f"SELECT {as_bytes('case_id', 'key', 'number', 'state', 'body')} FROM rounds {clauses}"
        runs = {*self._runs()}
        runs |= set() if _ASIDE in runs else {0}
        for row in self._database.query(sql, values):
            with suppress(ValueError, AttributeError):
                if int(row["key"].partition(b"@")[2] or 0) in runs:
                    yield read_round(row)


class Counts(Record):
    """How many train cases are in each state."""

    completed: int = 0
    difficult: int = 0
    failed: int = 0
    pending: int = 0
    """Not yet run, or missed and waiting for a lever."""


def tally(cases: Mapping[tuple[str, State], int]) -> tuple[Counts, dict[str, Counts]]:
    """Return the counts in all and by class, from the number of cases of each class and state."""
    classes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (name, state), number in cases.items():
        classes[name]["pending" if state == "parked" else state] += number
    return Counts(**sum(classes.values(), Counter())), {name: Counts(**classes[name]) for name in sorted(classes)}
