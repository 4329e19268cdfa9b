"""A step that is killed, damaged, or moved under."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.killed import ROOT
from tests.killed_in_phase import PHASES
from tuner import Project
from tuner.core.errors import StoppedError


def stop_in(toy, phase):
    def hear(event):
        if (event.kind, event.text) == ("phase", phase):
            raise StoppedError("Stopped.")

    with Project(toy.root, on_event=hear) as project:
        assert project.start().ending == "stopped"


def said(ran):
    return " ".join(ran.err.split())


@pytest.mark.parametrize(
    "method",
    ["samples: 2, epochs: 6, temperature: 3", "method: grpo, grpo: {steps: 8, learning_rate: 0.005, temperature: 2}"],
)
def test_a_kill_in_each_phase_resumes_to_the_same_adapter(unanswered, tuner, tmp_path, method):
    unanswered.tune(method, "retention: {classes: [fruit], max_drop: 1}\n")
    twin = shutil.copytree(unanswered.root, tmp_path / "twin")
    command = [sys.executable, "-m", "tests.killed_in_phase", unanswered.root]
    killed = subprocess.run(
        command, cwd=ROOT, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    assert killed.stdout.split() == PHASES, killed.stderr
    assert unanswered.start()["hash"] == tuner("-C", twin, "start", "-N", 1, "--json").json["hash"]
    assert (unanswered.root / "adapters/main/adapter_model.safetensors").exists()


def test_an_artefact_that_does_not_verify_is_made_again(toy, tuner, tmp_path):
    toy.tune("epochs: 6")
    twin = shutil.copytree(toy.root, tmp_path / "twin")
    stop_in(toy, "candidate")
    folder, sha = toy.root / ".tuner/levers/weights", toy.artefact("train")["files"]["adapter_model.safetensors"]
    (folder / "collect.json").write_text("")
    (folder / "export.json").write_text((folder / "export.json").read_text().replace("animal", "fruit"))
    (weights,) = (toy.root / ".tuner").rglob(f"*{sha[8:]}")
    weights.chmod(0o644)
    weights.write_bytes(weights.read_bytes()[:-1] + b"!")
    assert toy.start()["hash"] == tuner("-C", twin, "start", "--json").json["hash"]


def move_tokenizer(toy):
    with (toy.root / "model/chat_template.jinja").open("a") as file:
        file.write("{# a remark #}")


def move_model(toy):
    config = toy.root / "model/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"rms_norm_eps": 1e-5}))


def move_splits(toy):
    first = json.loads(toy("dataset", "export").out.splitlines()[0])
    toy("dataset", "retire", first["id"])


MOVES = {
    "the base model": move_model,
    "the tokenizer": move_tokenizer,
    "the splits": move_splits,
    "the graders": lambda toy: toy.tune("epochs: 2", "graders: [{type: contains}]\n"),
    "the settings": lambda toy: toy.tune("epochs: 3"),
}


@pytest.mark.parametrize("phase", ["train", "gate"])
@pytest.mark.parametrize("what", MOVES)
def test_what_moved_under_a_step_is_named_and_the_step_is_taken_again(toy, tiny, phase, what):
    shutil.copytree(tiny, toy.root / "model")
    agents = toy.root / "agents.yaml"
    agents.write_text(agents.read_text().replace(str(tiny), "model"))
    toy.tune("epochs: 2")
    stop_in(toy, phase)
    MOVES[what](toy)
    ran = toy("start", "--json")
    assert (f"because {what} changed" if phase == "train" else f"dropped: {what} changed") in said(ran)
    assert [candidate["gated"] for candidate in ran.json["candidates"]] == (
        [True] if phase == "train" else [False, True]
    )


def test_a_case_that_changes_during_a_step_starts_it_again_and_one_that_is_added_does_not(toy):
    toy.tune("epochs: 2")
    warnings = []
    changes = {"export": lambda: toy.add([{"input": "yes", "expected": "no"}]), "train": lambda: move_splits(toy)}

    def hear(event):
        warnings.extend([event.text] if event.kind == "warning" else [])
        if event.kind == "phase" and event.text in changes:
            changes.pop(event.text)()
            assert not warnings

    with Project(toy.root, on_event=hear) as project:
        assert len(project.start().candidates) == 1
    assert warnings[0] == "The weights step starts again, because the splits changed since it began."


def test_a_comment_added_to_the_config_during_training_costs_no_second_training(toy):
    toy.tune("epochs: 6")
    trainings = []

    def hear(event):
        if (event.kind, event.text) == ("progress", "training") and event.data["done"] == 1:
            trainings.append(event)
            toy.agent("# a remark")

    with Project(toy.root, on_event=hear) as project:
        assert [candidate.state for candidate in project.start().candidates] == ["dropped", "kept"]
    assert len(trainings) == 1
    assert "# a remark" in (toy.root / "agents.yaml").read_text()
