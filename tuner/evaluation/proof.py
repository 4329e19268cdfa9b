"""The proof: the only comparison that may say `better`."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Literal, Self

from tuner.core.case import Case
from tuner.core.record import Record
from tuner.evaluation.effort import Efforts
from tuner.evaluation.margin import margin_test, require_margin
from tuner.evaluation.pairs import Measure, Pair
from tuner.evaluation.statistics import bound_from_test, interval_test, paired_interval, paired_test, sign_test

ALPHA = 0.025
_MOST_LOST = 500
"""The exact test is slow beyond this, and the gain needed is then a fraction of a point."""

Verdict = Literal["better", "worse", "unproven"]


class Passed(Record):
    """How many cases passed on each side. A case with several tries passes if all of them do."""

    before: int
    after: int


class Proof(Record):
    """A comparison of two systems on the same cases. Scores go from 0 to 1."""

    before: float
    """The first system's mean score."""
    after: float
    """The second system's mean score."""
    low: float
    """The lower end of the confidence interval for the change in score."""
    high: float
    """Its upper end."""
    confidence: float = 1 - 2 * ALPHA
    """The interval's confidence level."""
    passed: Passed | None = None
    """How many cases passed on each side. It's given only if cases can get partial scores."""
    verdict: Verdict
    """`unproven` means that the interval includes zero."""
    p: float
    alpha: float
    """The level that `p` has to reach."""
    number: int
    """How many proofs these test cases have been used for. Proof number k has to reach 0.025/k."""
    cases: int
    gained: list[str]
    """The ids of the cases that got better."""
    lost: list[str]
    """The ids of the cases that got worse."""
    unresolved: list[str]
    """The ids of the cases that couldn't be scored."""
    split: str = "test"
    first: str = ""
    last: str = ""
    note: str = ""
    margin: float | None = None
    """The drop in score that you accept. 0.01 is one point."""
    within_margin: bool | None = None
    """True if the cases show that any drop is smaller than `margin`. False means only that they don't show it."""
    p_margin: float | None = None
    effort: Efforts | None = None
    """The cost and time per case on each side. A run has this if its goal was cost or latency."""

    def unclaimed(self, note: str) -> Self:
        """Withdraws any claim of a gain or of a margin, where the cases cannot bear one, and widens the interval."""
        return self.model_copy(
            update={
                "verdict": "unproven" if self.verdict == "better" else self.verdict,
                "low": min(self.low, -self.margin if self.margin else 0.0),
                "within_margin": False if self.margin else None,
                "note": note,
            }
        )


def unit_of(case: Case) -> str:
    """Name the piece of evidence that a case belongs to. Near-duplicates, and the cases of a group, share one."""
    return case.unit or case.group or case.twin_key


def units_of(pairs: Iterable[Pair]) -> list[list[float]]:
    units = defaultdict(list)
    for pair in pairs:
        units[unit_of(pair.case)].append(pair.difference)
    return list(units.values())


def prove(
    pairs: Sequence[Pair],
    number: int = 1,
    *,
    margin: float | None = None,
    units_of: Callable[[Iterable[Pair]], list[list[float]]] = units_of,
) -> Proof:
    """Tests the second system against the first. Unresolved pairs count against `better` and `within_margin` only."""
    resolved = [pair for pair in pairs if not pair.error]
    alpha, units = ALPHA / number, units_of(pairs)
    p, low = least_gain(units, alpha)
    p_worse, least_loss = least_gain([[-difference for difference in unit] for unit in units_of(resolved)], alpha)
    p_margin = None
    if margin is not None:
        p_margin = min(margin_test(units, require_margin(margin)), p)
        if p_margin > alpha:
            low = min(low, -margin)
        elif low <= -margin:
            low = bound_from_test(min(fmean(pair.difference for pair in pairs), 0), -margin, p_margin, alpha)
    sides = [pair.before for pair in resolved], [pair.after for pair in resolved]
    return Proof(
        before=fmean(measure.score for measure in sides[0]),
        after=fmean(measure.score for measure in sides[1]),
        low=low,
        high=0.0 - least_loss,
        confidence=1 - 2 * alpha,
        passed=_passed(*sides),
        verdict="better" if p <= alpha else "worse" if p_worse <= alpha else "unproven",
        p=p_worse if p_worse <= alpha else p,
        alpha=alpha,
        number=number,
        cases=len(resolved),
        gained=[pair.case.id for pair in resolved if pair.difference > 0],
        lost=[pair.case.id for pair in resolved if pair.difference < 0],
        unresolved=[pair.case.id for pair in pairs if pair.error],
        margin=margin,
        within_margin=None if p_margin is None else p_margin <= alpha,
        p_margin=p_margin,
    )


def smallest_gain(cases: int, lost_share: float = 0.0) -> float | None:
    """Find the least gain, as a share, that a first proof shows when `lost_share` are lost. None if none does."""
    lost = round(cases * lost_share)
    if lost > _MOST_LOST:
        # The gain needed grows with the root of the number of flips.
        scaled = smallest_gain(round(_MOST_LOST / lost_share), lost_share) or 0
        return float(scaled * (_MOST_LOST / lost) ** 0.5)
    gains = range(lost, min(cases - lost, 2 * lost + 20) + 1)
    enough = bisect_left(gains, True, key=lambda gained: sign_test(gained, lost) <= ALPHA)
    return enough / cases if enough < len(gains) else None


def least_gain(units: Sequence[Sequence[float]], alpha: float) -> tuple[float, float]:
    """The p-value of a gain and the interval's low end, which is above zero exactly when p is at most `alpha`."""
    p, (low, _) = paired_test([sum(unit) for unit in units]), paired_interval(units, alpha)
    if p > alpha:
        return p, min(low, 0.0)
    if low > 0:
        return p, low
    if all(len(unit) == 1 and unit[0] in (-1, 0, 1) for unit in units):
        return p, bound_from_test(fmean(unit[0] for unit in units), 0, p, alpha)
    # Many small gains do not show a higher mean while one whole loss, too rare to be seen yet, would undo them.
    return interval_test(units), low


def _passed(before: Sequence[Measure], after: Sequence[Measure]) -> Passed | None:
    if all(measure.score == measure.passed for measure in (*before, *after)):
        return None
    return Passed(before=sum(measure.passed for measure in before), after=sum(measure.passed for measure in after))
