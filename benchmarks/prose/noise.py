"""A simulation: how often a run ends `better` when the analyst proposes only sentences that the agent ignores.

    python benchmarks/prose/noise.py [--first-seed 0] [--runs 200]

The agent has every rule from the start but slips on half of the cases. Which half depends on the prompt, as with a
model at temperature 0, so every edit deals the cases afresh and a second try does not expose luck. The checks and the
gate are loosened, so that most runs keep some noise and the proof alone stands between that and a false claim.
"""

import argparse
import random
import re
import string
from collections import Counter

import run_tuner
import simulation

SETTINGS = "tries: 2\nprose: {recheck: 0}\ngate: {threshold: 0.5}\n"


def babbler(shown: str, draw: random.Random) -> dict:
    numbers = [int(number) for number in re.findall(r'<failure number="(\d+)"', shown)]
    if not numbers:
        return {"cause": "Bad luck.", "kind": "missing_rule", "edit": "Say more."}
    words = ("".join(draw.choices(string.ascii_lowercase, k=8)) for _ in numbers)
    guesses = (simulation.Guess("", f"Bear {word} in mind.") for word in words)
    return {"edits": [run_tuner.edit_of(next(guesses), numbers[n : n + 2]) for n in range(0, len(numbers), 2)]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=200)
    options, tally = parser.parse_args(), Counter[str]()
    simulation.SLIP, answer = 0.5, simulation.answer
    simulation.answer = lambda prompt, message, draw: answer(prompt, message, random.Random(prompt + message))
    for seed in range(options.first_seed, options.first_seed + options.runs):
        cases = simulation.make_cases(seed, 72)
        ruled = [case for case in cases if case["expected"] != simulation.DEFAULT]
        rules = sorted({simulation.rule(re.findall(r"my (\w+)", c["input"])[0], c["expected"]) for c in ruled})
        splits = {"train": cases[:12], "dev": cases[12:32], "test": cases[32:]}
        prompt = simulation.PROMPT + "\n".join(rules) + "\n"
        result = run_tuner.run(seed, splits, babbler, prompt, SETTINGS)
        tally.update({result.summary.proof.verdict: 1, "kept": len(result.bests) > 1, "calls": result.calls})
        print(f"seed {seed}: {len(result.bests) - 1} kept, {result.summary.proof.verdict}", flush=True)
    print(f"Simulation. Of {options.runs} runs, {tally['kept']} kept some candidate.")
    print(", ".join(f"{tally[verdict]} ended {verdict}" for verdict in ("better", "worse", "unproven")))
    print(f"A run made {tally['calls'] / options.runs:.0f} calls on average.")


if __name__ == "__main__":
    main()
