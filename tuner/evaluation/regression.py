"""The decision of `check`: whether a system is worse on these very cases, in all or in one class."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from tuner.evaluation.breakdown import Change, by_class
from tuner.evaluation.margin import fewest_cases
from tuner.evaluation.pairs import EPSILON, Pair, UndecidedError
from tuner.evaluation.pins import Pin
from tuner.evaluation.proof import ALPHA, Proof, prove
from tuner.evaluation.repeats import ROUNDS, Drop, Repeats

MARGIN = 0.05
"""Unless another is given, a check that cannot rule out a drop of this much cannot tell."""
_BROKEN_SHARE = 1 / 3
_BROKEN_CASES = 2
"""A class is broken if it loses that share of its score, and this many more cases than it gains."""

Status = Literal["worse", "pinned case lost", "incomplete", "cannot tell", "no worse", "unchanged"]


class Finding(Proof):
    """What a check found. Its verdict and interval are about these very cases, so they allow only for noise."""

    status: Status
    pinned: list[Pin]
    classes: dict[str, Change]
    broken: list[str]
    """The classes that repeats confirm to be broken, where they confirm no drop in the whole score."""
    feedback: dict[str, str]
    """On each case that was lost or could not be run."""
    repeated: int
    """How many cases were run again to tell a drop from noise."""
    smallest_drop: float
    """The net loss of whole cases, as a share, that stands clear of the noise which was seen."""


def examine(
    first: Sequence[Pair], pins: Sequence[Pin], margin: float | None, repeats: Repeats | None, *, insist: bool = False
) -> Finding:
    """Decides a check from its first pass and any repeats that this calls for. Without `repeats` it is `unchanged`.

    Evidence of harm stands even where results are missing; nothing else does. `insist` repeats all cases rather than
    leave a steady system at `cannot tell`.
    """
    resolved = [pair for pair in first if not pair.error]
    drop, broken, pairs = Drop(), {}, first
    if repeats:
        if any(pair.difference for pair in resolved) and _net(resolved) <= EPSILON:
            drop = repeats.confirm(resolved, ALPHA)
        broken = {} if drop.confirmed else _broken_classes(resolved, repeats)
        pairs = _to_show(first, drop, repeats)
    proof = _weigh(pairs, margin, drop)
    steady = drop.confirmed and not drop.noise
    if insist and repeats and margin and not (drop.confirmed or broken or proof.within_margin or proof.unresolved):
        rounds = min(math.ceil(fewest_cases(margin, ALPHA) / len(first)), ROUNDS[-1])
        steady = _net(first) > -EPSILON and repeats.are_steady(first, rounds)
    if steady:
        proof = proof.model_copy(update=_without_noise(proof))
    classes = by_class(pair for pair in pairs if not pair.error)
    for name in broken.keys() & classes.keys():
        change = classes[name]
        low, high = broken[name].interval(change.after - change.before, change.low, change.high)
        classes[name] = change.model_copy(update={"low": low, "high": high})
    return Finding(
        **dict(proof),
        status="worse" if broken else _status(proof, pins, unchanged=not repeats),
        pinned=list(pins),
        classes=classes,
        broken=list(broken),
        feedback={
            p.case.id: p.error or min(p.after.tries, key=lambda t: t.value).feedback for p in pairs if p.difference < 0
        },
        repeated=len(repeats.pairs) if repeats else 0,
        smallest_drop=1 / len(resolved) if steady else _smallest_drop(resolved, proof, repeats),
    )


def _net(pairs: Iterable[Pair]) -> float:
    return sum(pair.difference for pair in pairs if not pair.error)


def _broken_classes(pairs: Sequence[Pair], repeats: Repeats) -> dict[str, Drop]:
    classes, broken = by_class(pairs), {}
    for name, change in classes.items():
        least = change.before * change.cases * _BROKEN_SHARE - EPSILON
        if len(classes) > 1 and change.lost - change.gained >= _BROKEN_CASES:
            members = [pair for pair in pairs if pair.case.class_ == name]
            if -_net(members) >= least:
                drop = repeats.confirm(members, ALPHA / len(classes))
                if drop.confirmed and -drop.total >= least:
                    broken[name] = drop
    return broken


def _to_show(first: Sequence[Pair], drop: Drop, repeats: Repeats) -> list[Pair]:
    """Choose the pairs to report: the first pass, unless the repeats contradict it."""
    failed = repeats.failed(first)
    if len(failed) == sum(not pair.error for pair in first):
        raise UndecidedError(
            f"No case could be repeated. {failed.popitem()[1].error}", "Fix that error, then run `tuner check` again."
        )
    pairs = [failed.get(pair.case.id, pair) for pair in first]
    if _net(pairs) > -EPSILON if drop.confirmed else drop.everywhere:
        return [repeats.pairs.get(pair.case.id, pair) for pair in pairs]
    return pairs


def _weigh(pairs: Sequence[Pair], margin: float | None, drop: Drop) -> Proof:
    proof = prove(pairs, margin=margin, units_of=_tries_as_units)
    low, high = drop.interval(proof.after - proof.before, proof.low, proof.high)
    return proof.model_copy(
        update={
            "low": min(low, 0.0),
            "high": high,
            "verdict": "worse" if drop.confirmed else "unproven",
            "p": drop.p if drop.level or proof.verdict == "worse" else proof.p,
            "note": "`check` looks only for drops, so this does not prove a gain" if proof.verdict == "better" else "",
        }
    )


def _tries_as_units(pairs: Iterable[Pair]) -> list[list[float]]:
    """Group differences by try, since each has noise of its own. Only duplicates share replies."""
    pairs, units = list(pairs), defaultdict(list)
    # Unless all have as many tries, single tries would weigh the cases unequally.
    by_try = len({len(side.tries) for pair in pairs for side in (pair.before, pair.after)}) == 1
    for pair in pairs:
        changes = [pair.difference]
        if by_try and len(pair.after.tries) > 1 and not pair.error:
            changes = [new.value - old.value for old, new in zip(pair.before.tries, pair.after.tries, strict=True)]
        for number, change in enumerate(changes):
            units[pair.case.twin_key, number].append(change)
    return list(units.values())


def _without_noise(proof: Proof) -> dict[str, Any]:
    change = proof.after - proof.before if abs(proof.after - proof.before) * proof.cases > EPSILON else 0.0
    within = change > -proof.margin if proof.margin else None
    p_margin = None if within is None else float(not within)
    return {"low": min(change, 0.0), "high": change, "within_margin": within, "p_margin": p_margin}


def _status(proof: Proof, pins: Sequence[Pin], *, unchanged: bool) -> Status:
    lost_pins = {pin.id for pin in pins if pin.state == "lost"}
    if proof.verdict == "worse" and not lost_pins.issuperset(proof.lost):
        return "worse"
    if lost_pins:
        return "pinned case lost"
    if proof.unresolved or any(pin.state == "missing" for pin in pins):
        return "incomplete"
    return "unchanged" if unchanged else "no worse" if proof.within_margin else "cannot tell"


def _smallest_drop(pairs: Sequence[Pair], proof: Proof, repeats: Repeats | None) -> float:
    # Changes that cancel out are the noise which a drop has to stand clear of. Squares weigh partial ones rightly.
    changes = [pair.difference for pair in pairs if not (repeats and repeats.held(pair))]
    noise = 2 * min(sum(c**2 for c in changes if c > 0), sum(c**2 for c in changes if c < 0))
    cases = max(1, math.ceil((1.9 if repeats and repeats.recorded else 1) * math.sqrt(noise)))
    drop = min(cases / len(pairs), 1)
    return min(drop, proof.before - proof.after) if proof.verdict == "worse" else drop
