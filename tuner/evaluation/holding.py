"""The gate for a cheaper system: does it hold a dearer one's score on dev, well enough for the proof to agree?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from tuner.evaluation.margin import variance_at_margin
from tuner.evaluation.pairs import EPSILON, Pair
from tuner.evaluation.proof import ALPHA, units_of
from tuner.evaluation.statistics import paired_interval, z_score

_LIKELY = 2 / 3
"""The chance that the proof must have of showing the margin, for a system that loses some score on dev."""
_SAFE = 0.9


@dataclass(frozen=True)
class Bar:
    """Decides how much score a system may lose on dev, given the proof that it will have to pass."""

    margin: float
    test_cases: int
    alpha: float = ALPHA

    def allowed_loss(self, pairs: Sequence[Pair]) -> float:
        """Return the part of the margin that is left once the proof's error and dev's own are allowed for.

        It is never below 0, so a system that scores as well on dev holds however few the test cases are.
        """
        return max(self._room(pairs, _LIKELY), 0.0)

    def is_safe(self, pairs: Sequence[Pair]) -> bool:
        """Whether the proof is all but sure to show the margin, so that a higher score is not worth more tuning."""
        return fmean(pair.difference for pair in pairs) >= -self._room(pairs, _SAFE)

    def holds(self, pairs: Sequence[Pair]) -> bool:
        """Whether the second system of the pairs holds the first one's score. An unresolved pair counts against it."""
        return fmean(pair.difference for pair in pairs) >= -self.allowed_loss(pairs) - EPSILON

    def may_hold(self, pairs: Sequence[Pair]) -> bool:
        """Whether it is close enough on these cases to be worth running on more."""
        return paired_interval(units_of(pairs), 0.1)[1] >= -self.allowed_loss(pairs)

    def _room(self, pairs: Sequence[Pair], chance: float) -> float:
        """Return the loss on dev at which the proof has that chance of showing the margin. It may be below 0."""
        if not self.test_cases:
            return 0.0
        units = units_of(pairs)
        variance = variance_at_margin(units, self.margin) * len(units) / len(pairs)
        proof = z_score(self.alpha) * math.sqrt(variance / self.test_cases)
        surprise = z_score(1 - chance) * math.sqrt(variance / self.test_cases + variance / len(pairs))
        return self.margin - proof - surprise
