"""Estimates a gain as people judge it, from their ratings of a random sample and the grader's scores on all cases.

This is prediction-powered inference with a tuned weight on the grader (PPI++), in two strata.
The interval is of the gain on future cases like these, as the proof's is.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuner.core.hashing import hash_bytes
from tuner.evaluation.proof import ALPHA, Verdict, least_gain
from tuner.evaluation.statistics import z_score

Values = NDArray[np.float64]
Places = NDArray[np.intp]
_FLIP = 0.5
"""The grader sees a case as won or lost if its score moves this much."""
_FIRST_LOOK = 0.8
"""The share of the allowed error that an audit's first look spends. Later looks share the rest."""


class Span(NamedTuple):
    """The least and the most that a case's gain can be. They differ while a rating is missing."""

    least: float
    most: float


class Estimate(NamedTuple):
    """The gain as people judge it, with its interval."""

    gain: float
    low: float
    high: float

    @property
    def verdict(self) -> Verdict:
        return "better" if self.low > 0 else "worse" if self.high < 0 else "unproven"


@dataclass(frozen=True)
class Population:
    """All the test cases of an audit, in one order."""

    units: Sequence[int]
    """Near-duplicates, and the cases of a group, share a number."""
    predicted: Sequence[float]
    """The gain by the grader."""
    settled: dict[int, Span]
    """By place, the cases that need no rating: both replies are the same, or one is missing."""


class _Stratum(NamedTuple):
    """Cases that are sampled at one rate, and those of them that were."""

    cases: Places
    rated: Places


def sampling_order(predicted: Mapping[str, float], seed: str) -> list[str]:
    """Put cases in the order in which an audit takes them, given each one's gain by the grader.

    Those that the grader sees as won or lost come at twice the rate, since it can be twice as wrong about them.
    """
    turns: dict[str, float] = {}
    for flipped, rate in ((False, 1), (True, 2)):
        ids = shuffled((id for id, gain in predicted.items() if (abs(gain) >= _FLIP) == flipped), seed)
        turns |= {id: place / (rate * len(ids)) for place, id in enumerate(ids)}
    return sorted(turns, key=turns.__getitem__)


def shuffled(names: Iterable[str], seed: str) -> list[str]:
    """Put names in a random order that only the seed decides, so that a larger sample holds a smaller one."""
    return sorted(names, key=lambda name: hash_bytes(f"{seed}\0{name}".encode(errors="surrogatepass")))


def span_of(before: float | None, after: float | None) -> Span:
    """Bound a case's gain, given each reply's share of passes. A reply that nobody rated may be either."""
    (before_least, before_most), (after_least, after_most) = ((0, 1) if s is None else (s, s) for s in (before, after))
    return Span(after_least - before_most, after_most - before_least)


def level(look: int, number: int = 1) -> float:
    """Return the error allowed at each end of this look's interval. All looks together stay within the proof's."""
    share = _FIRST_LOOK if look == 1 else (1 - _FIRST_LOOK) / (look * (look - 1))
    return share * ALPHA / number


def estimate(population: Population, sample: dict[int, Span], alpha: float) -> Estimate:
    """Estimate the gain from the first cases of `sampling_order`, given by place.

    Each end of the interval takes every missing rating at its worst. So leaving some out cannot make a claim.
    """
    units, predicted = np.unique(population.units, return_inverse=True)[1], np.array(population.predicted, float)
    known, places = population.settled | sample, np.arange(len(units))
    spans = np.tile([-1.0, 1.0], (len(units), 1))
    spans[list(known)] = list(known.values())
    is_open, is_rated = ~np.isin(places, list(population.settled)), np.isin(places, list(sample))
    members = [is_open & ((abs(predicted) >= _FLIP) == flipped) for flipped in (False, True)]
    strata = [_Stratum(places[each], places[each & is_rated]) for each in members if (each & is_rated).any()]
    least, low = _lower_bound(units, predicted, spans[:, 0], strata, alpha)
    most, high = _lower_bound(units, -predicted, -spans[:, 1], strata, alpha)
    return Estimate((least - most) / 2, low + 0.0, 0.0 - high)


def _lower_bound(
    units: Places, predicted: Values, gains: Values, strata: Sequence[_Stratum], alpha: float
) -> tuple[float, float]:
    """Return the estimate and its lower bound. Within the strata, `gains` is read only where a case is rated."""
    sizes = np.bincount(units)
    if all(len(rated) == len(cases) for cases, rated in strata):  # Nothing is left to predict, as in a proof.
        by_unit = np.split(gains[np.argsort(units)], np.cumsum(sizes)[:-1])
        return float(gains.mean()), least_gain([unit.tolist() for unit in by_unit], alpha)[1]
    values, unseen = gains.copy(), []
    for cases, rated in strata:
        weight, weights = _grader_weights(predicted[rated], gains[rated])
        values[cases] = weight * predicted[cases] + (gains[rated] - weight * predicted[rated]).mean()
        errors, stands_for = gains[rated] - weights * predicted[rated], len(cases) / len(rated)
        unseen.append(-stands_for * (1 + values[cases].max()))
        values[rated] += stands_for * (errors - errors.mean())
    gain = float(np.clip(values.mean(), -1, 1))
    # The worst that may have gone unseen is a rated case that is lost, or a whole unit that is.
    worst = min(*unseen, -(1 + gain) * (sizes**2).sum() / len(units))
    quantile = _quantile(units[np.concatenate([stratum.rated for stratum in strata])], alpha)
    drop = _plausible_drop(np.bincount(units, values - values.mean()).astype(float), worst, quantile)
    return gain, max(gain - drop * len(sizes) / len(units), -1.0)


def _grader_weights(predicted: Values, gains: Values) -> tuple[float, Values]:
    """Fit how far the grader is to be trusted, from 0 to 1: on all rated cases, and on all but each in turn.

    A case's error is measured with the weight that was fitted without it, or a small sample would flatter the grader.
    """
    x, y = predicted - predicted.mean(), gains - gains.mean()
    own = len(x) / max(len(x) - 1, 1)
    # The 1 is a made-up case on which the grader sees a gain and people see none.
    whole = (x @ y) / (x @ x + 1)
    return float(np.clip(whole, 0, 1)), np.clip((x @ y - own * x * y) / (x @ x - own * x * x + 1), 0, 1)


def _quantile(rated_units: Places, alpha: float) -> float:
    """Return Student's quantile, to first order, for as many independent cases as the rated ones amount to."""
    freedom = max(len(rated_units) ** 2 / (np.bincount(rated_units) ** 2).sum() - 1, 1e-3)
    normal = z_score(alpha)
    return float((normal + (normal**3 + normal) / (4 * freedom)) * np.sqrt(1 + 1 / freedom))


def _plausible_drop(deviations: Values, worst: float, quantile: float) -> float:
    """Find how far below zero the mean of these deviations may be, by the score and likelihood-ratio tests.

    Both go by the likeliest distribution with the lower mean, over the values seen and `worst`. Allowing for a value
    that was never seen keeps the interval wide where people and grader always agreed. Either test alone is too quick
    to reject on skewed values, each for one direction of skew, so both have to.
    """
    values, counts = np.unique(deviations, return_counts=True)
    worst = min(worst, values[0]) - 1e-9
    seen, limit, low, high = counts / len(deviations), quantile**2 / len(deviations), 0.0, 2.0
    for _ in range(24):
        step = (low + high) / 2  # Up to 1 it tilts the values seen, and beyond that it moves weight to `worst`.
        tilted, unseen = seen / (1 - min(step, 1) * values / worst), max(step - 1, 0)
        shares = (1 - unseen) * tilted / tilted.sum()
        mean = shares @ values + unseen * worst
        variance = shares @ (values - mean) ** 2 + unseen * (worst - mean) ** 2
        is_plausible = mean**2 <= limit * variance or 2 * seen @ np.log(seen / shares) <= limit
        low, high = (step, high) if is_plausible else (low, step)
    return float(-mean)
