"""Finds out which train cases a step's parent misses and passes, and picks those that a proposer should see."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from tuner.agent.retrieval import TextIndex
from tuner.core.case import Case
from tuner.core.config.runs import PINNED
from tuner.core.protocols import LeverContext, Miss
from tuner.core.system import System

_SEARCHED = 500
_NEAREST = 3
_HIDDEN = 100
"""How many completed cases are run without the worked examples, to find the misses that those hide."""


@dataclass(frozen=True)
class Survey:
    """What is known of one system's results on the train cases."""

    misses: Sequence[Miss]
    """Those whose turn it is come first."""
    passes: Sequence[Case]
    """In random order. Some are only taken to pass, since they did on an earlier system."""
    settled: Sequence[str]
    """The parked cases that it does not miss, which have thereby had their turn."""

    @property
    def miss_rate(self) -> float:
        return len(self.misses) / (len(self.misses) + len(self.passes))

    def telling_passes(self, broken: Collection[str], shown: int) -> list[Case]:
        """Order the passes: pinned ones, those that drafts have broken, and then those nearest to the misses."""
        pool = self.passes[:_SEARCHED]
        index = TextIndex([case.text for case in pool])
        near = zip_longest(*(index.nearest(miss.case.text, _NEAREST) for miss in self.misses[:shown])) if pool else ()
        first = [case for case in self.passes if PINNED in case.tags or case.id in broken]
        ordered = chain(first, (pool[n] for n in chain(*near) if n is not None), self.passes)
        return list({case.id: case for case in ordered}.values())


def survey(context: LeverContext, parent: System, batch: int, broken: Collection[str], *, hides: bool) -> Survey:
    """Run the parked cases, and the completed ones that are said to be `broken`, as far as their tries are not stored.

    `hides` says that the system in place has worked examples, which `parent` has not.
    """
    completed = random.Random(context.seed).sample(list(context.completed), len(context.completed))
    parked = {miss.case.id: miss for miss in context.parked[: None if parent.hash == context.system.hash else batch]}
    doubted = [case for number, case in enumerate(completed) if case.id in broken or (hides and number < _HIDDEN)]
    cases = [*(miss.case for miss in parked.values()), *doubted]
    tries = dict(zip((case.id for case in cases), context.run(parent, cases), strict=True))
    missed = {id: last for id, last in tries.items() if not (last.passed or last.failed)}
    misses = [replace(parked.get(c.id, Miss(c, missed[c.id])), last=missed[c.id]) for c in cases if c.id in missed]
    mended = [miss.case for id, miss in parked.items() if tries[id].passed]
    return Survey(
        misses=sorted(misses, key=lambda miss: (miss.steps, miss.case.id not in parked)),
        passes=[*mended, *(case for case in completed if case.id not in tries or tries[case.id].passed)],
        settled=[id for id in parked if id not in missed],
    )
