"""A project on a tiny local model."""

import json
from pathlib import Path

import pytest

from tests.models.local.harness import one_thread, tiny
from tests.routing import write_cases
from tests.tiny_model import TOY_CASES, TOY_PROMPT

__all__ = ["one_thread", "tiny"]


class Toy:
    def __init__(self, tuner, root):
        self.root = root
        self._tuner = tuner
        self._files = 0

    def __call__(self, *arguments, **options):
        return self._tuner("-C", self.root, *arguments, **options)

    def start(self, *arguments):
        return self("start", *arguments, "--json").json

    def learnt(self, candidate="c1"):
        """Its score on the train cases: a random model of this size carries little over to others."""
        return self("eval", candidate, "--split", "train", "--json").json["score"]

    def tune(self, weights="", more=""):
        settings = {"epochs": "12", "learning_rate": "0.005", "steps": "1"}
        kept = [f"{key}: {value}" for key, value in settings.items() if not f", {weights}".count(f", {key}:")]
        (self.root / "tuner.yaml").write_text(f"levers: [weights]\nweights: {{{', '.join([*kept, weights])}}}\n{more}")

    def agent(self, lines):
        with (self.root / "agents.yaml").open("a") as file:
            file.write("".join(f"    {line}\n" for line in lines.splitlines()))

    def add(self, rows, *arguments):
        self._files += 1
        self("dataset", "add", write_cases(self.root.parent / f"cases{self._files}.jsonl", rows), *arguments)

    def artefact(self, phase):
        return json.loads((self.root / f".tuner/levers/weights/{phase}.json").read_text())["body"]


@pytest.fixture
def bare(tuner, tmp_path, tiny):
    """Without cases."""
    Path("prompt.txt").write_text(TOY_PROMPT)
    tuner("init", "project", "--model", tiny, "--prompt", "prompt.txt")
    toy = Toy(tuner, tmp_path / "project")
    agents = (toy.root / "agents.yaml").read_text()
    (toy.root / "agents.yaml").write_text(agents.replace("temperature: 0", "temperature: 0\n    max_tokens: 4"))
    toy.tune()
    return toy


@pytest.fixture
def toy(bare):
    bare.add([{"input": text, "expected": kind} for text, kind in TOY_CASES])
    return bare


@pytest.fixture
def unanswered(bare):
    """A grader knows each case's kind, no case has an answer, and the model is held to the three kinds."""
    bare.add([{"input": text, "class": kind, "checks": [{"type": "exact", "value": kind}]} for text, kind in TOY_CASES])
    bare.agent("labels: [animal, fruit, colour]")
    return bare
