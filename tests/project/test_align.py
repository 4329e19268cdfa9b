"""`judge align`, with the scripted analyst and a judge that follows the `topic=verdict` rules that it is told."""

import json
import re

import pytest

from tests import analyst, routing
from tuner import Project
from tuner.dataset.ratings import Rating, RatingStore
from tuner.evaluation.heldout import barred

FAILED = ("refund", "password")
SETTINGS = "# Mine.\njudge: {provider: default, name: judge}\n"


def judging(otherwise):
    def answer(body):
        if body["model"] != "judge":
            return "Here you are."
        told, work = (message["content"] for message in body["messages"])
        rules, topic = dict(re.findall(r"(\w+)=(\w+)", told)), re.search(r'"user": "(\w+)', work)[1]
        return json.dumps({"reason": "It is so.", "verdict": rules.get(topic) or rules.get("all") or otherwise(topic)})

    return answer


@pytest.fixture
def project(tuner, endpoint):
    """Make a project in which people have rated a reply to every case, and fail those on two topics."""

    def make(settings="", write=analyst.rules, otherwise=lambda topic: "pass", failed=FAILED):
        cases = analyst.cases(6, ("invoice", "parcel", "password", "refund"))
        rows = [{**case, "expected": None, "rubric": ["Is helpful."]} for case in cases]
        root = analyst.project(tuner, endpoint, rows, SETTINGS + settings, write=write, agent=judging(otherwise))
        with Project(root) as opened:
            for case in opened.dataset.cases():
                said = {"passed": not case.id.startswith(failed), "note": f"note on {case.split}", "rater": "a"}
                RatingStore(opened.dataset).add(Rating.of(case, "Here you are.", **said))
        return root

    return make


def asked(endpoint, model="judge"):
    return [body["messages"][1]["content"] for body in endpoint.requests if body["model"] == model]


def test_aligning_mends_the_judge_and_can_be_taken_back(tuner, endpoint, project):
    root = project(write=lambda shown: analyst.rules(shown).replace("<replace>", "<replace># Rules\n\n"))
    settings = (root / "tuner.yaml").read_text()
    result = tuner("judge", "align", "--json").json
    before, after = result["before"], result["after"]
    assert (before["kappa"], before["on_passes"], before["on_fails"]) == (0, 1, 0)
    assert (after["kappa"], after["agreement"], after["verdicts"]) == (1, 1, result["ratings"]["test"])
    assert "+refund=fail" in result["diff"] and result["left_out"] == {"test cases": 8}
    shown = "".join(analyst.shown(endpoint))
    assert "note on train" in shown and not re.search(r"question n[6-9]", shown)
    assert len(set(re.findall(r"\w+ question n\d", shown))) <= result["ratings"]["train"]
    assert not re.search(r"question n[89]", "".join(asked(endpoint)))
    spent = tuner("spend", "--by", "step", "--json").json["lines"]
    assert [(line["step"], line["spent"]["calls"]) for line in spent] == [("judge align", endpoint.calls)]
    assert (root / "tuner.yaml").read_text().startswith(settings + "judge_instructions: |-\n")
    assert tuner("eval", "--split", "test", "--json").json["score"] == 0.5
    assert "-refund=fail" in tuner("judge", "align", "--undo").out
    assert (root / "tuner.yaml").read_text() == settings
    assert tuner("eval", "--split", "test", "--json").json["score"] == 1
    assert len(asked(endpoint, "scripted")) == 8
    assert "nothing to undo" in tuner("judge", "align", "--undo", code=2).err


def test_passing_everything_does_not_win_on_lopsided_ratings(tuner, endpoint, project):
    root = project(
        write=lambda shown: analyst.draft(analyst.whole("all=pass", analyst.first_place(shown))),
        otherwise=lambda topic: "pass" if topic == "invoice" else "fail",
        failed="refund",
    )
    result = tuner("judge", "align", "--json").json
    assert result["before"]["agreement"] < 0.75 and analyst.shown(endpoint)
    assert not result["changed"] and "judge_instructions" not in (root / "tuner.yaml").read_text()


def test_the_budget_stops_it_and_each_rerun_goes_further(tuner, endpoint, project):
    root = project("budget: {max_calls: 8}\n")
    assert "budget" in tuner("judge", "align", code=1).err and endpoint.calls <= 8
    (root / "tuner.yaml").write_text((root / "tuner.yaml").read_text().replace("max_calls: 8", ""))
    runs = [tuner("judge", "align", "--max-calls", 40, "--json", code=code) for code in (1, 0)]
    assert runs[-1].json["after"]["kappa"] == 1
    assert len(set(analyst.shown(endpoint))) == len(analyst.shown(endpoint))


def test_a_file_is_read_too_and_its_copies_of_test_cases_are_left_out(tuner, endpoint):
    analyst.project(tuner, endpoint, settings=SETTINGS, agent=judging(lambda topic: "pass"))
    assert "too few ratings" in tuner("judge", "align", code=2).err
    inputs = [f"{topic} ticket t{n}" for topic in ("courier", "broken") for n in range(10)]
    rows = [
        {"input": text, "rubric": "Is kind.", "reply": reply, "verdict": text[0] == "c", "note": "too curt"}
        for text in [*inputs, "Refund question N9."]
        for reply in ("No.", "Never.")
    ]
    result = tuner("judge", "align", routing.write_cases("verdicts.jsonl", rows), "--json").json
    assert (result["instructions"], result["left_out"]) == ("broken=fail", {"test cases": 2})
    assert result["ratings"] == {"train": 20, "dev": 8, "test": 12} and "too curt" in analyst.shown(endpoint)[0]
    assert len(set(re.findall(r"\w+ ticket t\d", "".join(analyst.shown(endpoint))))) <= 10
    later = [{"id": "later", "input": inputs[0].upper(), "expected": "shipping", "split": "test"}]
    tuner("dataset", "add", routing.write_cases("later.jsonl", later))
    with Project(".") as opened:
        store, (_, system) = opened.dataset, opened.workspace.resolve(None)
        reasons = barred(store, opened.workspace.evidence(), store.cases("test"), system, system)
    assert reasons == {"the judge was aligned on their inputs": ["later"]}


def test_a_purge_takes_a_quoted_case_out_of_the_instructions(tuner, endpoint, project):
    root = project(write=lambda shown: analyst.rules(shown).replace("<replace>", "<replace>Mind the examples.\n"))
    tuner("judge", "align")
    for file in (root / "tuner.yaml", root / "systems/evidence.jsonl"):
        assert "Mind the examples." in file.read_text()
    quoted = [{"id": "quoted", "input": "Mind the examples.", "expected": "billing"}]
    tuner("dataset", "add", routing.write_cases("quoted.jsonl", quoted))
    assert "judge_instructions" in tuner("dataset", "purge", "quoted", "--yes").out
    assert "(purged)\n  " in (root / "tuner.yaml").read_text()
    for file in (root / "tuner.yaml", root / "systems/evidence.jsonl"):
        assert "Mind the examples." not in file.read_text()
    assert "-refund=fail" in tuner("judge", "align", "--undo").out


@pytest.mark.parametrize("command", ["stop", "pause"])
def test_stopping_names_no_start_since_an_alignment_may_be_what_stopped(tuner, endpoint, monkeypatch, command):
    routing.make_project(tuner, endpoint, routing.cases(1))
    monkeypatch.setattr(Project, command, lambda self, wait: True)
    assert tuner(command).out.strip().endswith("To resume, run the same command again.")
