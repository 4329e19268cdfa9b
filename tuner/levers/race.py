"""Races drafts against their parent on train cases, a block at a time, so that only a promising one costs a gate.

The race is lenient. A draft leaves only when it is clearly behind, and a case that it breaks counts as one case.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from tuner.core.case import Case
from tuner.core.config.runs import PINNED
from tuner.core.errors import OutsideError
from tuner.core.protocols import Draft, RunCases
from tuner.core.system import System
from tuner.core.text import count, some
from tuner.evaluation.pairs import EPSILON
from tuner.evaluation.statistics import is_significant

_BLOCK = 8
"""A block holds this many of the parent's misses, and as many of its passes."""
_CLEAR = 0.2
"""The p-value at which one side is clearly ahead."""
_COMPARED = 32
"""After this many cases, drafts that are still level count as equal, and only the leader runs on."""
_PRICE = 0.005 / 1000
"""The score that a byte of prose has to earn: half a point for 1,000 bytes."""


@dataclass
class _Entrant:
    draft: Draft
    size: int
    changes: dict[str, float] = field(default_factory=dict)
    """By case, its score less the parent's."""
    error: str = ""
    fault: str = ""

    @property
    def net(self) -> float:
        return sum(self.changes.values())

    def ids(self, sign: int) -> list[str]:
        return [id for id, change in self.changes.items() if change * sign > 0]

    def lead_over(self, other: "_Entrant") -> list[float]:
        return [change - other.changes[id] for id, change in self.changes.items() if id in other.changes]


@dataclass(frozen=True)
class Race:
    """Compares drafts on samples of the train cases that their parent misses and passes."""

    parent: System
    run: RunCases
    misses: Sequence[Case]
    """Without any, a draft only has to hold the parent's score."""
    passes: Sequence[Case]
    """Pinned ones run first, and a draft must not lose them."""
    miss_rate: float
    """The share of all train cases that the parent misses, by which the two samples are weighted."""
    affords: Callable[[System, int], bool] = lambda system, tries: True
    noisy: bool = False

    def rank(self, drafts: Sequence[Draft], sizes: Sequence[int] = ()) -> list[Draft]:
        """Return the drafts with what each won and lost: the winner, any spares that came close, and the losers.

        `sizes` are the bytes of their prose. Raises `OutsideError` where an outage leaves the question open.
        """
        entrants = [_Entrant(draft, size) for draft, size in zip(drafts, sizes or [0] * len(drafts), strict=True)]
        running, close, finished = list(entrants), list[_Entrant](), True
        for block in self._blocks():
            if not running or self._is_decided(running):
                break
            if not self.affords(running[0].draft.system, len(block) * len(running)):
                finished = False
                break
            self._run_block(running, block)
            running = self._drop_losers(running)
            if running and len(running[0].changes) >= _COMPARED:
                running, close = running[:1], [*close, *running[1:]]
            if not running and close:
                running = [close.pop(0)]
        if self.noisy and finished and running and running[0].ids(+1) and self._gain(running[0]) <= 0:
            self._settle(running[0])
        for entrant in (*running, *close):
            entrant.fault = self._shortfall(entrant) if finished or entrant.net < 0 else ""
        sound = [entrant for entrant in (*running, *close) if not entrant.fault]
        losers = [entrant for entrant in entrants if entrant.fault]
        if not sound and (error := next((entrant.error for entrant in entrants if entrant.error), "")):
            raise OutsideError(error)
        results = [self._result(entrant) for entrant in (*sound, *losers)]
        return [replace(draft, role="spare") if 0 < n < len(sound) else draft for n, draft in enumerate(results)]

    def _blocks(self) -> Iterator[list[Case]]:
        pinned = [case for case in self.passes if PINNED in case.tags]
        passes = [case for case in self.passes if PINNED not in case.tags]
        for start in range(0, max(len(self.misses), len(passes), bool(pinned)), _BLOCK):
            yield [*(() if start else pinned), *self.misses[start : start + _BLOCK], *passes[start : start + _BLOCK]]

    def _run_block(self, running: Sequence[_Entrant], block: Sequence[Case]) -> None:
        baseline = self.run(self.parent, block)
        for entrant in running:
            system, lost = entrant.draft.system, []
            for case, before, after in zip(block, baseline, self.run(system, block), strict=True):
                if before.failed or after.failed:
                    entrant.error = before.error or after.error
                    continue
                change = after.value - before.value
                entrant.changes[case.id] = change if abs(change) > EPSILON else 0.0
                lost += [case] if PINNED in case.tags and before.passed and not after.passed else []
            # One miss may be chance.
            if again := [result.case for result in self.run(system, lost, 1) if not (result.passed or result.failed)]:
                entrant.fault = f"vetoed: it loses the pinned {some(again, 5)}"

    def _settle(self, entrant: _Entrant) -> None:
        """Run the cases that flipped again on both sides, since chance may hide a small gain."""
        flipped = [case for case in (*self.misses, *self.passes) if entrant.changes.get(case.id)]
        if self.affords(entrant.draft.system, len(flipped)):
            sides = (self.run(system, flipped, 1) for system in (self.parent, entrant.draft.system))
            for before, after in zip(*sides, strict=True):
                if not (before.failed or after.failed):
                    entrant.changes[after.case] = after.value - before.value

    def _drop_losers(self, running: Sequence[_Entrant]) -> list[_Entrant]:
        """Return those that may still win, the leader first."""
        for entrant in running:
            behind = is_significant([-change for change in entrant.changes.values()], _CLEAR)
            mends_none = self.misses and self.misses[-1].id in entrant.changes and not entrant.ids(+1)
            if not entrant.fault and (behind or mends_none):
                entrant.fault = self._shortfall(entrant)
        left = sorted((e for e in running if not e.fault), key=lambda e: _PRICE * e.size - self._gain(e))
        for entrant in left[1:]:
            if is_significant(left[0].lead_over(entrant), _CLEAR):
                entrant.fault = f"another draft was clearly better after {count(len(entrant.changes), 'train case')}"
        return [entrant for entrant in left if not entrant.fault]

    def _is_decided(self, running: Sequence[_Entrant]) -> bool:
        """Whether one draft is left, and is clearly ahead of the parent."""
        leader = running[0]
        ahead = self._gain(leader) > 0 and is_significant(list(leader.changes.values()), _CLEAR)
        return len(running) == 1 and bool(self.misses) and ahead

    def _gain(self, entrant: _Entrant) -> float:
        """Estimate the change in the mean score of all train cases."""
        misses, passes = ({case.id for case in cases} for cases in (self.misses, self.passes))
        return self.miss_rate * _mean(entrant, misses) + (1 - self.miss_rate) * _mean(entrant, passes)

    def _shortfall(self, entrant: _Entrant) -> str:
        if entrant.net > (EPSILON if self.misses else -EPSILON):
            return ""
        if not entrant.ids(-1):
            return f"it does not improve the {count(len(self.misses), 'case')} that it is for"
        ran = count(len(entrant.changes), "train case")
        return f"on {ran} it won {len(entrant.ids(+1))} and lost {len(entrant.ids(-1))}"

    def _result(self, entrant: _Entrant) -> Draft:
        figures = {"mended": entrant.ids(+1), "broke": entrant.ids(-1), "train_gain": round(self._gain(entrant), 6)}
        return replace(entrant.draft, fault=entrant.fault, **figures)  # type: ignore[arg-type]


def sample_of_passes(completed: Sequence[Case], most: int) -> list[Case]:
    """Take the first `most` of the completed cases, and every pinned one."""
    return [case for number, case in enumerate(completed) if number < most or PINNED in case.tags]


def _mean(entrant: _Entrant, ids: Collection[str]) -> float:
    changes = [change for id, change in entrant.changes.items() if id in ids]
    return sum(changes) / (len(changes) or 1)
