"""The audit: a candidate that has passed the gate must keep the pinned cases and the retention suite."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from statistics import fmean
from typing import NamedTuple

from tuner.core.case import Case
from tuner.core.config.runs import PINNED, RetentionSettings
from tuner.core.text import count, some
from tuner.evaluation.pairs import EPSILON, Pair


class Audit(NamedTuple):
    """Whether the retention suite vetoes a candidate, and why."""

    vetoed: bool
    why: str


def suite_of(cases: Sequence[Case], settings: RetentionSettings) -> list[Case]:
    return [
        case
        for case in cases
        if case.class_ in settings.classes
        or not set(case.tags).isdisjoint(settings.tags)
        or any(case.id == pattern or fnmatchcase(case.id, pattern) for pattern in settings.ids)
    ]


def guarded(cases: Sequence[Case], settings: RetentionSettings) -> list[Case]:
    """List the cases of the audit: the retention suite and the pinned ones."""
    suite = {case.id for case in suite_of(cases, settings)}
    return [case for case in cases if case.id in suite or PINNED in case.tags]


def lost_pins(pairs: Sequence[Pair]) -> list[Case]:
    """List the pinned cases that the parent passes and the candidate does not, or that could not be run on it."""
    return [p.case for p in pairs if PINNED in p.case.tags and p.before.passed and not p.after.passed]


def unmatched(cases: Sequence[Case], settings: RetentionSettings) -> list[str]:
    """List the names under `retention:` that match no case, and so would guard nothing."""
    nothing = RetentionSettings(tags=[])
    named = ((key, name) for key in ("tags", "classes", "ids") for name in settings.compact().get(key, ()))
    return [name for key, name in named if not suite_of(cases, nothing.model_copy(update={key: [name]}))]


def audit(pairs: Sequence[Pair], settings: RetentionSettings) -> Audit:
    """Judge a candidate on the retention suite. A pair that could not be run counts against it."""
    suite = {case.id for case in suite_of([pair.case for pair in pairs], settings)}
    if not (pairs := [pair for pair in pairs if pair.case.id in suite]):
        return Audit(False, "no pinned case is lost")
    change = fmean(pair.difference for pair in pairs)
    said = f"{change * 100:+.1f} points on the {count(len(pairs), 'case')} of the retention suite"
    if unresolved := [pair.case.id for pair in pairs if pair.error]:
        said += f" (could not run {some(unresolved, 5)}, which counted against it)"
    if change >= -settings.max_drop - EPSILON:
        return Audit(False, said)
    lost = some([pair.case.id for pair in pairs if pair.difference < 0 and not pair.error], 5)
    return Audit(
        True, f"vetoed: {said}, where {settings.max_drop * 100:g} may be lost" + (f" (it lost {lost})" if lost else "")
    )
