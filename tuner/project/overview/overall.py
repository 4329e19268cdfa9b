"""Compares the first version with the last over all runs. It describes recorded scores, and proves nothing."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import Any, TypedDict

from tuner.systems.evidence import Evidence
from tuner.systems.history import History


class Overall(TypedDict):
    """The scores of two versions on the cases that both ran, under the same graders."""

    first: str
    last: str
    split: str
    cases: int
    before: float
    after: float
    gained: int
    lost: int
    partial: bool
    """Whether the scores are means of partial scores, and so not the share of cases passed."""


def overall(
    history: History, evidence: Evidence, proofs: Sequence[Mapping[str, Any]], outdated: Collection[str]
) -> Overall | None:
    """Compare the earliest scored version with the one in place, or else with the latest that was scored."""
    split = "test" if evidence.yardstick("test") else "all"
    cases = {} if split in outdated else evidence.yardstick(split)
    ends = {proof[end] for proof in proofs for end in ("first", "last")}
    scored = []
    for version in history.versions:
        known = evidence.outcomes[version.hash]
        scores = {id: known[id].score for id, basis in cases.items() if id in known and known[id].basis == basis}
        # Cases may have been added since a proof. A few that were run by hand would make a poor headline.
        if scores and (version.version in ends or len(scores) == len(cases)):
            scored.append((version, scores))
    if not scored:
        return None
    first, before = scored[0]
    last, after = next((each for each in reversed(scored) if each[0].hash != first.hash), scored[0])
    pairs = [(before[id], after[id]) for id in before if id in after]
    if last is first or not pairs:
        return None
    return Overall(
        first=first.version,
        last=last.version,
        split=split,
        cases=len(pairs),
        before=fmean(old for old, _ in pairs),
        after=fmean(new for _, new in pairs),
        gained=sum(new > old for old, new in pairs),
        lost=sum(new < old for old, new in pairs),
        partial=any(score not in (0, 1) for pair in pairs for score in pair),
    )
