"""Whole runs on a tiny local model."""

import json
import shutil
from pathlib import Path

import pytest

from tests.routing import write_cases
from tests.tiny_model import TOY_CASES, TOY_PROMPT, build_tiny_model
from tuner.storage import durable

SETTINGS = "levers: [weights]\nweights: {epochs: 12, learning_rate: 0.005, steps: 1}\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def root(tuner, tmp_path, model):
    Path("prompt.txt").write_text(TOY_PROMPT)
    tuner("init", "project", "--model", model, "--prompt", "prompt.txt")
    root = tmp_path / "project"
    agents = (root / "agents.yaml").read_text()
    (root / "agents.yaml").write_text(agents.replace("temperature: 0", "temperature: 0\n    max_tokens: 4"))
    (root / "tuner.yaml").write_text(SETTINGS)
    rows = [{"input": text, "expected": kind} for text, kind in TOY_CASES]
    tuner("-C", root, "dataset", "add", write_cases(tmp_path / "toy.jsonl", rows))
    return root


def test_an_adapter_is_trained_kept_and_proven_and_takes_the_place_of_made_examples(tuner, root):
    mine, made = {"input": "a cat", "reply": "animal"}, {"case": "x", "input": "red", "reply": "colour"}
    write_cases(root / "agents/shown.jsonl", [mine, made])
    with (root / "agents.yaml").open("a") as file:
        file.write("    examples: {file: agents/shown.jsonl}  # mine\n")
    summary = tuner("-C", root, "start", "--json").json
    assert summary["proof"]["verdict"] == "better"
    assert json.loads((root / "agents/shown.jsonl").read_text()) == mine
    assert "# mine" in (root / "agents.yaml").read_text()
    adapter = tuner("-C", root, "diff", "v01", "--json").json["adapters"][0]
    assert (adapter["path"], adapter["before"], adapter["after"]["rank"]) == ("adapters/main", None, 16)
    train = {
        json.loads(line)["id"] for line in tuner("-C", root, "dataset", "export").out.splitlines() if '"train"' in line
    }
    assert set(tuner("-C", root, "log", "--json").json[-1]["cases"]) == train
    tuner("-C", root, "restore")
    assert not (root / "adapters").exists()


def test_a_run_that_dies_again_and_again_ends_at_the_same_adapter(tuner, root, tmp_path, monkeypatch):
    class Died(BaseException):
        pass

    twin = shutil.copytree(root, tmp_path / "twin")
    unbroken = tuner("-C", twin, "start", "-N", 1, "--json").json
    for effect, name in (("append", "evidence.jsonl"), ("rename", "train.json"), ("rename", "adapter_config.json")):

        def die(happening, path, effect=effect, name=name):
            if (happening, path.name) == (effect, name):
                raise Died

        with monkeypatch.context() as patch, pytest.raises(Died):
            patch.setattr(durable, "hooks", [die])
            tuner("-C", root, "start", "-N", 8)
    assert tuner("-C", root, "start", "--json").json["hash"] == unbroken["hash"]


def test_an_adapter_in_place_is_trained_further_on_what_it_still_misses(tuner, root, tmp_path):
    tuner("-C", root, "start")
    first = tuner("-C", root, "status", "--json").json["version"]
    rows = [
        {"input": f"{lead} {word}", "expected": word} for lead, word in (("a", "yes"), ("my", "yes"), ("the", "no"))
    ]
    tuner("-C", root, "dataset", "add", write_cases(tmp_path / "new.jsonl", rows), "--split", "train")
    candidate = tuner("-C", root, "start", "--json").json["candidates"][0]
    assert "trained further" in candidate["summary"]
    assert tuner("-C", root, "diff", first, f"c{candidate['number']}", "--json").json["adapters"][0]["tensors_moved"]
