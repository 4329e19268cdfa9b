"""A simulation: what an analyst that proposes only noise does to the verdict, and to the score.

    python benchmarks/prose/noise.py [--first-seed 0] [--runs 400] [--harmful]

The agent has every rule from the start but slips on three cases in ten. Which ones depends on the prompt, as with a
model at temperature 0, so every draft deals the cases afresh and a second try does not expose luck. Each draft adds a
sentence that the agent ignores. With --harmful, half of them put a random rule first instead.
All settings are the defaults.
"""

import argparse
import random
import re
import string
from collections import Counter
from functools import partial
from statistics import fmean

import run_tuner
import simulation


def babbler(harmful: bool, shown: str, draw: random.Random) -> str:
    def noise(prompt: str) -> str:
        if harmful and draw.random() < 0.5:
            return f"{simulation.rule(draw.choice(simulation.NOUNS), draw.choice(simulation.QUEUES))}\n{prompt}"
        return f"{prompt}\nBear {''.join(draw.choices(string.ascii_lowercase, k=8))} in mind."

    return "".join(run_tuner.draft(kind, noise(run_tuner.between("place", shown))) for kind in ("patch", "rewrite"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--harmful", action="store_true")
    options, tally, changes = parser.parse_args(), Counter[str](), []
    simulation.SLIP, answer = 0.3, simulation.answer
    simulation.answer = lambda prompt, message, draw: answer(prompt, message, random.Random(prompt + message))
    for seed in range(options.first_seed, options.first_seed + options.runs):
        cases = simulation.make_cases(seed, 300)
        ruled = [case for case in cases if case["expected"] != simulation.DEFAULT]
        rules = sorted({simulation.rule(re.findall(r"my (\w+)", c["input"])[0], c["expected"]) for c in ruled})
        splits = {"train": cases[:24], "dev": cases[24:44], "test": cases[44:84]}
        prompt = simulation.PROMPT + "\n".join(rules) + "\n"
        result = run_tuner.run(seed, splits, partial(babbler, options.harmful), prompt)
        changes.append(simulation.score(result.bests[-1][1], splits["test"]) - simulation.score(prompt, splits["test"]))
        tally.update({result.summary.proof.verdict: 1, "kept": len(result.bests) > 1, "calls": result.calls})
        print(f"seed {seed}: {len(result.bests) - 1} kept, {result.summary.proof.verdict}", flush=True)
    print(f"Simulation. Of {options.runs} runs, {tally['kept']} kept some candidate.")
    print(", ".join(f"{tally[verdict]} ended {verdict}" for verdict in ("better", "worse", "unproven")))
    print(f"The expected test score changed by {100 * fmean(changes):+.2f} points on average.")
    print(f"A run made {tally['calls'] / options.runs:.0f} calls on average.")


if __name__ == "__main__":
    main()
