"""Fitting a cascade's threshold, so that it hands on as little as it can and still holds its second agent's score."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from tuner.core.case import Case
from tuner.core.system import System
from tuner.core.tries import Try
from tuner.evaluation.holding import Bar
from tuner.evaluation.pairs import Measure, Pair, require_resolved
from tuner.systems.history import Version

_MOST_THRESHOLDS = 100
_CAUTION = 1.0
"""Standard errors by which a threshold must clear the bar. The lowest of many that only just clears it was lucky."""


@dataclass(frozen=True)
class Fit:
    """A cascade with its threshold set, and how it did on the cases that it was fitted on."""

    system: System
    threshold: float
    handed_on: float
    """The share of the cases."""
    cases: int
    score: float
    first_alone: float
    second_alone: float

    @property
    def summary(self) -> str:
        config = self.system.config
        model = config.models[config.agents[config.entry].model].name
        return f"{model} answers above a confidence of {self.threshold}, and hands on {self.handed_on:.0%}"


def unseen(cases: Sequence[Case], versions: Iterable[Version]) -> list[Case]:
    """Leave out the cases that a version was made from. A model is too sure of what it was trained on or shown."""
    seen = {id for version in versions for id in version.cases}
    return [case for case in cases if case.id not in seen]


def fit(
    system: System, run: Callable[[System, Sequence[Case]], Sequence[Try]], cases: Sequence[Case], bar: Bar
) -> Fit | None:
    """Run both agents on `cases`, which must be `unseen` and not from the test split, and fit the threshold.

    Returns None if the first agent can be trusted with none of them.
    """
    first, second = (run(with_threshold(system, threshold), cases) for threshold in (0, 1))
    sides = zip(cases, second, first, strict=True)
    pairs = [Pair(Measure(case, [dear]), Measure(case, [cheap])) for case, dear, cheap in sides]
    require_resolved(pairs, len(pairs), "The threshold", "cascade")
    scored = [(pair.after.tries[0].trajectory.first_confidence or 0.0, pair) for pair in pairs if not pair.error]
    if (threshold := lowest_threshold(scored, bar)) is None:
        return None
    return Fit(
        system=with_threshold(system, threshold),
        threshold=threshold,
        handed_on=fmean(confidence <= threshold for confidence, _ in scored),
        cases=len(scored),
        score=fmean((pair.after if confidence > threshold else pair.before).score for confidence, pair in scored),
        first_alone=fmean(pair.after.score for _, pair in scored),
        second_alone=fmean(pair.before.score for _, pair in scored),
    )


def with_threshold(system: System, threshold: float) -> System:
    return system.with_key(("agents", system.config.entry, "cascade", "threshold"), threshold)


def lowest_threshold(scored: Sequence[tuple[float, Pair]], bar: Bar) -> float | None:
    """Find the lowest threshold that holds. Each pair has the second agent's try, and then the first's."""
    confidences = sorted({confidence for confidence, _ in scored} - {0.0})
    handed = [Pair(pair.before, pair.before) for _, pair in scored]
    for least in confidences[:: len(confidences) // _MOST_THRESHOLDS + 1]:
        pairs = [pair if sure >= least else same for (sure, pair), same in zip(scored, handed, strict=True)]
        if _holds(pairs, bar):
            return _just_below(least, max((each for each in confidences if each < least), default=0.0))
    return None


def _holds(pairs: Sequence[Pair], bar: Bar) -> bool:
    changes = [pair.difference for pair in pairs]
    mean = fmean(changes)
    error = math.sqrt(fmean((change - mean) ** 2 for change in changes) / len(changes))
    # A few cases without a loss say little, so there must be room in the margin for one more case that is lost.
    has_room = (sum(changes) - 1) / (len(changes) + 1) >= -bar.margin
    return has_room and mean - _CAUTION * error >= -bar.allowed_loss(pairs)


def _just_below(kept: float, handed: float) -> float:
    """Pick a number between two confidences that is short to write, and near the one that is kept."""
    near = kept - (kept - handed) / 4
    shortened = (float(f"{near:.{digits}g}") for digits in range(2, 18))
    return next((number for number in shortened if handed <= number < kept), handed)
