"""A continuous run that is given new Banking77 intents three times, with replay and without.

python benchmarks/weights/continuous.py DATA_DIR WORK_DIR

Both runs go on from one first adapter. Each version is then scored on the official test rows, which no run sees.

The first adapter learns four intents, drawn at random. Each addition brings two more, with 20 train and 6 dev rows
each, and gets one step with `among_labels`. Without replay, the gate rejected the second and third steps.
"""

import json
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

from projects import add, banking77, command, make, tuner

FIRST, MORE, STEPS = 4, 2, 3
TRAIN, DEV = 20, 6


def cases(rows: dict[str, list[str]], intents: list[str], **splits: slice) -> list[dict[str, str]]:
    return [
        {"input": text, "expected": intent, "class": intent, "split": split}
        for split, part in splits.items()
        for intent in intents
        for text in rows[intent][part]
    ]


def learn(folder: Path, lots: list[list[dict[str, str]]]) -> list[str]:
    """Add each lot to one running `start --continuous`, and return the version that it idles on after each."""
    events, versions = folder / "events.jsonl", []
    events.write_text("")
    run = subprocess.Popen(command(folder, "start", "--continuous", "--events", events), stdout=subprocess.DEVNULL)
    try:
        for number, lot in enumerate([[], *lots], 1):
            if lot:
                add(folder, f"lot{number}", lot)
            while events.read_text().count("Nothing to learn") < number:
                if run.poll() is not None:
                    sys.exit("The run ended.")
                time.sleep(0.5)
            versions.append(tuner(folder, "status")["version"])
    finally:
        tuner(folder, "pause")
        run.wait()
    return versions


def scores(folder: Path, version: str, groups: list[list[str]]) -> list[float]:
    by_class = tuner(folder, "eval", version, "--split", "test")["classes"]
    return [sum(by_class[name]["score"] for name in group) / len(group) for group in groups]


def main(data: Path, work: Path) -> None:
    train, test = banking77(data / "train.csv"), banking77(data / "test.csv")
    drawn = random.Random(0).sample(sorted(train), FIRST + MORE * STEPS)
    groups = [drawn[:FIRST], *(drawn[at : at + MORE] for at in range(FIRST, len(drawn), MORE))]
    lots = [cases(train, group, train=slice(TRAIN), dev=slice(TRAIN, TRAIN + DEV)) for group in groups]
    first, weights = work / "first", {"steps": 1, "among_labels": True}
    make(first, "Name the banking intent.", {"weights": weights}, max_tokens=24, labels=groups[0])
    add(first, "first", lots[0])
    learn(first, [])
    print(json.dumps(groups))
    for name, more in (("replay", {}), ("no-replay", {"replay": 0})):
        folder = shutil.copytree(first, work / name)
        (folder / "tuner.yaml").write_text(json.dumps({"weights": weights | more}))
        versions = learn(folder, lots[1:])
        add(folder, "test", cases(test, drawn, test=slice(None)))
        for step, version in enumerate(versions):
            said = "  ".join(f"{score:6.1%}" for score in scores(folder, version, groups))
            print(f"{name}, step {step}, {version}: {said}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]).resolve())
