"""A cascade of two local encoders on Banking77, against the larger one alone.

python -m benchmarks.cascade DATA_DIR PROJECT_DIR [--small]

The small encoder's head is fitted on 10 train rows of each intent. The large one's is fitted on 25, because with the
same rows it is not clearly better, and a cascade would have little to show. 6 other rows of each intent are the dev
split, on which the threshold is fitted, and one proof on the official test rows decides. The prices are stated, and
not measured: they follow the number of weights that each model applies to a token. --small takes 8 intents, and unused
train rows in place of the test rows.
"""

import argparse
import json
import time
from pathlib import Path

from benchmarks.weights.projects import add, banking77, tuner

CHEAP, DEAR = "sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/all-mpnet-base-v2"
PRICES = {CHEAP: {"input": 0.011, "output": 0}, DEAR: {"input": 0.085, "output": 0}}
SETTINGS = {"levers": ["weights"], "weights": {"steps": 1}, "budget": {"prices": PRICES}, "gate": {"max_cases": 64}}


def cases(rows: dict[str, list[str]], part: slice, split: str) -> list[dict[str, str]]:
    return [{"input": text, "expected": intent, "split": split} for intent in rows for text in rows[intent][part]]


def trained(project: Path, model: str) -> str:
    """Put an untrained model in place, fit its head, and return the version."""
    (project / "agents.yaml").write_text(json.dumps({"models": {"m": model}, "agents": {"main": {"model": "m"}}}))
    tuner(project, "start")
    return str(tuner(project, "status")["version"])


def main(data: Path, project: Path, *, small: bool) -> None:
    began, margin = time.monotonic(), "5%" if small else "2%"
    rows = dict(sorted(banking77(data / "train.csv").items())[: 8 if small else None])
    test = cases(rows, slice(31, 51), "test") if small else cases(banking77(data / "test.csv"), slice(None), "test")
    project.parent.mkdir(parents=True, exist_ok=True)
    tuner(project.parent, "init", project, "--model", DEAR)
    (project / "tuner.yaml").write_text(json.dumps(SETTINGS))
    add(project, "first", [*cases(rows, slice(10), "train"), *cases(rows, slice(10, 16), "dev")])
    cheap = trained(project, CHEAP)
    add(project, "more", cases(rows, slice(16, 31), "train"))
    dear = trained(project, DEAR)
    tuner(project, "restore", cheap)
    add(project, "test", test)  # They come last, so that neither training makes a proof on them.
    fitted = tuner(project, "cascade", "--to", dear, "--margin", margin)
    proof = tuner(project, "compare", dear, fitted["version"], "--split", "test", "--margin", margin)
    alone, took = tuner(project, "eval", cheap, "--split", "test")["score"], proof["effort"]
    print(f"On {proof['cases']:,} test rows: {DEAR} {proof['before']:.1%}, {CHEAP} {alone:.1%}")
    print(f"Cascade at {fitted['threshold']}: {proof['after']:.1%}, handing on {took['after']['handed_on']:.1%}")
    print(f"Within {margin}: {proof['within_margin']} (p = {proof['p_margin']:.2g})")
    print(f"Cost: {took['after']['cost'] / took['before']['cost']:.0%} of the larger model's")
    print(f"{(time.monotonic() - began) / 60:.1f} minutes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("project", type=Path)
    parser.add_argument("--small", action="store_true")
    given = parser.parse_args()
    main(given.data, given.project.resolve(), small=given.small)
