"""The decisions of `check`: whether a system is worse, and whether a pinned case is lost.

Each of the two is held to 0.025, so together they raise a false alarm at most one time in twenty.
"""

import math
from collections.abc import Callable, Collection, Sequence
from itertools import count
from typing import Literal

from tuner.core.case import Case
from tuner.core.record import Record
from tuner.evaluation.pairs import Measure, Pair
from tuner.evaluation.power import smallest_gain
from tuner.evaluation.proof import ALPHA, Proof, prove, units_of
from tuner.evaluation.statistics import fisher_test

MARGIN = 0.05
"""Unless another is given, a check that cannot rule out a drop of this much cannot tell."""

Status = Literal["worse", "pinned case lost", "incomplete", "cannot tell", "no worse", "unchanged"]
Repeat = Callable[[Sequence[Case], range], Sequence[Pair]]
"""Runs cases on both sides, once for each number in the range, on draws of their own."""


class Pin(Record):
    id: str
    state: Literal["passes", "lost", "flaky", "misses on both", "missing"]
    """`flaky` is a miss that the repeats did not confirm as a loss."""
    repeats: int = 0
    before: int = 0
    after: int = 0
    """`before` and `after` are the repeats that passed."""
    feedback: str = ""


class Finding(Proof):
    status: Status
    pinned: list[Pin]
    smallest_drop: float | None
    """The least net loss of whole cases, as a share, that would have been `worse`. None if no loss would have."""


def examine(pairs: Sequence[Pair], pins: Sequence[Pin], margin: float | None, *, unchanged: bool = False) -> Finding:
    """Evidence of harm stands even where results are missing. Nothing else does."""
    proof = prove(pairs, margin=margin)
    status: Status
    if proof.verdict == "worse":
        status = "worse"
    elif any(pin.state == "lost" for pin in pins):
        status = "pinned case lost"
    elif proof.unresolved or any(pin.state == "missing" for pin in pins):
        status = "incomplete"
    else:
        status = "unchanged" if unchanged else "no worse" if proof.within_margin else "cannot tell"
    if proof.verdict == "better":
        proof = proof.model_copy(update={"verdict": "unproven", "note": "a check is no proof of a gain"})
    return Finding(**dict(proof), status=status, pinned=list(pins), smallest_drop=_smallest_drop(pairs, proof))


def _smallest_drop(pairs: Sequence[Pair], proof: Proof) -> float | None:
    units = units_of(pair for pair in pairs if not pair.error)
    changes = [sum(unit) * len(units) / proof.cases for unit in units]
    # Changes that cancel out are the noise which a drop has to stand clear of. Squares weigh partial ones rightly.
    noise = min(sum(c**2 for c in changes if c > 0), sum(c**2 for c in changes if c < 0)) / len(units)
    drop = smallest_gain(len(units), min(noise, 0.5))
    return min(drop or 1, proof.before - proof.after) if proof.verdict == "worse" else drop


def confirm_pins(pairs: Sequence[Pair], repeat: Repeat | None, gone: Collection[str] = ()) -> list[Pin]:
    """A pinned case that missed is repeated on both sides, and Fisher's test on the repeats alone decides.

    The first stage is just large enough to confirm a clean break; a case still in doubt gets three times as many.
    `gone` names the cases whose baseline ran on code that has changed since, and so cannot be repeated as it was.
    """
    pins = {pair.case.id: _at_first_sight(pair) for pair in pairs}
    doubted = [pair for pair in pairs if pins[pair.case.id].state in ("flaky", "misses on both")]
    if not doubted or repeat is None:
        return list(pins.values())
    level = ALPHA / 2 / len(doubted)
    first = next(tries for tries in count(1) if 1 / math.comb(2 * tries, tries) <= level)
    trusted = {pair.case.id for pair in doubted if pair.case.id in gone and _passes(pair.before)}
    cases = [pair.case for pair in doubted]
    for stage in (range(first), range(first, 3 * first)):
        for pair in repeat(cases, stage):
            id = pair.case.id
            pins[id] = _after_repeats(pins[id], pair, level, id in trusted and stage.start > 0)
        cases = [case for case in cases if _in_doubt(pins[case.id], case.id in trusted)]
    return list(pins.values())


def _at_first_sight(pair: Pair) -> Pin:
    if pair.error:
        return Pin(id=pair.case.id, state="missing", feedback=pair.error)
    if _passes(pair.after):
        return Pin(id=pair.case.id, state="passes")
    feedback = next(result.feedback for result in pair.after.tries if not result.passed)
    ever = any(result.passed for result in (*pair.before.tries, *pair.after.tries))
    return Pin(id=pair.case.id, state="flaky" if ever else "misses on both", feedback=feedback)


def _after_repeats(pin: Pin, pair: Pair, level: float, by_record: bool) -> Pin:
    if pair.error:
        return pin.model_copy(update={"state": "missing", "feedback": pair.error})
    repeats = pin.repeats + len(pair.after.tries)
    before = pin.before + sum(result.passed for result in pair.before.tries)
    after = pin.after + sum(result.passed for result in pair.after.tries)
    lost = fisher_test(before, after, repeats) <= level or (by_record and not after)
    state = "lost" if lost else "flaky" if before or after else pin.state
    return pin.model_copy(update={"state": state, "repeats": repeats, "before": before, "after": after})


def _in_doubt(pin: Pin, trusted: bool) -> bool:
    return pin.state == "flaky" and (pin.after < pin.before or (trusted and not pin.after))


def _passes(measure: Measure) -> bool:
    return all(result.passed for result in measure.tries)
