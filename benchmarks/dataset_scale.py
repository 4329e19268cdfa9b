"""Time and memory of `dataset add` by size, and whether `status` and `show` stay quick.

    python benchmarks/dataset_scale.py PATH/TO/banking77/train.csv [--sizes 10000 100000 1000000] [--format csv]

Each case is a Banking77 question with a serial number added, under its own intent. Every figure is that of the real
command in a process of its own, start-up included.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

REPEATS = 9


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def run(project: Path, *arguments: str) -> Cost:
    began = time.perf_counter()
    command = [sys.executable, "-m", "tuner", "-C", str(project), *arguments]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def write_cases(source: Path, target: Path, size: int) -> None:
    with source.open(newline="", encoding="utf-8") as file:
        pairs = list(csv.reader(file))[1:]
    rows = ((f"{text} (ticket {number})", intent) for number, (text, intent) in enumerate(islice(cycle(pairs), size)))
    with target.open("w", newline="", encoding="utf-8") as file:
        if target.suffix == ".csv":
            csv.writer(file).writerow(["text", "label"])
            csv.writer(file).writerows(rows)
        else:
            file.writelines(json.dumps({"text": text, "label": intent}) + "\n" for text, intent in rows)


def build(source: Path, folder: Path, size: int, format: str) -> Path:
    project, file = folder / str(size), folder / f"{size}.{format}"
    write_cases(source, file, size)
    run(folder, "init", str(project), "--model", "none", "--base-url", "http://127.0.0.1:1/v1")
    for label in ("import", "again"):
        cost = run(project, "dataset", "add", str(file))
        print(
            f"{size:>9,} {label:<7} {cost.wall:7.2f} s wall {cost.cpu:7.2f} s CPU {cost.megabytes:6.0f} MB "
            f"{size / cost.wall:9,.0f} a second {size / cost.cpu:9,.0f} a CPU second",
            flush=True,
        )
    return project


def compare(small: Path, large: Path) -> None:
    ids = {}
    for project in (small, large):
        with (project / "dataset" / "cases.jsonl").open(encoding="utf-8") as file:
            ids[project] = json.loads(file.readline())["id"]
    for command in ("status", "show {}", "dataset show {}"):
        # In turn, so that both meet the same load on the machine.
        costs = [[run(p, *command.format(ids[p]).split()) for p in (small, large)] for _ in range(REPEATS)]
        for label, pick in (("first", lambda values: values[0]), (f"median of {REPEATS}", statistics.median)):
            wall, cpu = ([pick([pair[side][kind] for pair in costs]) for side in (0, 1)] for kind in (0, 1))
            print(
                f"{command.format('ID'):<16} {label:<12}"
                f" wall {wall[0]:.3f} -> {wall[1]:.3f} s ({wall[1] / wall[0]:.2f}x)"
                f"  CPU {cpu[0]:.3f} -> {cpu[1]:.3f} s ({cpu[1] / cpu[0]:.2f}x)"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--format", choices=["csv", "jsonl"], default="csv")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        projects = {size: build(options.data, Path(scratch), size, options.format) for size in (100, *options.sizes)}
        if 100_000 in projects:
            print("From 100 to 100,000 cases:")
            compare(projects[100], projects[100_000])


if __name__ == "__main__":
    main()
