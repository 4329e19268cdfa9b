"""Seeded simulations of the interval, the margin test and `check`, through the code that the commands decide with.

    python benchmarks/statistics_simulation.py [--runs 2000] [--seed 0] [--only proof|check]

It exits 1 if a target is missed.

docs/benchmarks.md uses `--only proof --runs 1000`, where a rate near 95% has a standard error of 0.7 points, and
`--only check --runs 500`, with a quarter as many runs on 1,000 cases and for drops. A false alarm is a failed check of
an unchanged system with up to 20 pinned cases. The interval's lowest coverage on 30 cases is not simulated: a test sums
it exactly over a fine grid of rates.
"""

import argparse
import math
import random
import sys
from functools import cache, lru_cache, partial
from itertools import product
from statistics import NormalDist, fmean

from tuner.core.case import Case
from tuner.core.tries import Score, Try
from tuner.evaluation.pairs import Measure, Pair
from tuner.evaluation.pins import confirm_pins
from tuner.evaluation.proof import prove
from tuner.evaluation.regression import examine
from tuner.evaluation.repeats import Repeats

ALARMS = ("worse", "pinned case lost")
SIZES = (30, 100, 1000)
FLIPS = {
    "none": (0, 0),
    "rare, one way": (0.005, 0),
    "rare, both ways": (0.01, 0.01),
    "few losses": (0, 0.03),
    "small gain": (0.1, 0.05),
    "large gain": (0.3, 0.02),
    "very noisy": (0.25, 0.25),
    "nearly all gained": (0.9, 0.01),
}
"""The chance that a case is gained, and that it is lost."""

SYSTEMS = {
    "mostly steady": lambda rng: rng.choices((0.99, 0.5, 0.01), (0.75, 0.1, 0.15))[0],
    "every case at 80%": lambda rng: 0.8,
    "uneven cases": lambda rng: rng.betavariate(2, 1),
    "coin tosses": lambda rng: 0.575,
}
"""Each draws one case's chance of passing. At 57.5%, a drop of 15 points is as noisy as it can be."""

BASELINES = {
    "fresh": {},
    "lucky": {"luck": 20},
    "recorded": {"recorded": True},
    "lucky recorded": {"luck": 20, "recorded": True},
}
"""A lucky one is the best of 20 draws. A recorded one ran on code that is gone."""


class _Case(Case):
    @property
    def twin_key(self):
        return self.id  # No two are duplicates, and hashing their text would take most of the time.


@cache
def _case(number, group):
    return _Case(id=f"case-{number}", input=f"question {number}", group=f"group-{group}", class_=f"class-{number % 4}")


@cache
def _try(score):
    return Try(case="", rev=1, key="", system="", graders="", draw="", score=Score(value=score), passed=score == 1)


@lru_cache(100_000)
def pair(number, before, after, group=None):
    """`before` and `after` are the scores of the case's trials."""
    case = _case(number, number if group is None else group)
    return Pair(Measure(case, [*map(_try, before)]), Measure(case, [*map(_try, after)]))


def tosses(rng, chance, trials):
    return tuple(rng.random() < chance for _ in range(trials))


def bonett_price_width(gained, lost, cases):
    up, down = (gained + 1) / (cases + 2), (lost + 1) / (cases + 2)
    spread = NormalDist().inv_cdf(0.975) * math.sqrt((up + down - (up - down) ** 2) / (cases + 2))
    return min(up - down + spread, 1) - max(up - down - spread, -1)


@cache
def _proof(gained, lost, cases, margin=None):
    changes = [1] * gained + [-1] * lost + [0] * (cases - gained - lost)
    return prove([pair(n, (change < 0,), (change > 0,)) for n, change in enumerate(changes)], margin=margin)


def _flips(rng, cases, gain, loss):
    drawn = rng.choices((1, -1, 0), (gain, loss, 1 - gain - loss), k=cases)
    return drawn.count(1), drawn.count(-1)


def coverage(rng, runs, cases, gain, loss):
    """How often the interval holds the truth, and the most that it is wider than Bonett and Price's."""
    drawn = [_flips(rng, cases, gain, loss) for _ in range(runs)]
    proofs = [(_proof(*flips, cases), bonett_price_width(*flips, cases)) for flips in drawn]
    return fmean(p.low <= gain - loss <= p.high for p, _ in proofs), max((p.high - p.low) / w for p, w in proofs)


def clustered_coverage(rng, runs, units, size, trials):
    """A change breaks one unit in ten and mends one in five, in every case and trial of the unit alike."""
    kinds, weights = ((0.9, 0.1), (0.1, 0.9), (0.7, 0.7)), (0.1, 0.2, 0.7)
    truth = sum(weight * (after - before) for (before, after), weight in zip(kinds, weights, strict=True))

    def covered():
        chances = [chances for chances in rng.choices(kinds, weights, k=units) for _ in range(size)]
        proof = prove([pair(n, *(tosses(rng, c, trials) for c in both), n // size) for n, both in enumerate(chances)])
        return proof.low <= truth <= proof.high

    return fmean(covered() for _ in range(runs))


def within_margin(rng, runs, cases, gain, loss, margin):
    return fmean(_proof(*_flips(rng, cases, gain, loss), cases, margin).within_margin for _ in range(runs))


def check(rng, before, after, pinned=0, luck=1, recorded=False):
    """One check, and its tries. `before` and `after` give each case's chance, and the first cases are pinned.

    The baseline's first pass is the best of `luck` draws. With `recorded` it cannot be run again.
    """
    tries = [2 * len(before)]

    def repeat(chances, cases, stage):
        tries.append(len(cases) * len(stage) * (2 if chances else 1))
        numbers = [int(case.id.removeprefix("case-")) for case in cases]
        return [
            pair(n, tosses(rng, chances[n], len(stage)) if chances else (), tosses(rng, after[n], len(stage)))
            for n in numbers
        ]

    baseline = max(([rng.random() < chance for chance in before] for _ in range(luck)), key=sum)
    pairs = [pair(n, (passed,), tosses(rng, after[n], 1)) for n, passed in enumerate(baseline)]
    gone = {found.case.id for found in pairs if recorded}
    pins = confirm_pins(pairs[:pinned], partial(repeat, after if recorded else before), gone)
    del tries[1:]
    repeats = Repeats(partial(repeat, None if recorded else before), recorded=recorded)
    # The margin only tells `no worse` from `cannot tell`, and its test is the slow part.
    return examine(pairs, pins, None, repeats), sum(tries)


def checks(rng, runs, cases, system, drop=0.0, **terms):
    """How often `check` exits 4, and its tries over those of a first pass, pinned cases' repeats aside.

    Every case's chance falls by the same factor, and the mean by `drop`.
    """

    def one():
        before = [SYSTEMS[system](rng) for _ in range(cases)]
        kept = 1 - drop / fmean(before)
        finding, tries = check(rng, before, [chance * kept for chance in before], **terms)
        return finding.status in ALARMS, tries / (2 * cases)

    return tuple(map(fmean, zip(*(one() for _ in range(runs)), strict=True)))


def alarms(*arguments, **terms):
    return checks(*arguments, **terms)[0]


def broken_pins(rng, runs, before, after):
    """How often `check` exits 4 for one broken case, among ten pinned ones that otherwise pass nine times in ten."""
    rest = [0.9] * 9
    return fmean(check(rng, [before, *rest], [after, *rest], 10)[0].status in ALARMS for _ in range(runs))


def proof_figures(runs, rng):
    """Each as its name, its value, and its lower and upper target."""
    for cases in SIZES:
        for name, flips in FLIPS.items():
            covered, width = coverage(rng(cases, name), runs, cases, *flips)
            yield f"coverage, {cases} cases, {name}", covered, 0.93, 1
            yield f"width, {cases} cases, {name}", width, 0, 1.25
    for units, size, trials in ((30, 1, 5), (100, 1, 3), (30, 4, 1), (10, 10, 1)):
        name = f"coverage, {units} units of {size} cases, {trials} trials"
        yield name, clustered_coverage(rng(name), runs, units, size, trials), 0.93, 1
    for cases, margin in ((30, 0.1), (100, 0.05), (400, 0.01)):
        for gain in (0, 0.02, 0.2):
            name = f"within {margin:.0%} though that much lower, {cases} cases, {gain:.0%} gained"
            yield name, within_margin(rng(name), runs, cases, gain, gain + margin, margin), 0, 1


def check_figures(runs, rng):
    for system in SYSTEMS:
        for baseline, terms in BASELINES.items():
            # A record that cannot be run again is believed, so nothing can tell its luck from a drop.
            most = 1 if terms == {"luck": 20, "recorded": True} else 0.05
            for cases in (5, 30, 200, 1000) if not terms else (30, 200):
                name = f"{cases} cases, 20 pinned, {system}, {baseline} baseline"
                rate, tries = checks(rng(name), runs // (4 if cases > 200 else 1), cases, system, pinned=20, **terms)
                yield f"false alarms, {name}", rate, 0, most
                yield f"tries over a first pass's, {name}", tries, 1, 5
        for baseline, drop in product(("fresh", "recorded"), (0.05, 0.15)):
            name = f"{drop * 100:g}-point drop caught, 200 cases, {system}, {baseline} baseline"
            yield name, alarms(rng(name), runs // 4, 200, system, drop, **BASELINES[baseline]), 0.8 * (drop > 0.1), 1
    for before, after in ((1, 0), (0.9, 0.1)):
        name = f"broken pinned case caught, from {before:.0%} to {after:.0%}"
        yield name, broken_pins(rng(name), runs, before, after), 0, 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=2000, help="for each figure")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=("proof", "check"))
    options, missed = parser.parse_args(), False

    def rng(*name):
        return random.Random(repr((options.seed, *name)))

    parts = [
        part for name, part in {"proof": proof_figures, "check": check_figures}.items() if options.only in (None, name)
    ]
    for name, value, least, most in (figure for part in parts for figure in part(options.runs, rng)):
        met = least <= value <= most
        print(f"{value:6.3f}  {name}{'' if met else '  MISSED'}", flush=True)
        missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
