"""The results of a folder of runs, as a Markdown table for each task and seed."""

import json
from collections import defaultdict
from pathlib import Path

COLUMNS = [
    "tool",
    "test score",
    "prompt bytes",
    "analyst calls",
    "analyst tokens",
    "agent calls",
    "proof calls",
    "agent calls to gepa's score",
    "analyst tokens to gepa's score",
]


def first_reach(run: dict, score: float) -> dict | None:
    """Find the first of a run's best prompts that has this test score or more."""
    return next((best for best in run["bests"] if best["test"] is not None and best["test"] >= score - 1e-9), None)


def better_gepa(runs: list[dict]) -> dict | None:
    """Pick the gepa run that ends higher, or of two equal ones the one that got there sooner."""

    def merit(run: dict) -> tuple[float, int]:
        score = run["bests"][-1]["test"]
        return score, -first_reach(run, score)["agent_calls"]

    return max((run for run in runs if run["tool"].startswith("gepa")), key=merit, default=None)


def row(run: dict, target: float | None) -> list[str]:
    last, reach = run["bests"][-1], None if target is None else first_reach(run, target)
    figures = [last["bytes"], *(run[key] for key in ("analyst_calls", "analyst_tokens", "agent_calls", "proof_calls"))]
    return [
        run["tool"] + ("" if run["finished"] else " (unfinished)"),
        "" if last["test"] is None else f"{last['test']:.1%}",
        *(f"{figure:,}" for figure in figures),
        *(f"{reach[key]:,}" if reach else "-" for key in ("agent_calls", "analyst_tokens")),
    ]


def show(out: Path) -> None:
    groups = defaultdict(list)
    for path in sorted(out.glob("*.json")):
        run = json.loads(path.read_text())
        groups[run["task"], run["seed"]].append(run)
    if not groups:
        raise SystemExit(f"{out} holds no results. Make some with `run`.")
    for (task, seed), runs in groups.items():
        gepa = better_gepa(runs)
        target = gepa and gepa["bests"][-1]["test"]
        print(f"{task}, seed {seed}. The starting prompt scores {runs[0]['bests'][0]['test']:.1%}.", end="")
        print(f" gepa's score is that of {gepa['tool']}, {target:.1%}.\n" if gepa else "\n")
        for cells in (COLUMNS, ["---"] * len(COLUMNS), *(row(run, target) for run in runs)):
            print("|", " | ".join(cells), "|")
        print()
