"""The same cases on two systems, side by side."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from statistics import fmean

from tuner.core.case import Case
from tuner.core.errors import FILTERED, RESUMES, TunerError
from tuner.core.events import Event
from tuner.core.system import System
from tuner.core.text import count, some
from tuner.core.tries import Try
from tuner.evaluation.runner import FIRST_DRAW, Runner

EPSILON = 1e-6
"""Scores closer than this are the same. Format 1 recorded them to six decimals."""


class UndecidedError(TunerError):
    """Too many tries failed for a comparison to mean anything."""


@dataclass(frozen=True)
class Measure:
    """One case's tries on one system."""

    case: Case
    tries: Sequence[Try]

    @property
    def error(self) -> str:
        return next((result.error for result in self.tries if result.failed), "")

    @cached_property
    def score(self) -> float:
        return fmean(result.value for result in self.tries)

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.tries)

    @property
    def tokens(self) -> float:
        return fmean(result.trajectory.usage.tokens for result in self.tries)

    def plus(self, more: "Measure") -> "Measure":
        return Measure(self.case, [*self.tries, *more.tries])


@dataclass(frozen=True)
class Pair:
    """One case's tries on each of two systems."""

    before: Measure
    after: Measure

    @property
    def case(self) -> Case:
        return self.before.case

    @property
    def swapped(self) -> bool:
        """Whether one back end answered with different models."""
        served = {
            entry for result in (*self.before.tries, *self.after.tries) for entry in result.served.items() if entry[1]
        }
        return len(served) > len(dict(served))

    @cached_property
    def error(self) -> str:
        """Why the pair is unresolved, if it is."""
        return self.before.error or self.after.error or ("Different models answered." if self.swapped else "")

    @cached_property
    def difference(self) -> float:
        """The second system's score less the first's. An unresolved pair counts against the second."""
        change = -1.0 if self.error else self.after.score - self.before.score
        return change if abs(change) > EPSILON else 0.0


@dataclass(frozen=True)
class Side:
    """A system, and the draws that each case gets on it."""

    system: System
    label: str
    draws: Sequence[str] = (FIRST_DRAW,)


def numbered_draws(trials: int, prefix: str = "") -> list[str]:
    return [f"{prefix}{trial}" for trial in range(trials)]


def measure(
    runner: Runner, side: Side, cases: Sequence[Case], stage: str, *, sparing: bool = False
) -> Generator[Measure, None, None]:
    work = [(case, draw) for case in cases for draw in side.draws]
    with closing(runner.stream(side.system, work, stage, sparing=sparing, label=f"{stage}: {side.label}")) as results:
        for case in cases:
            yield Measure(case, list(islice(results, len(side.draws))))


def pair_up(
    runner: Runner, baseline: Sequence[Measure], before: Side, after: Side, stage: str, *, sparing: bool = False
) -> Generator[Pair, None, None]:
    """Run `after` against a measured baseline, in its order. If another model answers, the rest is redrawn."""
    known, redrawn = list(baseline), False
    with closing(measure(runner, after, [first.case for first in known], stage, sparing=sparing)) as seconds:
        for number, second in enumerate(seconds):
            if Pair(known[number], second).swapped and not redrawn:
                known[number:] = measure(runner, before, [first.case for first in known[number:]], stage)
                redrawn = True
            yield Pair(known[number], second)


def compare(runner: Runner, before: Side, after: Side, cases: Sequence[Case], stage: str) -> list[Pair]:
    return list(pair_up(runner, list(measure(runner, before, cases, stage)), before, after, stage))


def measure_baseline(runner: Runner, side: Side, cases: Sequence[Case], stage: str) -> list[Measure]:
    """Measure the first side of a comparison, leaving out and naming the cases that a content filter refuses.

    Where it refuses most, the cause is more likely the prompt, so they stay as errors.
    """
    measures = list(measure(runner, side, cases, stage))
    refused = {found.case.id for found in measures if found.error.startswith(FILTERED)}
    if 2 * len(refused) > len(measures):
        return measures
    if new := sorted(id for id in refused if id not in runner.filtered):
        runner.filtered.update(new)
        runner.emit(Event("warning", f"Left out of the {stage}, as a content filter refuses them: {some(new, 20)}."))
    return [found for found in measures if found.case.id not in refused]


def compare_resolved(
    runner: Runner, before: Side, after: Side, cases: Sequence[Case], stage: str, what: str, command: str = "start"
) -> list[Pair]:
    """Compare two systems for a decision. Raises `UndecidedError` if too many cases could not be run."""
    pairs = list(pair_up(runner, measure_baseline(runner, before, cases, stage), before, after, stage))
    require_resolved(pairs, len(pairs), what, command)
    return pairs


def require_resolved(results: Sequence[Try | Measure | Pair], total: int, what: str, command: str = "start") -> None:
    """Raise if more than a few results are errors: two, or one in twenty of `total`."""
    failed = [result for result in results if result.error]
    if len(failed) > max(min(2, total // 4), total // 20):
        ids = list(dict.fromkeys(result.case if isinstance(result, Try) else result.case.id for result in failed))
        raise UndecidedError(
            f"{what} is undecided: {len(failed)} of {count(total, 'case')} could not be run: {some(ids, 10)}. "
            f"{failed[-1].error}",
            f"Fix that error. If a case can never run, remove it with `tuner dataset retire ID`. "
            f"Then run `tuner {command}` again; it {RESUMES}.",
        )
