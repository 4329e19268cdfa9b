"""An agent on an encoder, from `init` to `export`."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.levers.weights.conftest import Toy
from tests.routing import make_project
from tests.tiny_encoder import build_tiny_encoder
from tests.tiny_model import KINDS, TOY_CASES
from tuner import Project
from tuner.core.errors import StoppedError
from tuner.models.training import encoder as training
from tuner.models.training import learner

LABELLED = [{"input": text, "expected": kind} for text, kind in TOY_CASES]
FINE_TUNES = "weights: {epochs: 2, batch_size: 8}\ngate: {max_cases: 10}\n"


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Its name makes it one of the E5 family, whose texts get a prefix."""
    return build_tiny_encoder(tmp_path_factory.mktemp("encoder") / "e5-tiny")


@pytest.fixture
def empty(tuner, tmp_path, model):
    tuner("init", "project", "--model", model)
    return Toy(tuner, tmp_path / "project")


@pytest.fixture
def noisy(empty):
    """One dev case cannot be learnt, so that the head leaves something for fine-tuning to try."""
    empty.add([row | {"split": "train"} for row in LABELLED[:60]])
    empty.add([row | {"split": "dev"} for row in [*LABELLED[60:66], {"input": "yes no", "expected": "plant"}]])
    (empty.root / "tuner.yaml").write_text(FINE_TUNES)
    return empty


def exported(toy, monkeypatch, version):
    """Return `ask`, as the README of the export defines it."""
    folder = Path(toy("export", version, "--out", toy.root.parent / version, "--json").json["folder"])
    names = {}
    with monkeypatch.context() as patch:
        patch.chdir(folder)
        exec(re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1], names)
    return names["ask"]


def test_untrained_it_picks_the_nearest_train_label_and_a_head_is_the_first_version(empty):
    assert "no train case has one" in " ".join(empty("run", "a cat", code=2).err.split())
    empty.add([*LABELLED, {"input": "please", "expected": "held_out", "split": "test"}])
    assert [empty("run", kind, "--json").json["text"] for kind in KINDS] == list(KINDS)
    assert empty("run", "held out", "--json").json["text"] in KINDS
    assert empty("run", "fruit", "--json").json["confidence"] is None
    summary = empty.start()
    assert set(summary["skipped"]) == {"prose", "examples", "memory"}
    assert summary["candidates"][0]["version"] == "v02" and empty("eval", "--json").json["score"] > 0.8
    with Project(empty.root) as project, project.load("v02") as system:
        reply = system("blue")
    assert reply.text == "colour" and 0.5 < reply.confidence < 1 and reply.usage.input_tokens == 5
    assert empty("diff", "v01", "v02", "--json").json["adapters"][0]["after"]["base"] == "e5-tiny"
    assert empty("doctor").code == 0


def test_json_fields_each_get_a_head_and_the_export_gives_the_same_answers(empty, monkeypatch):
    def answer(text, kind):
        return {"kind": kind, "about": {"mine": "my" in text}, "tags": ["alive"] * (kind != "colour") + ["toy"]}

    empty.add([{"input": text, "expected": answer(text, kind)} for text, kind in TOY_CASES])
    assert empty.start()["proof"]["after"] > 0.6
    ask = exported(empty, monkeypatch, "v02")
    with Project(empty.root) as project, project.load("v02") as system:
        for text, _ in TOY_CASES[::5]:
            reply = system(text)
            assert ask(text) == (json.loads(reply.text), pytest.approx(reply.confidence, abs=1e-3))


def test_a_fine_tuning_that_is_stopped_resumes_to_the_same_files(noisy, tuner, tmp_path, monkeypatch):
    twin, steps = shutil.copytree(noisy.root, tmp_path / "twin"), []
    unbroken = tuner("-C", twin, "start", "--json").json["candidates"]
    assert "fine-tuned" in unbroken[1]["summary"]

    def hear(event):
        if (event.text, event.data.get("done")) == ("training", 5):
            raise StoppedError("Stopped.")

    with Project(noisy.root, on_event=hear) as project:
        assert project.start().ending == "stopped"
    descend = learner.Trainer.descend
    monkeypatch.setattr(learner.Trainer, "descend", lambda *given: steps.append(1) or descend(*given))
    assert [c["hash"] for c in noisy.start()["candidates"]] == [c["hash"] for c in unbroken]
    assert len(steps) == 12 - 5


def test_a_fine_tuned_export_gives_the_same_labels_among_those_still_listed(noisy, monkeypatch):
    noisy.start()
    with Project(noisy.root) as project:
        tuned = project.workspace.resolve("c2")[1]
        for path in tuned.files:
            (noisy.root / path).write_bytes(tuned.read(path))
    assert json.loads(tuned.read("adapters/main/adapter_config.json"))["r"] == 32
    noisy.agent("labels: [fruit, animal]")
    version = noisy("snapshot", "--json").json["version"]
    ask = exported(noisy, monkeypatch, version)
    with Project(noisy.root) as project, project.load() as system:
        replies = {text: system(text) for text in ("a cat", "the pear", "my red", "red " * 99)}
    assert {reply.text for reply in replies.values()} == {"fruit", "animal"}
    assert all(ask(text) == (r.text, pytest.approx(r.confidence, abs=1e-3)) for text, r in replies.items())


def test_the_default_fine_tuning_is_bounded(noisy, monkeypatch):
    (noisy.root / "tuner.yaml").write_text("")
    monkeypatch.setattr(training, "_WORK", 1)
    noisy.start()
    assert len(noisy.artefact("fine-tune")["steps"]) == 1


def test_a_teacher_labels_train_cases_and_its_labels_grade_nothing(empty, endpoint):
    kinds = {word: kind for kind, words in KINDS.items() for word in words}
    endpoint.script = lambda body: f"It is {kinds.get(body['messages'][-1]['content'].split()[-1], 'unclear')}."
    sheep = [{"input": text} for text, _ in TOY_CASES if "sheep" in text]
    empty.add([row | {"split": "train"} for row in LABELLED[:48] if "sheep" not in row["input"]])
    empty.add([row | {"split": "train"} for row in [*sheep[:5], {"input": "yes", "id": "odd"}]])
    empty.add([*(row | {"split": "dev"} for row in LABELLED[60:] if "sheep" not in row["input"])])
    empty.add([{"input": "please name a horse", "split": "test"}])
    agents = (empty.root / "agents.yaml").read_text()
    agents = agents.replace("providers:\n", f"providers:\n  far: {{base_url: {endpoint.url}}}\n")
    (empty.root / "agents.yaml").write_text(agents.replace("models:\n", "models:\n  big: {provider: far, name: big}\n"))
    (empty.root / "tuner.yaml").write_text("weights: {teacher: big, steps: 1}")
    ran = empty("start", "--json")
    assert "(5 labelled by big)" in ran.json["candidates"][0]["summary"]
    assert "left out: odd" in " ".join(ran.err.split())
    assert endpoint.calls == 6 and "animal\ncolour\nfruit" in endpoint.requests[0]["messages"][0]["content"]
    marked = list(map(json.loads, (empty.root / "adapters/main/teacher_labels.jsonl").read_text().splitlines()))
    assert [(row["label"], row["teacher"]) for row in marked] == [("animal", "big")] * 5
    assert empty("run", "sheep", "--json").json["text"] == "animal"
    with Project(empty.root) as project:
        assert sum(case.expected is None for case in project.dataset.cases()) == 7
        scored = {id for outcomes in project.workspace.evidence().outcomes.values() for id in outcomes}
    assert scored.isdisjoint(row["case"] for row in marked)


def test_it_reads_the_variables_of_a_prompt_but_not_the_prompt_or_its_examples(empty):
    (empty.root / "agents/main.md").write_text("Is this {{thing}} a fruit? fruit fruit")
    (empty.root / "agents/shown.jsonl").write_text('{"input": "fruit", "reply": "fruit"}\n')
    empty.agent("examples: {file: agents/shown.jsonl}\nlabels: [fruit, animal, colour]")
    with Project(empty.root) as project:
        project.snapshot()
        with project.load() as system:
            reply = system(vars={"thing": "colour", "unused": "animal animal"})
    assert (reply.text, reply.usage.input_tokens) == ("colour", 5)


def test_what_an_encoder_cannot_do_is_refused_before_anything_runs(empty):
    empty.add([{"input": text, "expected": f"Well, {text} is one {kind}."} for text, kind in TOY_CASES])
    assert "open-ended" in empty("start", code=2).err
    empty.agent("skills: all")
    assert "cannot use skills" in " ".join(empty("start", code=2).err.split())


def test_a_text_that_was_embedded_before_still_takes_its_time(empty, monkeypatch):
    from tuner.models.encoder.model import Encoder

    clock, forward = [0.0], Encoder.forward

    def slow(encoder, texts):
        clock[0] += len(texts)
        return forward(encoder, texts)

    monkeypatch.setattr(Encoder, "forward", slow)
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    empty.add([row | {"input": f"{row['input']} please", "split": "dev"} for row in LABELLED[60:66]])
    empty.add([row | {"split": "train"} for row in LABELLED[:12]])
    with Project(empty.root) as project:
        project.eval()
        assert project.compare("v01", fresh=True).effort.after.median_seconds == 1


def test_a_corrected_case_is_learnt_although_the_gate_cannot_gain_from_it(empty):
    empty.add([*LABELLED[:48], {"id": "odd", "input": "yes no", "expected": "fruit", "split": "train"}])
    (empty.root / "tuner.yaml").write_text("weights: {steps: 1}")
    empty.start()
    empty.add([{"id": "odd", "input": "yes no", "expected": "plant", "split": "train"}])
    assert "no worse" in empty.start()["candidates"][0]["why"]
    assert empty("run", "yes no", "--json").json["text"] == "plant"


def test_a_search_does_not_take_an_encoder_for_remembering_the_cases_that_it_is_scored_on(tuner, endpoint, model):
    rows = [row | {"expected": list(KINDS)[n % 2], "split": "train"} for n, row in enumerate(LABELLED[:12])]
    make_project(tuner, endpoint, rows, "budget: {prices: {scripted: {input: 1, output: 1}}}")
    endpoint.script = lambda body: next(r["expected"] for r in rows if r["input"] == body["messages"][-1]["content"])
    ran = tuner("start", "--goal", "cost", "--models", model, "--json")
    assert (ran.json["version"], [each["lever"] for each in ran.json["candidates"]]) == ("v01", ["model"])
    assert "no model is trained" in ran.err
