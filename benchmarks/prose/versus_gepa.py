"""A simulation: how many calls tuner and gepa each take to first reach gepa's final test score.

    python benchmarks/prose/versus_gepa.py ENV_FOLDER [--task TASK] [--first-seed 0] [--seeds 20]

gepa is installed into ENV_FOLDER. Calls of the agent and the analyst count alike. A tool has reached a score when the
prompt that it would hand over has it: for gepa the best on validation so far, for tuner the latest version.
"""

import argparse
import json
import math
import subprocess
import venv
from pathlib import Path
from statistics import fmean, median

import run_tuner
import simulation

BUDGETS = {"300": 2000, "35": 1000, "77-classes": 8000, "hopeless": 2000}
"""The tasks, with gepa's `max_metric_calls` for each."""


def splits_of(seed: int, task: str) -> tuple[dict[str, list[dict]], list[dict]]:
    """What a tool is given, and the cases that its prompts are scored on."""
    if task == "77-classes":
        cases = simulation.make_classes(seed, 77, 5)
        return {"train": cases[:231], "dev": cases[231:308], "test": cases[308:]}, cases[308:]
    cases = simulation.make_cases(seed, 300, 0.05 if task == "hopeless" else 0)
    if task == "35":
        return {"train": cases[:35]}, cases[240:]
    return {"train": cases[:180], "dev": cases[180:240], "test": cases[240:]}, cases[240:]


def run_gepa(environment: Path, seeds: range, task: str) -> list[dict]:
    python = environment / "bin" / "python"
    if not python.exists():
        venv.create(environment, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "gepa==0.1.4"], check=True)
    tasks = []
    for seed in seeds:
        given, _ = splits_of(seed, task)
        dev = given.get("dev", given["train"])
        tasks.append({"seed": seed, "train": given["train"], "dev": dev, "budget": BUDGETS[task]})
    script = Path(__file__).with_name("run_gepa.py")
    return json.loads(subprocess.check_output([python, script], input=json.dumps(tasks), text=True))


def first_reach(bests: list[tuple[int, str]], target: float, test: list[dict]) -> tuple[float, str]:
    reached = ((calls, prompt) for calls, prompt in bests if simulation.score(prompt, test) >= target - 1e-9)
    return next(reached, (math.inf, bests[-1][1]))


def compare(seed: int, task: str, theirs: dict) -> dict[str, float]:
    given, test = splits_of(seed, task)
    ours = run_tuner.run(seed, given)
    target = simulation.score(theirs["bests"][-1][1], test)
    calls, prompt = first_reach(ours.bests, target, test)
    return {
        "start": simulation.score(simulation.PROMPT, test),
        "gepa score": target,
        "tuner score": simulation.score(ours.bests[-1][1], test),
        "gepa reach": first_reach(theirs["bests"], target, test)[0],
        "tuner reach": calls,
        "gepa bytes": len(theirs["bests"][-1][1]),
        "reach bytes": len(prompt),
        "tuner bytes": len(ours.bests[-1][1]),
        "gepa calls": theirs["calls"],
        "tuner calls": ours.calls,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path)
    parser.add_argument("--task", choices=BUDGETS, default="300", help="with 35 cases, none is held out")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    seeds, rows = range(options.first_seed, options.first_seed + options.seeds), []
    for seed, theirs in zip(seeds, run_gepa(options.environment, seeds, options.task), strict=True):
        rows.append(compare(seed, options.task, theirs))
        if len(rows) == 1:
            print(f"{'seed':>6}", *(f"{name:>11}" for name in rows[0]))
        print(f"{seed:>6}", *(f"{value:>11.4g}" for value in rows[-1].values()), flush=True)
    for average in (median, fmean):
        print(f"{average.__name__.lstrip('f'):>6}", *(f"{average(row[n] for row in rows):>11.4g}" for n in rows[0]))
    ratios = [row["tuner reach"] / row["gepa reach"] for row in rows]
    print(f"Simulation. Median of tuner's calls over gepa's: {median(ratios):.2f}. Of {len(rows)} seeds, tuner")
    print(f"  reached gepa's score in {sum(map(math.isfinite, ratios))}")
    print(f"  did so in at most half the calls in {sum(ratio <= 0.5 for ratio in ratios)}")
    shorter = sum(row["reach bytes"] <= row["gepa bytes"] for row in rows if math.isfinite(row["tuner reach"]))
    print(f"  did so with a prompt no longer than gepa's in {shorter}")
    print(f"  ended above its first score in {sum(row['tuner score'] > row['start'] for row in rows)}")


if __name__ == "__main__":
    main()
