"""The proof: the only comparison that may say `better`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Literal

from tuner.core.case import Case
from tuner.core.record import Record
from tuner.evaluation.margin import margin_test, require_margin
from tuner.evaluation.pairs import Pair
from tuner.evaluation.statistics import paired_interval, paired_test

ALPHA = 0.025

Verdict = Literal["better", "worse", "unproven"]


class Proof(Record):
    before: float
    after: float
    low: float
    high: float
    """`low` and `high` bound the change in score, at 95%."""
    verdict: Verdict
    p: float
    alpha: float
    number: int
    """This is the k-th proof on these test cases, and is held to 0.025/k."""
    cases: int
    gained: list[str]
    lost: list[str]
    unresolved: list[str]
    split: str = "test"
    first: str = ""
    last: str = ""
    note: str = ""
    margin: float | None = None
    """A share: 0.01 is one point."""
    within_margin: bool | None = None
    """Whether `after` is shown, at `alpha`, to be less than `margin` below `before`. False means "not shown"."""
    p_margin: float | None = None


def prove(pairs: Sequence[Pair], number: int = 1, *, margin: float | None = None) -> Proof:
    """Unresolved pairs count against `better` and `within_margin`, and for nothing else."""
    resolved = [pair for pair in pairs if not pair.error]
    alpha = ALPHA / number
    units, known = units_of(pairs), units_of(resolved)
    p = paired_test([sum(unit) for unit in units])
    p_worse = paired_test([-sum(unit) for unit in known])
    low, high = paired_interval(known)
    p_margin = None if margin is None else margin_test(units, require_margin(margin))
    return Proof(
        before=fmean(pair.before.score for pair in resolved),
        after=fmean(pair.after.score for pair in resolved),
        low=low,
        high=high,
        verdict="better" if p <= alpha else "worse" if p_worse <= alpha else "unproven",
        p=p_worse if p_worse <= alpha else p,
        alpha=alpha,
        number=number,
        cases=len(resolved),
        gained=[pair.case.id for pair in resolved if pair.difference > 0],
        lost=[pair.case.id for pair in resolved if pair.difference < 0],
        unresolved=[pair.case.id for pair in pairs if pair.error],
        margin=margin,
        within_margin=None if p_margin is None else p_margin <= alpha or p <= alpha,
        p_margin=p_margin,
    )


def unit_of(case: Case) -> str:
    """Duplicates, and the cases of a group, are one piece of evidence."""
    return case.group or case.twin_key


def units_of(pairs: Iterable[Pair]) -> list[list[float]]:
    units = defaultdict(list)
    for pair in pairs:
        units[unit_of(pair.case)].append(pair.difference)
    return list(units.values())
