"""The order in which cases are taken."""

from collections import defaultdict
from collections.abc import Sequence

from tuner.core.case import Case
from tuner.core.hashing import digest


def order(cases: Sequence[Case], seed: int) -> list[Case]:
    """Classes in turn, and in each its rubric cases first. Take the first N: they do not change when N grows."""
    classes = defaultdict(list)
    for case in cases:
        classes[case.class_].append(case)
    turns = []
    for name, members in classes.items():
        members.sort(key=lambda case: (not case.rubric, digest(seed, case.id), case.id))
        place = digest(seed, "class", name)
        turns += [((turn, not case.rubric, place, name), case) for turn, case in enumerate(members)]
    return [case for _, case in sorted(turns, key=lambda pair: pair[0])]
