"""Which contrasts pass. The chance that any passes by luck alone is at most alpha."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    p: float
    as_expected: bool = True


@dataclass(frozen=True)
class Ruling:
    level: float
    """What its p was held to."""
    significant: bool
    passed: bool


def rule(
    primary: Mapping[str, Finding | None], secondary: Mapping[str, Finding | None], alpha: float
) -> dict[str, Ruling]:
    """Of those that are tested. One without a finding is not, and still takes its share of alpha."""
    rulings = {name: _ruling(found, alpha / len(primary)) for name, found in primary.items() if found}
    if not all(name in rulings and rulings[name].passed for name in primary):
        return rulings
    level, going = 0.0, True
    ranked = sorted(((name, found) for name, found in secondary.items() if found), key=lambda pair: pair[1].p)
    for rank, (name, found) in enumerate(ranked):
        # Holm's method stops at the first that falls short, so those after it are held to the same level.
        level = alpha / (len(secondary) - rank) if going else level
        rulings[name] = _ruling(found, level)
        going = rulings[name].significant
    return rulings


def _ruling(found: Finding, level: float) -> Ruling:
    return Ruling(level, found.p <= level, found.p <= level and found.as_expected)
