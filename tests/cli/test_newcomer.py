"""What a new user gets wrong, or does in another order than the manual."""

from pathlib import Path

import pytest

from tests import analyst, reports, routing
from tests.endpoint import Raw

PATCH = "--- a/agents/main.md\n+++ b/agents/main.md\n@@ -1 +1,2 @@\n Reply with the answer and nothing else.\n+{}\n"


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr("tuner.report.page.refresh._LAST_WAIT", 300)


def test_init_without_an_address_says_that_the_model_runs_here_or_that_it_cannot(tuner):
    assert "--provider ollama" in tuner("init", "a", "--model", "qwen3:8b", code=2).err
    assert "will run on this machine" in tuner("init", "a", "--model", "qwen3").out
    assert "will run on this machine" not in tuner("init", "b", "--model", "qwen3:8b", "--provider", "ollama").out


def test_showing_a_version_leads_to_diff(tuner):
    tuner("init", "--model", "some/model")
    assert "`tuner diff A v01`" in tuner("show", "v01", code=2).err


def test_a_gain_on_dev_that_cannot_be_a_proof_leads_to_the_test_split(tuner, endpoint):
    routing.make_project(tuner, endpoint, routing.cases(10))
    tuner("start")
    assert "--split test compares" in tuner("compare", "v01", "v02").out
    assert "--split test compares" not in tuner("compare", "v01", "v02", "--split", "test").out


@pytest.mark.parametrize("command", ["eval", "start"])
def test_an_outage_is_told_once_for_all_the_cases_that_it_failed(tuner, endpoint, command):
    reports.few(tuner, endpoint)
    endpoint.script = lambda body: Raw(500, "It is down.")
    shown = tuner(command, code=1).out
    assert shown.count("It is down.") == 1 and ("and 2 more: " if command == "start" else "and 2 more  ") in shown


def test_propose_keeps_to_a_limit_and_then_refreshes_the_report(tuner, endpoint, patient):
    analyst.project(tuner, endpoint)
    Path("edit.patch").write_text(PATCH.format("invoice=billing"))
    assert "--max-calls" in tuner("propose", "edit.patch", "--max-calls", 20, code=1).err
    assert (endpoint.calls, len(tuner("log", "--json").json)) == (20, 1)
    file = reports.written(tuner)
    assert "kept as v02" in tuner("propose", "edit.patch").out
    assert len(reports.data_of(file)["versions"]) == 2


def test_prove_keeps_to_a_limit_and_then_refreshes_the_report(tuner, endpoint, patient):
    analyst.project(tuner, endpoint)
    tuner("start", "--continuous", "--max-calls", 1, code=1)
    before = endpoint.calls
    assert "--max-calls" in tuner("prove", "--max-calls", 3, code=1).err
    assert endpoint.calls == before + 3
    stale = reports.data_of(file := reports.written(tuner))["spending"]
    tuner("prove")
    refreshed = reports.data_of(file)["spending"]
    assert refreshed == reports.data_of(reports.written(tuner))["spending"] != stale


def test_eval_shows_the_input_of_each_miss(tuner, endpoint):
    reports.few(tuner, endpoint, [{"id": "odd", "input": "Where is\nmy parcel?", "expected": "nowhere"}])
    assert "\n  Input: Where is my parcel?\n" in tuner("eval").out


def test_status_drops_the_error_of_a_start_once_the_project_has_changed(tuner, endpoint):
    tuner("init", "--model", "qwen3", "--base-url", endpoint.url)
    tuner("start", code=2)
    assert "has no cases" in tuner("status").out
    tuner("dataset", "add", routing.write_cases("cases.jsonl", routing.cases(per_class=1)))
    shown = tuner("status").out
    assert "has no cases" not in shown and "not started yet" in shown
