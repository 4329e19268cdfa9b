"""`start --goal cost` with real local models, on some Banking77 intents.

    python -m benchmarks.cost_goal DATA FOLDER

DATA holds Banking77's train.csv and test.csv. The dear system is a language model with a LoRA adapter, which tuner
trains first on the same train rows that the cheap ones get. Prices are stated, and are the same for every model:
$1 for a million tokens, in or out, for each billion parameters.
"""

import argparse
import json
import random
import time
from pathlib import Path

from ruamel.yaml import YAML

from benchmarks.weights.projects import add, banking77, tuner

PARAMETERS = {
    "HuggingFaceTB/SmolLM2-360M-Instruct": 0.362,
    "HuggingFaceTB/SmolLM2-135M-Instruct": 0.135,
    "sentence-transformers/all-mpnet-base-v2": 0.109,
    "sentence-transformers/all-MiniLM-L12-v2": 0.033,
    "sentence-transformers/all-MiniLM-L6-v2": 0.023,
}
"""In billions."""


def cases(messages: dict[str, list[str]], intents: list[str], split: str, rows: slice) -> list[dict[str, object]]:
    return [
        {"input": text, "expected": intent, "class": intent, "split": split}
        for intent in intents
        for text in messages[intent][rows]
    ]


def configure(folder: Path, dear: str, **settings: object) -> None:
    prices = {name: {"input": size, "output": size} for name, size in PARAMETERS.items()}
    YAML().dump({"budget": {"prices": prices}, **settings}, folder / "tuner.yaml")
    if not (folder / "agents.yaml").exists():
        (folder / "agents/main.md").write_text("Reply with the intent of the bank customer's message.\n")
        models = {"dear": {"provider": "local", "name": dear, "temperature": 0, "max_tokens": 16}}
        agents = {"main": {"model": "dear", "prompt": "agents/main.md"}}
        YAML().dump({"models": models, "agents": agents}, folder / "agents.yaml")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path, help="a new folder for the project")
    parser.add_argument("--dear", default="HuggingFaceTB/SmolLM2-135M-Instruct", choices=PARAMETERS)
    parser.add_argument("--models", help="separated by commas (default: every smaller one)")
    parser.add_argument("--intents", type=int, default=10)
    for split, rows in (("train", 20), ("dev", 15), ("test", 40)):
        parser.add_argument(f"--{split}", type=int, default=rows, help="rows for each intent")
    parser.add_argument("--margin", default="2%")
    parser.add_argument("--seed", type=int, default=0, help="chooses the intents")
    given = parser.parse_args()
    train, test = (banking77(given.data / f"{name}.csv") for name in ("train", "test"))
    intents, folder = random.Random(given.seed).sample(sorted(train), given.intents), given.folder.resolve()
    (folder / "agents").mkdir(parents=True)

    began = time.monotonic()
    configure(folder, given.dear, weights={"steps": 1})
    dev = cases(train, intents, "dev", slice(given.train, given.train + given.dev))
    add(folder, "train", [*cases(train, intents, "train", slice(given.train)), *dev])
    tuner(folder, "start", "--lever", "weights")
    trained = time.monotonic() - began

    # The test rows come only now, so that the search's proof is the first on them.
    add(folder, "test", cases(test, intents, "test", slice(given.test)))
    configure(folder, given.dear)
    models = given.models or ",".join(name for name, size in PARAMETERS.items() if size < PARAMETERS[given.dear])
    summary = tuner(folder, "start", "--goal", "cost", "--models", models, "--margin", given.margin)
    proof, frontier = summary["proof"], summary["frontier"]
    before, after = proof["effort"]["before"], proof["effort"]["after"]
    result = {
        **{key: proof[key] for key in ("cases", "before", "after", "low", "high", "margin", "within_margin")},
        "cost_per_1000": [before["cost"] * 1000, after["cost"] * 1000],
        "times_cheaper": before["cost"] / after["cost"],
        "median_seconds": [before["median_seconds"], after["median_seconds"]],
        "break_even": frontier["break_even"],
        "chosen": frontier["chosen"],
        "tried": [
            [point[key] for key in ("name", "model", "levers", "score", "cost_per_1000", "holds")]
            for point in frontier["points"]
        ],
        "seconds": {"training the dear system": round(trained), "the search and its proof": summary["seconds"]},
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
