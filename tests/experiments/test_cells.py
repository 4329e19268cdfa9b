"""What a condition can change, and what becomes of a cell."""

import json
from pathlib import Path

import pytest

from tests import analyst, routing
from tests.experiments import rig
from tests.tiny_model import TOY_CASES, TOY_PROMPT, build_tiny_model
from tuner.storage import durable

ONE = rig.FRAMES.replace("seeds: 2", "seeds: 1")
SORTED = """\
conditions:
  all: {lever: examples}
  half: {lever: examples, data: {classes: [billing, shipping]}}
  few: {lever: examples, data: {classes: billing}}
  control: {lever: examples, data: {classes: billing}, check: false}
"""


def standings(report):
    return [(cell["condition"], cell["effort"], cell["standing"], list(cell["scores"])) for cell in report["cells"][1:]]


def test_the_check_keeps_retrains_or_skips_a_cell_by_its_strength(tuner, endpoint):
    rig.project(tuner, endpoint, ONE + SORTED)
    both = ["calm", "forgetful"]

    assert standings(rig.run(tuner)) == [
        ("all", 1, "strong", both),
        ("half", 1, "middling", both),
        ("half", 2, "middling", both),
        ("few", 1, "weak", ["calm"]),
        ("control", 1, "unchecked", both),
    ]
    shown = tuner("experiment", "study.yaml").out
    assert "(half)" in shown and "half, trained 2x" in shown

    Path("study.yaml").write_text(ONE + SORTED + "check: {keep: 0.5, retrain: 0.25, factor: 3}\n")
    assert [row[:3] for row in standings(rig.run(tuner, "--replan"))[1:4]] == [
        ("half", 1, "strong"),
        ("few", 1, "middling"),
        ("few", 3, "middling"),
    ]


def test_a_condition_can_be_checked_on_cases_of_its_own(tuner, endpoint):
    condition = "conditions:\n  few: {lever: examples, data: {classes: billing}, check: {classes: billing}}\n"
    rig.project(tuner, endpoint, ONE + condition)

    (cell,) = rig.cells(rig.run(tuner), "few")

    assert (cell["strength"], cell["scores"]["calm"]) == (1, 0.25)


def test_another_model_gets_a_baseline_of_its_own(tuner, endpoint):
    conditions = """\
conditions:
  warm: {model: {temperature: 1}}
  big: {lever: examples, model: {name: big}}
primary:
  gain: {of: big}
"""
    rig.project(tuner, endpoint, "seeds: 1\n" + conditions)
    endpoint.script = lambda body: rig.agent(body).replace("unknown", "billing" if body["model"] == "big" else "?")

    report = rig.run(tuner)

    assert [(row["condition"], row["score"]["mean"]) for row in report["rows"]] == [
        ("baseline", 0),
        ("warm", 0),
        ("baseline:big", 0.25),
        ("big", 1),
    ]
    assert report["contrasts"][0]["difference"]["mean"] == 0.75
    assert {(body["model"], body["temperature"]) for body in endpoint.requests} == {
        ("scripted", 0),
        ("scripted", 1),
        ("big", 0),
    }


def test_frames_add_a_persona_replace_the_prompt_or_fill_it_in(tuner, endpoint):
    frames = """\
seeds: 1
frames:
  other: {prompt_file: other.md}
  plain:
  persona: Be {{brief}}.
  filled: {vars: {tone: dry}}
"""
    rig.project(tuner, endpoint, frames + rig.SHOWN)
    Path("agents/main.md").write_text("Tone: {{tone}}")
    Path("other.md").write_bytes("Another\r\nprompt".encode("utf-16"))

    rig.run(tuner)

    trained = {body["messages"][0]["content"] for body in endpoint.requests if len(body["messages"]) > 2}
    assert trained == {"Another\nprompt", "Tone: {{tone}}", "Tone: {{tone}}\n\nBe {{brief}}.", "Tone: dry"}


def test_prose_edits_the_prompt_without_a_gate_and_the_edit_holds_under_another_persona(tuner, endpoint):
    text = "seeds: 1\nframes: {a: , b: Be brisk.}\nconditions:\n  edited:\n    lever: prose\n"
    text += "    settings: {analyst: {provider: default, name: analyst}}\n"
    rig.project(tuner, endpoint, text, rig.cases(train=2))
    endpoint.script = analyst.script()

    assert rig.means(rig.run(tuner))["edited", "b"] == 1
    assert not any("question n2" in shown for shown in analyst.shown(endpoint))
    assert "=" not in Path("agents/main.md").read_text()


def test_memory_can_be_the_lever(tuner, endpoint):
    def noting(body):
        prompt, last = body["messages"][0]["content"], body["messages"][-1]
        asked = next(m["content"] for m in body["messages"] if m["role"] == "user")
        if not asked.endswith("n0"):
            return rig.TOPICS[topic] if f"{(topic := asked.split()[0])} goes to" in prompt else "unknown"
        if body.get("tools") and last["role"] == "user":
            note = json.dumps({"text": f"{asked.split()[0]} goes to {rig.TOPICS[asked.split()[0]]}"})
            call = {"id": "1", "type": "function", "function": {"name": "remember", "arguments": note}}
            return {"content": None, "tool_calls": [call]}
        return rig.TOPICS[asked.split()[0]]

    rig.project(tuner, endpoint, "seeds: 1\nconditions:\n  noted: {lever: memory}\n", rig.cases(train=2))
    endpoint.script = noting

    assert rig.means(rig.run(tuner)) == {("baseline", "default"): 0, ("noted", "default"): 1}


def test_a_lever_with_nothing_to_do_says_so(tuner, endpoint):
    rig.project(tuner, endpoint, "seeds: 1\n" + rig.SHOWN)
    endpoint.script = lambda body: rig.TOPICS[body["messages"][-1]["content"].split()[0]]

    assert "shown, seed 0: examples changed nothing: no train case is missed." in tuner("experiment", "study.yaml").out


def test_a_fall_on_background_cases_is_flagged(tuner, endpoint):
    facts = [{"id": f"f{n}", "input": f"fact {n}", "expected": "unknown", "tags": ["fact"]} for n in range(2)]
    text = ONE + rig.SHOWN + "evaluate: {ids: '*-1'}\nbackground: {tags: fact, split: all}\n"
    rig.project(tuner, endpoint, text, rig.cases() + facts)

    def distracted(body):
        upset = len(body["messages"]) > 2 and "calm" in body["messages"][0]["content"]
        return "billing" if upset and body["messages"][-1]["content"] == "fact 0" else rig.agent(body)

    endpoint.script = distracted

    assert "at worst from 100% to 50% (seed 0, under calm)" in tuner("experiment", "study.yaml").out
    assert len(rig.run(tuner)["falls"]) == 1


def test_weights_are_trained_again_at_twice_the_epochs_and_resume_to_the_same_adapter(tuner, tmp_path, monkeypatch):
    class Died(BaseException):
        pass

    def die(effect, path):
        if (effect, path.name) == ("rename", "train.json"):
            raise Died

    Path("prompt.txt").write_text(TOY_PROMPT)
    tuner("init", "--model", build_tiny_model(tmp_path / "tiny"), "--prompt", "prompt.txt")
    agents = Path("agents.yaml")
    agents.write_text(agents.read_text().replace("temperature: 0", "temperature: 0\n    max_tokens: 3"))
    rows = [
        {"input": text, "expected": kind, "split": "dev" if n < 12 else "train"}
        for n, (text, kind) in enumerate(TOY_CASES[:48])
    ]
    tuner("dataset", "add", routing.write_cases("toy.jsonl", rows))
    text = "seeds: 1\ncheck: {keep: 1, retrain: 0}\nconditions:\n  lora:\n    lever: weights\n"
    text += "    settings: {weights: {epochs: 2, batch_size: 4, learning_rate: 0.005}}\n"
    Path("study.yaml").write_text(text)
    Path("unbroken.yaml").write_text(text)

    with monkeypatch.context() as patch, pytest.raises(Died):
        patch.setattr(durable, "hooks", [die])
        rig.run(tuner)
    first, second = rig.cells(rig.run(tuner), "lora")
    steps = Path(".tuner/experiments/study").glob("*/weights/train.json")
    epochs = {len(json.loads(file.read_text())["body"]["steps"]) / 9 for file in steps}

    assert (first["effort"], second["effort"], epochs) == (1, 2, {2, 4})
    assert second["strength"] > first["strength"]
    assert [first, second] == rig.cells(tuner("experiment", "unbroken.yaml", "--json").json, "lora")
    assert not Path("adapters").exists()


def test_an_application_is_studied_through_its_prompt_file(tuner, endpoint):
    rig.project(tuner, endpoint, settings="track: [prompt.txt]\n")
    Path("prompt.txt").write_text("billing")
    Path("agents.yaml").write_text("app: {command: cat prompt.txt, proxy: false}\n")
    assert "an application builds its own prompt" in rig.run(tuner, code=2)["error"]
    frames = "frames: {own: , other: {prompt: returns}}\n"
    Path("study.yaml").write_text(f"seeds: 1\n{frames}evaluate: {{classes: returns}}\nconditions: {{same: {{}}}}\n")

    means = rig.means(rig.run(tuner))

    assert (means["baseline", "own"], means["baseline", "other"]) == (0, 1)
