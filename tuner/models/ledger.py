"""What the project has spent on this machine, over all commands and processes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tuner.core.messages import Usage
from tuner.core.record import Record
from tuner.storage.database import Database

Result = TypeVar("Result")
_FIGURES = ("calls", "input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens", "cost", "unpriced")
_COLUMNS = {"step": "step", "stage": "stage", "model": "model", "case": "case_id"}
_SCHEMA = """
CREATE TABLE IF NOT EXISTS spend (
    step TEXT, stage TEXT, model TEXT, case_id TEXT, calls INTEGER, input_tokens INTEGER, output_tokens INTEGER,
    cached_tokens INTEGER, reasoning_tokens INTEGER, cost REAL, unpriced INTEGER, UNIQUE (step, stage, model, case_id)
);
CREATE TABLE IF NOT EXISTS spend_total (
    one INTEGER PRIMARY KEY, calls INTEGER, input_tokens INTEGER, output_tokens INTEGER,
    cached_tokens INTEGER, reasoning_tokens INTEGER, cost REAL, unpriced INTEGER
);
"""
_VALUES = ", ".join("?" * len(_FIGURES))
_ADDED = ", ".join(f"{name} = {name} + excluded.{name}" for name in _FIGURES)
_BOOK = (
    f"INSERT INTO spend VALUES (?, ?, ?, ?, {_VALUES}) ON CONFLICT (step, stage, model, case_id) DO UPDATE SET {_ADDED}"
)
_BOOK_TOTAL = f"INSERT INTO spend_total VALUES (1, {_VALUES}) ON CONFLICT (one) DO UPDATE SET {_ADDED}"


class Spent(Usage):
    """Calls and tokens, with what they cost."""

    cost: float = 0.0
    unpriced: int = 0
    """The calls whose cost is unknown, for want of a price, a token count or a reply."""

    def plus(self, other: "Spent", sign: int = 1) -> "Spent":
        return Spent(**{name: getattr(self, name) + sign * getattr(other, name) for name in Spent.model_fields})


@dataclass(frozen=True)
class Account:
    """What a call is booked under."""

    step: str
    stage: str
    model: str
    case: str


class Line(Record):
    """One row of a breakdown of spending. A field that the rows were not split by is None."""

    step: str | None = None
    stage: str | None = None
    model: str | None = None
    case: str | None = None
    spent: Spent


class Ledger:
    """Stores the project's spending by account, and in total."""

    def __init__(self, database: Database) -> None:
        database.define(_SCHEMA)
        self._database = database

    def commit(self, work: Callable[[], Result]) -> Result:
        """Do `work` as one transaction, which is on the disk when this returns. Another thread may be the one to."""
        return self._database.queue(work)()

    def add(self, account: Account, change: Spent) -> None:
        figures = [getattr(change, name) for name in _FIGURES]
        with self._database.transaction() as connection:
            connection.execute(_BOOK, [account.step, account.stage, account.model, account.case, *figures])
            connection.execute(_BOOK_TOTAL, figures)

    def recount(self) -> None:
        """Mend the total after rows were lost: it is at least what the rows that are left add up to."""
        sums = ", ".join(f"coalesce(sum({name}), 0)" for name in _FIGURES)
        most = ", ".join(f"{name} = max({name}, excluded.{name})" for name in _FIGURES)
        self._database.execute(
            f"INSERT INTO spend_total SELECT 1, {sums} FROM spend WHERE true ON CONFLICT (one) DO UPDATE SET {most}"
        )

    def total(self) -> Spent:
        rows = self._database.query(f"SELECT {', '.join(_FIGURES)} FROM spend_total")
        return Spent(**dict(rows[0])) if rows else Spent()

    def lines(self, by: Sequence[str], case: str | None = None) -> list[Line]:
        """Add up spending by the fields of `Account` that `by` names, in the order in which they first spent."""
        keys, sums = ", ".join(_COLUMNS[name] for name in by), ", ".join(f"sum({n}) AS {n}" for n in _FIGURES)
        rows = self._database.query(
            f"SELECT {keys}, {sums} FROM spend WHERE case_id = coalesce(?, case_id) AND calls > 0 "
            f"GROUP BY {keys} ORDER BY min(rowid)",
            (case,),
        )
        return [
            Line(**{name: row[_COLUMNS[name]] for name in by}, spent=Spent(**{name: row[name] for name in _FIGURES}))
            for row in rows
        ]
