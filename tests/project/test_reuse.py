"""A stored result is reused only while all that it rested on stands."""

import pytest

from tests.routing import TOPICS, cases, learner, make_project

LABELS = {word: label for label, words in TOPICS.items() for word in words}


@pytest.fixture
def root(tuner, endpoint, monkeypatch):
    """Its model is `${MODEL}`, and is always right unless its name, or that of what serves it, is `bad`."""
    root = make_project(tuner, endpoint, cases(3), "levers: [examples]\n")
    agents = root / "agents.yaml"
    written = agents.read_text().replace("name: scripted", 'name: "${MODEL}"')
    agents.write_text(written.replace("type: openai\n", "type: openai\n    api_key_env: THE_KEY\n"))
    monkeypatch.setenv("MODEL", "good")
    monkeypatch.setenv("THE_KEY", "sk-of-a-test")
    endpoint.script = lambda body: (
        learner(body)
        if "bad" in (body["model"], endpoint.model)
        else LABELS[body["messages"][-1]["content"].split()[0]]
    )
    tuner("tag", "prod")
    return root


@pytest.fixture(params=["the variable", "the server"])
def change_model(request, endpoint, monkeypatch):
    if request.param == "the variable":
        return lambda: monkeypatch.setenv("MODEL", "bad")
    return lambda: setattr(endpoint, "model", "bad")


def test_check_and_eval_see_a_worse_model(tuner, root, change_model):
    assert tuner("eval", "--json").json["score"] == 1
    change_model()
    assert tuner("check", "--against", "prod", "--json", code=4).json["status"] == "worse"
    assert tuner("eval", "--json").json["score"] == 0


def test_start_has_work_on_another_model_and_a_dry_run_calls_none(tuner, endpoint, root, change_model):
    tuner("start")
    assert tuner("start", "--json").json["ending"] == "nothing to do"
    change_model()
    before = endpoint.calls, len(endpoint.probes)
    tuner("start", "--dry-run"), tuner("status"), tuner("log"), tuner("report")
    assert (endpoint.calls, len(endpoint.probes)) == before
    assert tuner("start", "--json").json["candidates"]


def test_an_unchanged_check_costs_one_probe_and_without_a_key_says_that_it_did_not_ask(
    tuner, endpoint, root, monkeypatch
):
    tuner("eval")
    calls = endpoint.calls
    assert tuner("check", "--against", "prod", "--json").json["status"] == "unchanged"
    monkeypatch.delenv("THE_KEY")
    keyless = tuner("check", "--against", "prod")
    assert "didn't check whether" in keyless.out + keyless.err and (endpoint.calls, len(endpoint.probes)) == (calls, 1)


def test_a_baseline_whose_model_is_gone_is_not_asked(tuner, endpoint, root):
    tuner("eval")
    (root / "agents.yaml").write_text((root / "agents.yaml").read_text().replace("${MODEL}", "newer"))
    tuner("check", "--against", "prod")
    assert not endpoint.probes


@pytest.mark.parametrize("look", [["eval"], ["eval", "--fresh"], ["compare", "prod"]], ids=" ".join)
def test_looking_at_a_broken_system_does_not_make_it_the_baseline(tuner, root, change_model, look):
    tuner("eval")
    change_model()
    tuner(*look)
    assert tuner("check", "--against", "prod", "--json", code=4).json["before"] == 1


@pytest.mark.parametrize("accept", [["eval", "prod", "--fresh"], ["tag", "prod"]], ids=" ".join)
def test_a_drop_becomes_the_baseline_when_it_is_accepted(tuner, root, change_model, accept):
    tuner("eval")
    change_model()
    tuner("eval")
    tuner(*accept)
    assert tuner("check", "--against", "prod", "--json").json["status"] == "unchanged"


def test_a_gain_becomes_the_baseline_by_itself(tuner, endpoint, root):
    for endpoint.model in ("bad", "mended", "bad"):
        tuner("eval")
    assert tuner("check", "--against", "prod", "--json", code=4).json["before"] == 1


def test_what_a_check_measured_is_the_baseline_of_the_next(tuner, root, change_model):
    tuner("check", "--against", "prod")
    change_model()
    tuner("check", "--against", "prod", code=4)
    tuner("eval")
    tuner("check", "--against", "prod", code=4)
    tuner("tag", "prod")
    tuner("check", "--against", "prod")


def test_a_record_on_another_model_stands_although_its_grader_cannot_be_followed(tuner, root, change_model):
    (root / "grader.py").write_text("import numpy\n\ndef grade(case, ran):\n    return ran.text == case.expected\n")
    (root / "tuner.yaml").write_text("graders: [{type: python, function: 'grader.py:grade'}]")
    tuner("eval")
    assert tuner("check", "--against", "prod", "--json").json["reused"] == {"before": 0, "after": 0}
    change_model()
    tuner("check", "--against", "prod", code=4)


def test_a_break_that_comes_with_an_edit_to_the_graders_does_not_pass(tuner, root, change_model):
    tuner("eval")
    (root / "tuner.yaml").write_text("graders: [{type: limits, tokens: 999}]")
    change_model()
    for _ in range(2):
        assert "tuner eval v02" in tuner("check", "--against", "prod", code=1).err
    tuner("eval", "prod")
    tuner("check", "--against", "prod")


def test_a_corrected_case_alone_fails_no_check(tuner, root):
    tuner("eval")
    tuner("dataset", "update", "billing-00", "--expected", "legal")
    tuner("check", "--against", "prod")
