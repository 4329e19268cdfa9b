"""Orders traces so that the first few cover what the rest are about."""

import math
from collections import Counter
from collections.abc import Sequence

from tuner.core.case import Case
from tuner.core.hashing import digest
from tuner.dataset.similar import words

_SAMPLE = 600
_CHOSEN = 100
_READ = 400
"""Characters, from the end of an input: a long one often begins with the same template as all the others."""


def spread(cases: Sequence[Case]) -> list[str]:
    """Return the cases' ids: first those with common words and tools that no earlier one has, then the rest shuffled.

    The order follows from the cases alone, so two people meet the same ones first, and their ratings can be compared.
    """
    shuffled = sorted(cases, key=lambda case: digest(case.id))
    features = {case.id: _features(case) for case in shuffled[:_SAMPLE]}
    holders = Counter(feature for own in features.values() for feature in own)
    weights = {name: math.log(number) for name, number in holders.items()}
    chosen = list[str]()
    while features and len(chosen) < _CHOSEN:
        gains = {id: sum(map(weights.__getitem__, own)) / math.sqrt(len(own) or 1) for id, own in features.items()}
        chosen.append(best := max(gains, key=gains.__getitem__))
        for feature in features.pop(best):
            weights[feature] /= 4
    return list(dict.fromkeys([*chosen, *(case.id for case in shuffled)]))


def _features(case: Case) -> list[str]:
    tools = [f"tool {name}" for name in case.logged.tools] if case.logged else []
    return sorted({*words(case.text[-_READ:]), *tools})
