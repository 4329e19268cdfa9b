import re
from pathlib import Path

import pytest

from tests.agent.harness import system_of
from tests.experiments import rig
from tests.routing import cases, make_project
from tuner.core.config.settings import Settings
from tuner.core.errors import InputError
from tuner.core.protocols import Context
from tuner.levers.loading import code_hashes, usable_levers

MANUAL = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
DOCUMENTED = re.search(r"Your own lever.*?```python\n(.*?)```", MANUAL, re.DOTALL)[1]
WITH_EVERYTHING = """
from tuner import Cleanup, Draft, Lever, Message, Proposal, Request, Workload

class Asking(Lever):
    models = ["analyst"]

    def estimate(self, system, cases, missed):
        return Workload(candidates=1, tries=7, analyst_calls=5)

    @staticmethod
    def cleanup(scratch, earlier):
        return Cleanup(delete="*.tmp")

    def propose(self, context):
        if context.step:
            return Proposal(done="asked once")
        context.scratch.mkdir(parents=True, exist_ok=True)
        for name in ("draft.tmp", "notes.txt"):
            (context.scratch / name).write_text("x")
        asked = Request(model="analyst", messages=[Message(role="user", content="advice please")])
        system = context.system.changed({"agents/main.md": context.model.complete(asked).text.encode()})
        context.run(system, context.cases[:1])
        return Proposal([Draft(system, "as advised")])
"""
ROWS = [row | {"split": ("train", "dev", "dev", "test")[n % 4]} for n, row in enumerate(cases(per_class=4))]


def picks_from_a_list(body):
    """Right only when the prompt lists the answers."""
    asked = body["messages"][-1]["content"]
    listed = "one of: account, billing, returns, shipping" in body["messages"][0]["content"]
    return next((row["expected"] for row in ROWS if listed and row["input"] == asked), "unknown")


def test_the_documented_lever_tunes_and_reading_commands_never_import_it(tuner, endpoint):
    root, endpoint.script = make_project(tuner, endpoint, ROWS), picks_from_a_list
    (root / "my_levers.py").write_text(DOCUMENTED)
    summary = tuner("start", "--lever", "my_levers.py:ListAnswers", "--json").json
    assert [(c["lever"], c["state"]) for c in summary["candidates"]] == [("ListAnswers", "kept")]
    assert "Reply with one of" in (root / "agents/main.md").read_text()
    (root / "my_levers.py").write_text("open('imported', 'w').close()")
    (root / "tuner.yaml").write_text("levers: [my_levers.py:ListAnswers]")
    assert "ListAnswers" in tuner("log").out and "ListAnswers" in tuner("show", "c1").out
    tuner("status")
    assert not (root / "imported").exists()


def test_a_lever_is_asked_for_its_estimate_and_for_what_gc_may_delete(tuner, endpoint):
    root = make_project(tuner, endpoint, ROWS, "levers: [own/asking.py:Asking]\n")
    (root / "own").mkdir()
    (root / "own/asking.py").write_text(WITH_EVERYTHING)
    assert "Asking: tuner.yaml names no `analyst` model" in tuner("start", code=2).err
    provider = re.search(r"provider: (\S+)", (root / "agents.yaml").read_text())[1]
    with (root / "tuner.yaml").open("a") as file:
        file.write(f"analyst: {{provider: {provider}, name: wise}}\n")
    calls = {stage["stage"]: stage["calls"] for stage in tuner("start", "--dry-run", "--json").json["stages"]}
    assert (calls["Asking"], calls["analyst"]) == (7, 5)
    spend = tuner("start", "--json").json["spend"]
    assert {line["model"] for line in spend if line["stage"] == "Asking"} == {"wise", "scripted"}

    scratch = root / ".tuner/levers/Asking"
    (root / "own/asking.py").rename(root / "away.py")
    assert "The files of the Asking lever stay" in tuner("gc", "--json").json["kept"][0]
    assert (scratch / "draft.tmp").exists()
    (root / "away.py").rename(root / "own/asking.py")
    tuner("gc")
    assert [path.name for path in scratch.iterdir()] == ["notes.txt"]


def test_an_experiment_trains_with_it_and_notices_when_its_code_changes(tuner, endpoint):
    root = rig.project(tuner, endpoint, "seeds: 1\nconditions:\n  listed:\n    lever: my.py:ListAnswers\n", ROWS[::2])
    (root / "my.py").write_text(DOCUMENTED)
    endpoint.script = picks_from_a_list
    assert sorted(rig.means(rig.run(tuner)).values()) == [0, 1]
    before = code_hashes(["examples", "my.py:ListAnswers"], root)
    (root / "my.py").write_text(DOCUMENTED.replace("Reply with", "Say"))
    assert len(before) == 1 and code_hashes(["my.py:ListAnswers"], root) != before


def loaded(root, source, *named):
    (root / "own.py").write_text(source)
    return usable_levers(named, Context(root, Settings()), system_of(root, "app: {command: cat}"), [])[0]


def test_a_plain_class_with_only_propose_will_do(tmp_path):
    (lever,) = loaded(
        tmp_path, "class Plain:\n    def propose(self, context): return 1 / context\n", "own.py:Plain"
    ).values()
    assert (lever.name, lever.writes(None), lever.cleanup(tmp_path, []).delete) == ("Plain", [], "")
    with pytest.raises(InputError, match=r"own.py:Plain.propose raised ZeroDivisionError: .* on line 2"):
        lever.propose(0)
    with pytest.raises(InputError, match=r"own.py:Plain.propose returned a float. Return a Proposal"):
        lever.propose(1)


@pytest.mark.parametrize(
    ("named", "said"),
    [
        (["exampels"], "Did you mean 'examples'"),
        (["gone.py:Fine"], "There is no file gone.py"),
        (["own.py:Idle"], "is not a lever"),
        (["own.py:function"], "is not a lever"),
        (["own.py:gate"], "cannot be called 'gate'"),
        (["own.py:Weights"], "cannot be called 'Weights'"),
        (["own.py:Fine", "other.py:FINE"], "have the same name"),
    ],
)
def test_a_name_that_cannot_be_a_levers_is_refused(tmp_path, named, said):
    source = "class Fine:\n    propose = id\nclass Idle: pass\ndef function(): pass\ngate = Weights = Fine\n"
    with pytest.raises(InputError, match=said):
        loaded(tmp_path, source, *named)


def test_a_proposal_without_a_list_of_drafts_is_an_error_that_names_the_lever(tuner, endpoint):
    root = make_project(tuner, endpoint, ROWS)
    (root / "mine.py").write_text(re.sub(r"Proposal\(\[(.*)\]\)", r"Proposal(\1)", DOCUMENTED))
    said = " ".join(tuner("start", "--lever", "mine.py:ListAnswers", code=2).err.split())
    assert "ListAnswers.propose" in said and "list of `Draft`" in said


def test_a_run_that_keeps_nothing_points_to_the_reason(tuner, endpoint):
    (make_project(tuner, endpoint, ROWS) / "mine.py").write_text(DOCUMENTED)
    assert "`tuner show c1`" in tuner("start", "--lever", "mine.py:ListAnswers").out
