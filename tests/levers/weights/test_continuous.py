"""`start --continuous`, with the test acting whenever the run idles."""

import threading
from types import SimpleNamespace

import pytest

from tests.endpoint import Raw
from tests.routing import make_project, write_cases
from tests.tiny_model import TOY_CASES
from tuner import Project
from tuner.core.errors import StoppedError
from tuner.loop import continuous as continuing


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(continuing, "IDLE_SECONDS", 0.01)


def of_kinds(*kinds):
    return [{"input": text, "expected": kind} for text, kind in TOY_CASES if kind in kinds]


def keep_learning(toy, *acts, **options):
    """One act for each time that it has run out of work; then it is stopped."""
    waiting = list(acts)

    def hear(event):
        if event.text.startswith("Nothing to learn"):
            if not waiting:
                raise StoppedError("Stopped.")
            waiting.pop(0)()

    with Project(toy.root, on_event=hear) as project:
        return project.start(**options)


def test_cases_added_while_it_runs_are_learnt_with_replay_and_nothing_is_proven_unasked(bare):
    bare.add(of_kinds("animal", "fruit"))
    summary = keep_learning(bare, lambda: bare.add(of_kinds("colour")), continuous=True)
    _, second = (candidate for candidate in summary.candidates if candidate.state == "kept")
    assert "trained further" in second.summary and "replay" in second.summary
    assert (summary.ending, summary.proof, summary.last_proof) == ("stopped", None, None)
    assert not any(line.stage == "proof" for line in summary.spend)
    assert bare("eval", "--split", "all", "--json").json["score"] > 0.9

    resumed = keep_learning(bare)
    assert (resumed.ending, resumed.usage.calls, resumed.hash) == ("stopped", 0, summary.hash)
    proof = bare("prove", "--json").json
    assert (proof["verdict"], proof["last"], proof["number"]) == ("better", second.version, 1)
    finished = bare.start("--finish")
    assert (finished["ending"], finished["proof"]["number"]) == ("proved", 1)
    assert "needs a continuous run" in bare("prove", code=2).err


def test_a_step_takes_only_so_many_fresh_cases_and_every_miss_gets_its_turn(toy):
    toy.tune("fresh: 6, epochs: 1, replay: 0", "wave: 8\n")
    summary = keep_learning(toy, continuous=True)
    assert len(summary.candidates) > 1
    assert max(len(candidate.cases) for candidate in summary.candidates) == 6
    assert summary.difficult
    assert {case.id for case in summary.difficult} <= {id for c in summary.candidates for id in c.cases}


def test_a_running_run_proves_on_request_and_pauses(toy):
    answers = []

    def ask():
        with Project(toy.root) as other:
            answers.extend([other.prove(), other.status().running, other.pause()])

    asking = threading.Thread(target=ask)
    summary = keep_learning(toy, asking.start, lambda: None, continuous=True)
    asking.join()
    proof, running, paused = answers
    assert (proof.verdict, running, paused, summary.ending) == ("better", True, True, "stopped")


def test_a_pause_in_training_loses_no_step(toy):
    steps = []

    def hear(event):
        if (event.kind, event.text) == ("progress", "training"):
            steps.append(event.data["done"])
            if steps == [1, 2, 3]:
                project.pause(wait=0)

    with Project(toy.root, on_event=hear) as project:
        assert project.start().ending == "stopped"
        assert project.start().ending == "proved"
    # The step during which the pause came is in the checkpoint, and was not announced.
    assert steps[:5] == [1, 2, 3, 5, 6]


def test_a_case_that_cannot_be_learnt_is_difficult_and_the_run_goes_on(bare):
    bare.add(of_kinds("animal", "fruit"))
    bare.tune("max_length: 60")
    long = [{"id": "long", "input": "cat " * 80, "expected": "yes", "split": "train"}]
    summary = keep_learning(bare, lambda: bare.add(long), continuous=True)
    assert (summary.ending, len(summary.candidates)) == ("stopped", 1)
    assert "max_length" in {case.id: case.why for case in summary.difficult}["long"]


def test_finishing_brings_in_no_other_lever_and_a_request_without_an_asker_is_no_proof(toy):
    (toy.root / "tuner.yaml").write_text("weights: {epochs: 1, steps: 1}\n")
    (toy.root / ".tuner/prove").touch()
    assert keep_learning(toy, continuous=True).last_proof is None
    toy("retry", "--difficult", "--yes")
    assert {candidate["lever"] for candidate in toy.start("--finish")["candidates"]} == {"weights"}


def test_an_idle_run_tries_its_failed_cases_again(tuner, endpoint, monkeypatch):
    monkeypatch.setattr(continuing, "FAILED_SECONDS", 0)
    project = SimpleNamespace(root=make_project(tuner, endpoint, settings="levers: []\n"))
    endpoint.script = lambda body: Raw(503) if body["messages"][-1]["content"].startswith("hard") else "billing"
    tuner("dataset", "add", write_cases("more.jsonl", [{"input": "hard", "expected": "billing", "split": "train"}]))
    seen = []

    def mend():
        seen.append(tuner("status", "--json").json["cases"]["failed"])
        endpoint.script = lambda body: "billing"

    assert (keep_learning(project, mend, continuous=True).cases.failed, seen) == (0, [1])
