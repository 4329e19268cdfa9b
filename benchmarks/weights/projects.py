"""What the benchmarks of the weights lever share: Banking77's rows, and a project on SmolLM2-135M."""

import csv
import json
import random
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def banking77(file: Path) -> dict[str, list[str]]:
    """Each intent's messages, shuffled, since the file lists like wordings together."""
    by_intent = defaultdict(list)
    with file.open(newline="", encoding="utf-8") as rows:
        for text, intent in list(csv.reader(rows))[1:]:
            by_intent[intent].append(text)
    rng = random.Random(0)
    for intent in sorted(by_intent):
        rng.shuffle(by_intent[intent])
    return dict(by_intent)


def make(
    folder: Path, prompt: str, settings: object, *, max_tokens: int, defined: object = None, **agent: object
) -> None:
    (folder / "agents").mkdir(parents=True, exist_ok=True)
    (folder / "agents/main.md").write_text(prompt + "\n")
    agents = {
        "providers": {"here": {"type": "local"}},
        "models": {"small": {"provider": "here", "name": MODEL, "temperature": 0, "max_tokens": max_tokens}},
        "tools": defined or {},
        "agents": {"main": {"model": "small", "prompt": "agents/main.md", **agent}},
    }
    for name, config in (("agents.yaml", agents), ("tuner.yaml", settings)):
        with (folder / name).open("w") as file:
            YAML().dump(config, file)


def add(folder: Path, name: str, cases: Iterable[Mapping[str, object]]) -> None:
    file = folder / f"{name}.jsonl"
    file.write_text("".join(json.dumps(case) + "\n" for case in cases))
    tuner(folder, "dataset", "add", file)


def command(folder: Path, *arguments: object) -> list[str]:
    return [sys.executable, "-m", "tuner", "-C", str(folder), *map(str, arguments), "--json"]


def tuner(folder: Path, *arguments: object) -> Any:
    return json.loads(subprocess.run(command(folder, *arguments), check=True, stdout=subprocess.PIPE).stdout)
