"""Whether a system is no more than a margin below another: the test of non-inferiority, and the margin as typed."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from statistics import NormalDist

from tuner.core.errors import InputError
from tuner.core.text import clip

_TYPED = re.compile(r"(\d+[.,]?\d*|[.,]\d+) ?(%|pp|pts?|points?)?", re.ASCII)
_LARGEST_BARE_SHARE = 0.2
_EXACT_CASES = 5_000
_GRID = 100


def parse_margin(text: str) -> float:
    """Read a margin: `1%`, `1pt`, `1` and `0.01` are all one point. A bare `0.5` is ambiguous, and is refused."""
    found = _TYPED.fullmatch(text.strip().lower()) if len(text) < 40 else None
    if not found:
        raise InputError(f"'{clip(text, 40)}' is not a margin.", "Give points, such as 1% or 0.5%, or a share: 0.01.")
    number = float(found[1].replace(",", "."))
    if not found[2] and _LARGEST_BARE_SHARE < number < 1:
        raise InputError(
            f"A margin of {found[1]} could mean {number:g} points or {number * 100:g}.",
            f"Write {number:g}% or {number * 100:g}%.",
        )
    return require_margin(round(number / 100, 12) if found[2] or number >= 1 else number)


def require_margin(share: float) -> float:
    if not 0 < share < 1:
        raise InputError(
            f"A margin of {share * 100:g} points cannot be tested.",
            "Give a margin above 0% and below 100%. In Python, write 1% as 0.01.",
        )
    return share


def fewest_cases(margin: float, alpha: float) -> int:
    """Count the cases that it takes to rule out a drop of the margin, even if no case is lost."""
    return math.ceil(math.log(alpha) / math.log1p(-margin))


def margin_test(units: Sequence[Sequence[float]], margin: float) -> float:
    """The p-value against "the mean difference is `-margin` or less". Units are as for `paired_interval`.

    For passes and misses it is exact. For graded scores, groups and very many cases it is the score test that the
    exact one orders its outcomes by, with a continuity correction.
    """
    if not units:
        return 1.0
    if len(units) <= _EXACT_CASES and all(len(unit) == 1 and unit[0] in (-1, 0, 1) for unit in units):
        flips = Counter(unit[0] for unit in units)
        return _exact(flips[1], flips[-1], len(units), margin)
    size, total = sum(map(len, units)) / len(units), sum(sum(unit) + margin * len(unit) for unit in units)
    return NormalDist().cdf((size / 2 - total) / math.sqrt(len(units) * variance_at_margin(units, margin)))


def variance_at_margin(units: Sequence[Sequence[float]], margin: float) -> float:
    """Estimate the variance of a unit's summed differences, if the mean difference were truly `-margin`."""
    size = sum(map(len, units)) / len(units)
    above = Counter(round(sum(unit) + margin * len(unit), 12) for unit in units)
    return _null_variance(above, min((margin - 1) * size, *above))


def _null_variance(above: Mapping[float, int], worst: float) -> float:
    """Find the variance of the likeliest distribution with a mean of zero, over the values seen and `worst`.

    Allowing for a loss that was never seen is what keeps a few cases that all agree from proving anything.
    """
    units, low, high = sum(above.values()), 0.0, -1 / worst
    for _ in range(40):
        tilt = (low + high) / 2
        too_high = sum(times * value / (1 + tilt * value) for value, times in above.items()) > 0
        low, high = (tilt, high) if too_high else (low, tilt)
    shares = {value: times / units / (1 + low * value) for value, times in above.items()}
    unseen = max(1 - sum(shares.values()), 0)
    return max(sum(share * value**2 for value, share in shares.items()) + unseen * worst**2, 1e-12)


def _score(gained: int, lost: int, cases: int, margin: float) -> float:
    """Tango's statistic: `_null_variance` has a closed form for passes and misses."""
    linear = gained + lost + (2 * cases - gained + lost) * margin
    losing = (linear + math.sqrt(max(linear**2 - 8 * cases * lost * margin * (1 + margin), 0))) / (4 * cases)
    return (gained - lost + cases * margin) / math.sqrt(cases * (2 * losing - margin * (1 + margin)))


@lru_cache(maxsize=4096)
def _exact(gained: int, lost: int, cases: int, margin: float) -> float:
    """The chance of a score this high when the margin is lost, at the rate of flips that makes it likeliest."""
    seen, needed, least = _score(gained, lost, cases, margin) - 1e-9, [], 0
    for flips in range(cases + 1):
        while least <= flips and _score(least, flips - least, cases, margin) < seen:
            least += 1
        needed.append(least)
    factorials = [math.lgamma(number + 1) for number in range(cases + 2)]
    # The steps are finest at both ends, where the chance moves fastest.
    steps = (min(max(math.sin(step / _GRID * math.pi / 2) ** 2, 1e-9), 1 - 1e-9) for step in range(_GRID + 1))
    chance = max(_chance(needed, margin + (1 - margin) * step, margin, factorials) for step in steps)
    return min(max(chance, 1e-12), 1.0)  # Below that, the sum is rounding error.


def _chance(needed: Sequence[int], flipping: float, margin: float, factorials: Sequence[float]) -> float:
    """Find the chance of `needed[flips]` gains or more, carrying the binomial tail from one count to the next."""

    def binomial(hits: int, draws: int, rate: float) -> float:
        if not 0 <= hits <= draws:
            return 0.0
        ways = factorials[draws] - factorials[hits] - factorials[draws - hits]
        return math.exp(ways + hits * math.log(rate) + (draws - hits) * math.log1p(-rate))

    gaining, total, tail, least = (flipping - margin) / (2 * flipping), 0.0, 1.0, 0
    for flips, wanted in enumerate(needed):
        for gains in range(least, wanted):
            tail -= binomial(gains, flips, gaining)
        least = wanted
        total += tail * binomial(flips, len(needed) - 1, flipping)
        tail += gaining * binomial(least - 1, flips, gaining)
    return total
