"""What a run with a goal stores of its search, and the frontier that it reports."""

import math
from typing import Literal

from pydantic import ConfigDict

from tuner.core.record import Record
from tuner.evaluation.effort import Effort
from tuner.models.ledger import Spent

Goal = Literal["cost", "latency"]

_FASTER = 0.9
"""Times vary from call to call, so a system counts as faster only below this share of the time."""


class Point(Record):
    """One system that was tried, with its score and what it takes on the dev cases."""

    name: str
    """Of the version or the candidate."""
    hash: str
    model: str
    levers: list[str] = []
    """Those that changed it after its model was chosen."""
    score: float
    cost_per_1000: float | None
    """What 1,000 requests cost. None where a model has no price."""
    effort: Effort
    holds: bool
    """Whether it holds the score of the run's first version on dev."""
    narrowly: bool = False
    """Whether it holds by so little that the proof may well fail."""
    why: str = ""

    @property
    def label(self) -> str:
        handed = "" if self.effort.handed_on is None else f" (hands on {self.effort.handed_on:.0%})"
        return " + ".join([self.model, *self.levers]) + handed

    @property
    def number(self) -> int | None:
        """Its number as a candidate. A version has none."""
        return int(self.name[1:]) if self.name.startswith("c") else None


class Tuning(Record):
    """The model that the levers are at work on, away from the working files."""

    model_config = ConfigDict(frozen=False)

    model: str
    hash: str
    """Of the best system with that model so far."""
    kept: list[int] = []
    """The candidates that led to it."""


class Search(Record):
    """Where the search of a run stands."""

    model_config = ConfigDict(frozen=False)

    goal: Goal
    models: list[str]
    basis: str = ""
    """A hash of all that the points rest on. When it changes, the search begins again."""
    cases: int = 0
    points: list[Point] = []
    """The version that the others must hold comes first."""
    tuning: Tuning | None = None
    tuned: list[str] = []
    cut_short: bool = False
    """Whether a limit ended it early."""

    def price(self, point: Point) -> float:
        """Return what the goal wants less of."""
        if self.goal == "latency":
            return point.effort.median_seconds
        return math.inf if point.effort.cost is None else point.effort.cost

    def point(self, hash: str) -> Point | None:
        return next((point for point in self.points if point.hash == hash), None)

    def saves(self, point: Point) -> bool:
        """Whether the point beats, for the goal, each of the versions that hold."""
        least = min(self.price(other) for other in self.points if other.holds and other.number is None)
        return self.price(point) < least * (_FASTER if self.goal == "latency" else 1)

    @property
    def best(self) -> Point | None:
        """The cheapest candidate that holds and saves. Among equals it is the one with the highest score."""
        able = [point for point in self.points if point.holds and point.number and self.saves(point)]
        return min(able, key=lambda point: (self.price(point), -point.score), default=None)

    def would_win(self, point: Point) -> bool:
        """Whether the point would be the best, if only it held."""
        best = self.best
        return self.saves(point) and (best is None or self.price(point) < self.price(best))

    @property
    def closest(self) -> Point | None:
        """Of the points that save and do not hold, the one with the highest score."""
        missed = [point for point in self.points if not point.holds and self.saves(point)]
        return min(missed, key=lambda point: (-point.score, self.price(point)), default=None)


class Frontier(Record):
    """Score against cost and latency for all that a search tried, and what came of it."""

    goal: Goal
    margin: float
    cases: int
    """How many dev cases each point was scored on."""
    points: list[Point]
    """The version that the others had to hold comes first."""
    chosen: str | None = None
    """The name of the point that was put in place."""
    version: str | None = None
    """The version that it became."""
    closest: str | None = None
    """If no cheaper system holds, the name of the point that came closest."""
    complete: bool = True
    """False while the search is unfinished, or if a limit ended it early."""
    spent: Spent = Spent()
    """By the whole run, with its proof."""
    saving_per_1000: float | None = None
    """What 1,000 requests now cost less, on the cases of the proof."""
    break_even: int | None = None
    """The number of requests after which that saving has paid for `spent`."""
