"""The gate: is a candidate worth keeping? It keeps on modest evidence, and so claims nothing."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from statistics import fmean, median_low

from tuner.core.case import Case
from tuner.core.config.settings import GateSettings
from tuner.core.protocols import Candidate
from tuner.core.system import System
from tuner.core.tries import CANDIDATE_DRAW
from tuner.evaluation.pairs import (
    EPSILON,
    Measure,
    Pair,
    Side,
    compare,
    measure,
    measure_baseline,
    numbered_draws,
    pair_up,
    require_resolved,
)
from tuner.evaluation.runner import Runner
from tuner.evaluation.statistics import is_significant, paired_test, sign_test

CHEAPER = 0.9
"""The share of its parent's tokens at which a system counts as cheaper."""
NOISE_PROBE = 20
_BEYOND_DOUBT = 0.05
_CONFIRMATIONS = 2
_LOOK, _WORTH_A_LOOK = 8, 40


def keeps(differences: Sequence[float], settings: GateSettings, *, cheaper: bool = False, tie: bool = False) -> bool:
    """Decide whether these differences in score earn a candidate its place. With `tie`, so does a draw with a gain.

    Raising any difference never turns a yes into a no, which is what makes an early stop exact.
    """
    gained, lost = sum(d > 0 for d in differences), sum(d < 0 for d in differences)
    if settings.rule == "strict":
        return not lost and (gained > 0 or cheaper)
    if (cheaper or (tie and gained)) and sum(differences) > -EPSILON:
        return True
    return sum(differences) > EPSILON and is_significant(differences, settings.threshold)


@dataclass(frozen=True)
class Ruling:
    """The gate's decision on one candidate, with its reason and its figures."""

    keep: bool
    why: str
    pairs: Sequence[Pair]
    gained: list[str]
    lost: list[str]
    merit: float
    tokens: float


@dataclass(frozen=True)
class Gate:
    """Compares candidates with their parent on the dev cases, and keeps or rejects each."""

    runner: Runner
    settings: GateSettings
    cases: Sequence[Case]
    noisy: bool
    trims: bool = False
    """Whether the candidate is known to be shorter, and so counts as cheaper however little it saves."""
    raced: bool = False
    """Whether it has gained on train cases."""
    tie: bool = False
    """Whether its gain on train cases is beyond doubt, so that gaining as much as it loses here is enough."""
    fits: bool = False
    """Whether it fits an encoder to train cases that its parent has not learnt, and so only has to be no worse."""

    def baseline(self, parent: System) -> list[Measure]:
        """Measure the parent on the gate's cases."""
        measures = measure_baseline(self.runner, self._parent(parent), self.cases, "gate")
        require_resolved(measures, len(measures), "The gate")
        return measures

    def judge(self, parent: System, candidate: System, label: str, bar: float | None = None) -> Ruling:
        """Run a candidate against its parent, and rule on it.

        `bar` is the merit of a rival that has passed: a candidate that cannot reach it is not run to the end.
        """
        before = self._parent(parent)
        # On a noisy model these draws serve this decision only. If it is kept, its baseline is drawn afresh.
        after = Side(candidate, label, numbered_draws(self.settings.trials, CANDIDATE_DRAW if self.noisy else ""))
        # Gains can only come from the parent's misses, so those go first and a useless candidate costs little.
        baseline = sorted(self.baseline(parent), key=lambda first: first.score)
        hopes = [-1.0 if first.error else 1 - first.score for first in baseline]
        pairs: list[Pair] = []
        with closing(pair_up(self.runner, baseline, before, after, "gate", sparing=True)) as results:
            for number, pair in enumerate(results):
                pairs.append(pair)
                if pair.error:  # An outage must end as undecided, not as a rejection.
                    require_resolved(pairs, len(self.cases), f"The gate of {label}")
                    continue
                hopes[number] = pair.difference
                if len(pairs) < len(baseline) and (why := self._hopeless(hopes, pairs, bar)):
                    return self.ruling(pairs, False, f"{why} after {len(pairs)} of {len(baseline)} cases")
        if self.noisy and not self._hopeless([pair.difference for pair in pairs], pairs, None):
            pairs = self._settle(pairs, before, after)
        differences = self._differences(pairs)
        if keeps(differences, self.settings):
            return self.ruling(pairs, True, self._evidence(differences))
        if keeps(differences, self.settings, tie=self.tie):
            return self.ruling(pairs, True, "no worse, after a clear gain on train cases")
        if self.fits and keeps(differences, self.settings, cheaper=True):
            return self.ruling(pairs, True, "no worse, and fitted to the train cases as they are now")
        # Where both miss everything, the shorter prompt may merely have lost what the task needs.
        cheaper = self._is_cheaper(pairs, CHEAPER) and any(pair.after.score for pair in pairs)
        if keeps(differences, self.settings, cheaper=cheaper):
            saved = 1 - _token_ratio(pairs)
            return self.ruling(
                pairs, True, f"no worse, on {saved:.0%} fewer tokens" if saved else "no worse, and shorter"
            )
        return self.ruling(pairs, False, self._evidence(differences))

    def _parent(self, parent: System) -> Side:
        return Side(parent, "baseline", numbered_draws(self.settings.trials))

    def _hopeless(self, hopes: Sequence[float], pairs: Sequence[Pair], bar: float | None) -> str:
        """Say why the candidate can no longer win, given each case's difference or the best that it may yet be."""
        cheaper = self.fits or self._is_cheaper(pairs, 1)
        if self.noisy and self.settings.rule == "strict":  # A loss is not one until it has been seen again.
            hopes = [max(hope, 0) for hope in hopes] if sum(hopes) > -EPSILON else hopes
        elif self.noisy and self.raced:  # A loss by chance will count for this much, once its case has run again.
            hopes = [hope if hope > 0 else hope / (1 + self.settings.reruns) for hope in hopes]
        if not keeps(hopes, self.settings, cheaper=cheaper, tie=self.tie):
            return "could no longer win"
        return "could no longer beat its rival" if bar is not None and fmean(hopes) < bar - EPSILON else ""

    def _settle(self, pairs: list[Pair], before: Side, after: Side) -> list[Pair]:
        """Tell noise from change, by running the cases that flipped again on both sides."""
        differences, strict = [pair.difference for pair in pairs], self.settings.rule == "strict"
        if not strict and keeps(differences, self.settings) and is_significant(differences, _BEYOND_DOUBT):
            return pairs  # The test allows for noise already, and more draws would not overturn it.
        # Under `strict` one gain is enough, so where gains are beyond doubt only the losses are in question.
        only_losses = strict and is_significant(differences, _BEYOND_DOUBT)
        flipped = [pair for pair in pairs if pair.difference < 0 or (pair.difference and not only_losses)]
        pairs = self._run_again(pairs, flipped, before, after, "again-")
        # Among dozens of cases, one will miss twice by chance. A real loss goes on being one.
        for number in range(_CONFIRMATIONS if strict else 0):
            changes = self._differences(pairs)
            lost = [pair for pair, change in zip(pairs, changes, strict=True) if change < 0]
            if max(changes) > 0 or self._is_cheaper(pairs, CHEAPER):
                pairs = self._run_again(pairs, lost, before, after, f"confirm-{number}-")
        return pairs

    def _run_again(self, pairs: list[Pair], which: Sequence[Pair], before: Side, after: Side, draw: str) -> list[Pair]:
        flipped = [pair.case for pair in which if not pair.error]
        draws = numbered_draws(self.settings.reruns, draw)
        before, after = replace(before, draws=draws), replace(after, draws=draws)
        baseline = list(measure(self.runner, before, flipped, "gate"))
        again = {pair.case.id: pair for pair in pair_up(self.runner, baseline, before, after, "gate")}
        merged = [
            Pair(pair.before.plus(more.before), pair.after.plus(more.after))
            if (more := again.get(pair.case.id))
            else pair
            for pair in pairs
        ]
        require_resolved(merged, len(self.cases), f"The gate of {after.label}")
        return merged

    def _differences(self, pairs: Sequence[Pair]) -> list[float]:
        """List each case's change in score. `strict` bears no loss, so it goes by the usual score, not the mean."""
        if self.settings.rule != "strict":
            return [pair.difference for pair in pairs]
        return [pair.difference if pair.error else _usual(pair.after) - _usual(pair.before) for pair in pairs]

    def _is_cheaper(self, pairs: Sequence[Pair], share: float) -> bool:
        ratio = _token_ratio(pairs)
        return self.settings.keep_cheaper and (ratio <= 1 if self.trims else ratio < share)

    def _evidence(self, differences: Sequence[float]) -> str:
        return "strict" if self.settings.rule == "strict" else f"p = {paired_test(differences):.2g}"

    def ruling(self, pairs: Sequence[Pair], keep: bool, why: str) -> Ruling:
        changes = list(zip(pairs, self._differences(pairs), strict=True))
        gained = [pair.case.id for pair, change in changes if change > 0]
        lost = [pair.case.id for pair, change in changes if change < 0 and not pair.error]
        unresolved = [pair.case.id for pair in pairs if pair.error]
        note = f"; could not run {', '.join(unresolved)}, which counted against it" if unresolved else ""
        return Ruling(
            keep=keep,
            why=f"gained {len(gained)}, lost {len(lost)} ({why}){note}",
            pairs=pairs,
            gained=gained,
            lost=lost,
            merit=sum(change for _, change in changes) / len(self.cases),
            tokens=fmean(pair.after.tokens for pair in pairs),
        )


def gate_for(candidate: Candidate, runner: Runner, settings: GateSettings, cases: Sequence[Case], noisy: bool) -> Gate:
    """Make a candidate's gate. What it has won on train cases lowers the bar, unless the user has set one."""
    raced = candidate.train_gain > 0 and not settings.has_threshold
    tie = raced and sign_test(len(candidate.mended), len(candidate.broke)) <= _BEYOND_DOUBT
    trims, fits = candidate.role == "trim", candidate.role == "fit" and not settings.has_threshold
    settings = settings.on_net_gain() if raced or candidate.role == "fine-tune" else settings
    return Gate(runner, settings, cases, noisy, trims, raced, tie, fits)


def clear_win(
    runner: Runner, settings: GateSettings, cases: Sequence[Case], before: Side, after: Side
) -> Ruling | None:
    """Run both sides on the first of the cases, and keep the candidate as soon as its gain is beyond doubt.

    Returns None if half of the cases do not show that. Their tries are stored, so the whole gate goes on from them.
    """
    pairs: list[Pair] = []
    for start in range(0, len(cases) // 2 if len(cases) >= _WORTH_A_LOOK else 0, _LOOK):
        pairs += compare(runner, before, after, cases[start : start + _LOOK], "gate")
        differences = [pair.difference for pair in pairs]
        if any(pair.error for pair in pairs) or (len(pairs) > _LOOK and sum(differences) <= 0):
            break
        if len(pairs) > _LOOK and is_significant(differences, min(_BEYOND_DOUBT, settings.threshold)):
            why = f"p = {paired_test(differences):.2g} after {len(pairs)} of {len(cases)} cases"
            return Gate(runner, settings, cases[: len(pairs)], noisy=False).ruling(pairs, True, why)
    return None


def is_noisy(runner: Runner, system: System, cases: Sequence[Case]) -> bool:
    """Whether the same request can get different replies. Where config does not tell, some cases are run twice."""
    routes = runner.routes(system)
    if any(route.model.temperature for route in routes):
        return True
    if routes and all(runner.maker.client.traits(route).trainable for route in routes):
        return False
    for start in range(0, min(NOISE_PROBE, len(cases)), 4):
        first, second = (runner.run(system, cases[start : start + 4], "gate", draw) for draw in numbered_draws(2))
        scored = [(a, b) for a, b in zip(first, second, strict=True) if not (a.failed or b.failed)]
        if any(a.value != b.value or a.trajectory.text != b.trajectory.text for a, b in scored):
            return True
    return False


def _usual(measured: Measure) -> float:
    return median_low(result.value for result in measured.tries)


def _token_ratio(pairs: Sequence[Pair]) -> float:
    # A try that overran a limit used no tokens, and one that was stopped used few. Neither is a saving.
    whole = (p for p in pairs if all(t.trajectory.finish != "too_long" for t in (*p.before.tries, *p.after.tries)))
    counted = [pair for pair in whole if pair.before.tokens and pair.after.tokens]
    return sum(pair.after.tokens for pair in counted) / sum(pair.before.tokens for pair in counted) if counted else 1.0
