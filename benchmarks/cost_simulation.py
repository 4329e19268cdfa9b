"""A simulation of `start --goal cost` through the real loop: how often does it claim the margin, rightly or wrongly?

    python -m benchmarks.cost_simulation --runs 400

The dear model is right on 90% of all possible cases. A cheap one differs from it by chance, case by case, and
independently of the other cheap ones. It is truly either just past the margin, or exactly as good. Each run draws new
cases. The margin is wide and the splits are small, so that a run is quick and dev is easily fooled.
"""

import argparse
import json
import random
import shutil
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tuner import Project
from tuner.core.config.models import Route
from tuner.core.messages import Reply, Request, Usage

DEAR, MENDS = 0.9, 0.03
"""The dear model's score, and the share of all cases that it misses and a cheap one gets right."""
PAST = 0.001
AGENTS = """\
providers:
  p: {{type: "benchmarks.cost_simulation:Simulated", options: {{seed: {seed}, drop: {drop}}}}}
models:
  dear: {{provider: p, name: dear}}
agents:
  main:
    model: dear
"""


class Simulated:
    """A provider whose models are right or wrong by a seeded draw for each case."""

    def __init__(self, route: Route, secrets: object, root: Path) -> None:
        self.name, self.options = route.model.name, route.provider.options

    def send(self, request: Request, seconds: float, quirks: frozenset[str]) -> Reply:
        case = f"{self.options['seed']} {request.messages[-1].text}"
        right = random.Random(case).random() < DEAR
        if self.name != "dear":
            flips = (MENDS + float(str(self.options["drop"]))) / DEAR if right else MENDS / (1 - DEAR)
            right ^= random.Random(f"{case} {self.name}").random() < flips
        return Reply(text="yes" if right else "no", usage=Usage(calls=1, input_tokens=10, output_tokens=1))


class Sizes(NamedTuple):
    """The margin, and the cases of each held-out split."""

    margin: float = 0.1
    dev: int = 20
    test: int = 100


def template(root: Path, sizes: Sizes) -> Path:
    """Make a project with the cases alone. The seed of a run decides which of them each model gets right."""
    root.mkdir()
    (root / "tuner.yaml").write_text("{}")
    splits = ["train"] + ["dev"] * sizes.dev + ["test"] * sizes.test
    rows = ({"input": random.Random(n).randbytes(8).hex(), "expected": "yes", "split": s} for n, s in enumerate(splits))
    with Project(root) as project:
        project.dataset.add(list(rows))
    return root


def run(cases: Path, margin: float, raced: int, drop: float, seed: int) -> tuple[bool, bool]:
    """Return whether the search changed the model, and whether its proof claimed the margin."""
    cheap = [f"cheap-{number}" for number in range(raced)]
    prices = {name: {"input": price, "output": price} for price, name in enumerate([*cheap, "dear"], 1)}
    with tempfile.TemporaryDirectory(dir=cases.parent) as folder:
        root = Path(shutil.copytree(cases, Path(folder, "project")))
        (root / "agents.yaml").write_text(AGENTS.format(seed=seed, drop=drop))
        # No lever can change what these models answer.
        (root / "tuner.yaml").write_text(json.dumps({"levers": [], "workers": 1, "budget": {"prices": prices}}))
        with Project(root) as project:
            summary = project.start(goal="cost", models=cheap, margin=margin)
    assert summary.proof and summary.frontier, summary.message
    return summary.frontier.chosen is not None, bool(summary.proof.within_margin)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--raced", type=int, nargs="*", default=[1, 5, 20])
    parser.add_argument("--equal", type=int, nargs="*", default=[1], help="numbers of truly equal models to race")
    parser.add_argument("--processes", type=int, default=2)
    for name, default in Sizes._field_defaults.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    given = parser.parse_args()
    sizes = Sizes(given.margin, given.dev, given.test)
    settings = [*((raced, sizes.margin + PAST) for raced in given.raced), *((raced, 0.0) for raced in given.equal)]
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(given.processes) as pool:
        cases = template(Path(folder, "cases"), sizes)
        for raced, drop in settings:
            seeds = range(raced * given.runs, (raced + 1) * given.runs)
            ends = Counter(pool.map(partial(run, cases, sizes.margin, raced, drop), seeds))
            counts = {"switched": ends[True, True] + ends[True, False], "within_margin": ends[True, True]}
            print(json.dumps({"raced": raced, "true_drop": round(drop, 6), "runs": given.runs, **counts}), flush=True)


if __name__ == "__main__":
    main()
