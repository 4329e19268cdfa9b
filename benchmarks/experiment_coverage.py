"""A simulation: how often an experiment's 95% interval for a contrast holds the truth, when seeds are few.

    python benchmarks/experiment_coverage.py [--runs 1000] [--seed 0]

Each run draws new cases and new seeds. A case has a difficulty and a response to training, a training has a luck of
its own, and each reply passes or misses. Beside tuner's interval stands the plain percentile bootstrap over both.
"""

import argparse
from dataclasses import dataclass
from itertools import product

import numpy as np

from tuner.experiments.bootstrap import DIFFERENCES, resample

DRAWS = 2000


@dataclass(frozen=True)
class World:
    """On the logit scale."""

    name: str
    level: float = 0.0
    effect: float = 0.0
    luck: float = 0.0
    """The standard deviation between trainings."""
    response: float = 0.0
    """The same between cases, of the effect."""
    duds: float = 0.0
    """The share of trainings that have no effect at all."""

    def differences(self, generator: np.random.Generator, seeds: int, cases: int) -> np.ndarray:
        ease = self.level + generator.normal(0, 1.5, cases)
        gain = self.effect + generator.normal(0, self.response, cases) + generator.normal(0, self.luck, (seeds, 1))
        gain *= generator.random((seeds, 1)) >= self.duds
        # The untrained model is greedy, so it gives every seed the same replies.
        before = generator.logistic(size=cases) < ease
        return (generator.logistic(size=(seeds, cases)) < ease + gain) * 1.0 - before

    def truth(self, generator: np.random.Generator) -> float:
        ease = self.level + generator.normal(0, 1.5, 2_000_000)
        gain = generator.normal(self.effect, np.hypot(self.response, self.luck), ease.shape)
        return float((1 - self.duds) * np.mean(1 / (1 + np.exp(-ease - gain)) - 1 / (1 + np.exp(-ease))))


WORLDS = [
    World("no effect, seeds alike"),
    World("no effect, seeds differ", luck=1.0),
    World("an effect, seeds differ", level=-1.5, effect=2.5, luck=1.0, response=1.0),
    World("rare disagreements", level=5.0, effect=-0.7, luck=0.3),
    World("one training in five does nothing", level=-3.0, effect=6.0, duds=0.2),
]


def measure(world: World, truth: float, seeds: int, cases: int, runs: int, generator: np.random.Generator) -> str:
    by_case, by_seed = (generator.multinomial(n, [1 / n] * n, DRAWS) / n for n in (cases, seeds))
    units, rows = [str(number) for number in range(cases)], []
    for run in range(runs):
        table = world.differences(generator, seeds, cases)
        ours = resample(table, units, DIFFERENCES, seed=run, draws=DRAWS)
        low, high = np.quantile(((by_seed @ table) * by_case).sum(axis=1), [0.025, 0.975])
        rows.append([ours.low <= truth <= ours.high, low <= truth <= high, ours.high - ours.low, ours.p <= 0.05])
    covers, plain, width, significant = np.mean(rows, axis=0)
    return f"covers {covers:.1%} (plain {plain:.1%}), {width * 100:.0f} points wide, p <= 0.05 in {significant:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    generator = np.random.default_rng(options.seed)
    for world in WORLDS:
        truth = world.truth(generator)
        print(f"Simulation, {world.name}: the truth is {truth * 100:+.1f} points.")
        for seeds, cases in product((2, 3, 5, 10), (30, 200)):
            print(f"  {seeds} seeds, {cases} cases: {measure(world, truth, seeds, cases, options.runs, generator)}")


if __name__ == "__main__":
    main()
