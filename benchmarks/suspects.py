"""How many swapped labels `dataset suspects` finds.

    python benchmarks/suspects.py PATH/TO/banking77/train.csv [--seeds 1 2 3 4 5]

3% of the labels are each replaced with another intent, at random. The file goes through the real commands.
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from tuner.dataset.suspects import DOUBT

SWAPPED = 0.03
REVIEWED = 0.05


def tuner(folder: Path, *arguments: str) -> Any:
    command = [sys.executable, "-m", "tuner", *arguments, "--json"]
    return json.loads(subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)


def measure(rows: list[list[str]], seed: int, folder: Path) -> str:
    chance, labels = random.Random(seed), sorted({label for _, label in rows})
    swapped = set(chance.sample(range(len(rows)), round(SWAPPED * len(rows))))
    with (folder / "noisy.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "text", "label"])
        for number, (text, label) in enumerate(rows):
            wrong = chance.choice([other for other in labels if other != label])
            writer.writerow([number, text, wrong if number in swapped else label])
    tuner(folder, "init", "--model", "none", "--base-url", "http://127.0.0.1:1/v1")
    tuner(folder, "dataset", "add", "noisy.csv", "--split", "train")
    found = tuner(folder, "dataset", "suspects")
    first = {int(suspect["id"]) for suspect in found[: int(REVIEWED * len(rows))]}
    doubted = {int(suspect["id"]) for suspect in found if suspect["score"] >= DOUBT}
    return (
        f"seed {seed}: {len(first & swapped) / len(swapped):.1%} of {len(swapped)} swaps "
        f"are in the first {len(first)} rows; "
        f"of the {len(doubted)} that levers would avoid, {len(doubted & swapped)} are swaps"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    options = parser.parse_args()
    with options.data.open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(rows, seed, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
