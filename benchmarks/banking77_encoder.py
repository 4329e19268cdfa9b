"""An encoder on Banking77 with 10 train and 2 dev rows of each intent, through the command line with default settings.

python -m benchmarks.banking77_encoder DATA_DIR --model sentence-transformers/all-mpnet-base-v2 --seed 0

DATA_DIR holds train.csv and test.csv, each with a header and then a text and a label in each row, so any data set in
that form will do. Download the model first, or the download is timed too.

With --setfit PYTHON, the `setfit` package of that interpreter gets the same encoder and train rows instead.
"""

import argparse
import csv
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import tuner
from benchmarks.weights import projects

Rows = list[tuple[str, str]]
BINS = 10
ASK_ALL = "\nimport sys\nassert 'tuner' not in sys.modules\nprint(json.dumps([ask(t) for t in json.load(sys.stdin)]))"


def read(file: Path) -> dict[str, Rows]:
    by_label = defaultdict(list)
    with file.open(newline="", encoding="utf-8") as lines:
        for text, label in list(csv.reader(lines))[1:]:
            by_label[label].append((text, label))
    return by_label


def draw(data: Path, seed: int, classes: int | None) -> dict[str, Rows]:
    train, test, rng = read(data / "train.csv"), read(data / "test.csv"), random.Random(seed)
    labels = sorted(train)[:classes]
    drawn = [rng.sample(train[label], 12) for label in labels]
    return {
        "train": [row for rows in drawn for row in rows[:10]],
        "dev": [row for rows in drawn for row in rows[10:]],
        "test": [row for label in labels for row in test[label]],
    }


def describe(answers: list[tuple[str, float | None]], test: Rows) -> str:
    """Give the accuracy, and the expected calibration error over bins of equal width."""
    right = [answer == label for (answer, _), (_, label) in zip(answers, test, strict=True)]
    gaps: dict[int, float] = defaultdict(float)
    for (_, confidence), hit in zip(answers, right, strict=True):
        if confidence is not None:
            gaps[min(int(confidence * BINS), BINS - 1)] += confidence - hit
    error = f", ECE {sum(map(abs, gaps.values())) / len(test):.3f}" if gaps else ""
    return f"{sum(right) / len(test):.2%} of {len(test):,} test rows{error}"


def timed_start(project: Path, seed: int) -> tuple[list[str], str]:
    """Run `tuner start`, printing when each candidate is decided. Return the versions, and the proof in words."""
    command = [sys.executable, "-m", "tuner", "-C", str(project), "start", "--seed", str(seed), "--events", "-"]
    began, versions = time.monotonic(), ["v01"]
    with (project.parent / "start.log").open("w") as log:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        for event in map(json.loads, process.stdout):
            if event["kind"] in ("version", "decision"):
                print(f"{time.monotonic() - began:7.1f} s  {event['text']}", flush=True)
                versions += [event["data"]["version"]] if event["kind"] == "version" else []
    said = (project.parent / "start.log").read_text()
    if process.wait():
        sys.exit(said)
    print(f"{time.monotonic() - began:7.1f} s  the run ended with its proof", flush=True)
    return versions, re.search(r"Proof +(.*)", said)[1]


def with_tuner(folder: Path, model: str, seed: int, rows: dict[str, Rows], export: bool) -> None:
    project, test = folder / "project", rows["test"]
    projects.tuner(folder, "init", "project", "--model", model)
    cases = (
        {"id": f"{split}-{number}", "input": text, "expected": label, "split": split}
        for split in rows
        for number, (text, label) in enumerate(rows[split])
    )
    projects.add(project, "cases", cases)
    versions, proof = timed_start(project, seed)
    print(f"Proof, without test rows that have a near-duplicate in another split: {proof}")
    with ExitStack() as loaded, ThreadPoolExecutor(128) as threads:
        for version in versions:
            system = loaded.enter_context(tuner.load(version, project))
            answers = [(reply.text, reply.confidence) for reply in threads.map(system, [text for text, _ in test])]
            print(f"{version}: {describe(answers, test)}", flush=True)
    if export:
        check_export(project, answers, test)


def check_export(project: Path, answers: list[tuple[str, float | None]], test: Rows) -> None:
    """Run the code in the export's README, which does without tuner, and compare it with `load` and with `eval`."""
    folder = Path(projects.tuner(project, "export", "--out", project.parent / "export")["folder"])
    code = re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1] + ASK_ALL
    texts = json.dumps([text for text, _ in test])
    plain = json.loads(subprocess.check_output([sys.executable, "-c", code], input=texts, cwd=folder, text=True))
    same = sum(ours[0] == theirs[0] for ours, theirs in zip(answers, plain, strict=True))
    apart = max(abs(ours[1] - theirs[1]) for ours, theirs in zip(answers, plain, strict=True))
    print(f"Export: the same label on {same:,} of {len(test):,} rows, and confidence within {apart:.4f}")
    scored = projects.tuner(project, "eval", "--split", "test")
    said = {f"test-{number}": label for number, (label, _) in enumerate(plain)}
    agreed = sum(said[fault["id"]] in fault["feedback"].rpartition(", got ")[2] for fault in scored["faults"])
    print(f"        the same wrong label on {agreed:,} of the {len(scored['faults']):,} rows that `eval` missed")


def with_setfit(folder: Path, python: str, task: dict[str, object], rows: dict[str, Rows]) -> None:
    (folder / "task.json").write_text(json.dumps(task | rows))
    script, began = Path(__file__).with_name("banking77_setfit.py").resolve(), time.time()
    subprocess.run([python, script, "task.json", "result.json"], cwd=folder, stdout=sys.stderr, check=True)
    result = json.loads((folder / "result.json").read_text())
    print(f"{result['trained_at'] - began:7.1f} s  setfit {result['version']} is trained")
    print(f"{time.time() - began:7.1f} s  it has answered the test rows")
    print(f"setfit: {describe(result['answers'], rows['test'])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--seed", type=int, default=0, help="Draws the rows, and seeds the training.")
    parser.add_argument("--classes", type=int, help="Only so many intents, for a quick trial.")
    parser.add_argument("--export", action="store_true", help="Check that the export gives the same labels.")
    parser.add_argument("--keep", type=Path, help="A new folder to work in, which is left in place.")
    parser.add_argument("--setfit", metavar="PYTHON", help="Run the setfit package of this interpreter instead.")
    parser.add_argument(
        "--iterations",
        type=int,
        help="setfit's num_iterations, for which its paper has 20. Without it every pair of rows is trained on, "
        "as its defaults have it: over 36,000 steps for 77 intents.",
    )
    given = parser.parse_args()
    rows = draw(given.data, given.seed, given.classes)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        if given.setfit:
            task = {"model": given.model, "seed": given.seed, "iterations": given.iterations}
            with_setfit(folder, given.setfit, task, rows)
        else:
            with_tuner(folder, given.model, given.seed, rows, given.export)


if __name__ == "__main__":
    main()
