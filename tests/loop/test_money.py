import json
import sys
from pathlib import Path

import pytest

from tests.endpoint import Raw
from tests.models.rig import completion, refusal
from tests.routing import cases, learner, make_project
from tuner.core.config.settings import Settings
from tuner.core.errors import InputError
from tuner.project import Project
from tuner.project.options import overridden

PRICED = "budget:\n  prices: {scripted: {input: 100, output: 400}}\n"
FEW = cases(per_class=1)


def billed(endpoint):
    read = sum(len(message["content"].split()) for body in endpoint.requests for message in body["messages"])
    return {"--max-tokens": read + endpoint.calls, "--max-cost": (read * 100 + endpoint.calls * 400) / 1e6}


@pytest.mark.parametrize(("flag", "most"), [("--max-tokens", 5000), ("--max-cost", 0.55)])
def test_a_limit_cuts_tuning_short_and_leaves_enough_for_the_proof(tuner, endpoint, flag, most):
    make_project(tuner, endpoint, settings=PRICED + "examples: {nearest: 0}")
    ran = tuner("start", flag, most, "-N", 8, "--json")
    assert "the rest is used for the final test" in ran.err
    assert ran.json["proof"]["cases"] == 20 and billed(endpoint)[flag] <= most
    assert ran.json["usage"]["cost"] == pytest.approx(billed(endpoint)["--max-cost"])
    steps = tuner("spend", "--by", "step", "--json").json["lines"]
    assert (steps[0]["step"], steps[-1]["step"]) == ("run 1, step 1", "run 1, proof")
    assert sum(line["spent"]["calls"] for line in steps) == endpoint.calls


def test_a_limit_too_small_for_the_proof_is_said_before_spending(tuner, endpoint):
    make_project(tuner, endpoint)
    assert "The proof alone takes about 40 calls" in tuner("start", "--max-calls", 0, code=1).err
    assert "has no price" in tuner("start", "--max-cost", "$5", code=2).err
    assert "a time such as" in tuner("start", "--max-time", "soon", code=2).err
    assert endpoint.calls == 0


def test_a_limit_that_the_reserve_would_swallow_is_used_for_tuning(tuner, endpoint):
    make_project(tuner, endpoint)
    ran = tuner("start", "--max-calls", 41, "--json", code=1)
    assert "The proof alone takes about 42 calls" in ran.err and "Reserving" not in ran.err
    assert (ran.json["ending"], endpoint.calls) == ("unfinished", 41)


def test_a_candidate_too_dear_for_the_limit_leaves_room_for_a_cheaper_one(tuner, endpoint):
    make_project(tuner, endpoint, settings="levers: [examples]\nexamples: {fixed: 60, nearest: 2, steps: 1}")
    ran = tuner("start", "--max-tokens", 6000, "--json").json
    assert [candidate["state"] for candidate in ran["candidates"]] == ["dropped", "kept"]
    assert "would not fit" in ran["candidates"][0]["why"] and ran["proof"]["verdict"] == "better"
    assert billed(endpoint)["--max-tokens"] <= 6000


def test_a_dry_run_spends_and_records_nothing_and_is_near_the_real_run(tuner, endpoint):
    make_project(tuner, endpoint, settings=PRICED)
    Path("agents/main.md").write_text("Route it.")
    guess = tuner("start", "--dry-run", "--lever", "examples", "--json").json
    assert (endpoint.calls, len(tuner("log", "--json").json), tuner("status", "--json").json["unfinished"]) == (
        0,
        1,
        False,
    )
    assert "Best case" in tuner("start", "--dry-run").out
    real = tuner("start", "--lever", "examples", "--json").json["usage"]
    assert guess["least"]["calls"] <= real["calls"] and real["calls"] / 2 < guess["calls"] < real["calls"] * 2
    assert guess["cost"] > guess["least"]["cost"] > 0


def test_a_projects_budget_covers_every_command(tuner, endpoint):
    make_project(tuner, endpoint, FEW, "budget: {max_calls: 6}")
    tuner("eval")
    tuner("run", "one")
    tuner("doctor")
    for command in (["run", "two"], ["eval", "--fresh"], ["start", "--max-calls", 99], ["doctor"]):
        ran = tuner(*command, code=1)
        assert "project's budget of 6 calls" in ran.err + ran.out
    assert endpoint.calls == 6
    (line,) = tuner("spend", "--case", "billing-00", "--json").json["lines"]
    assert (line["stage"], line["model"], line["spent"]["calls"]) == ("eval", "scripted", 1)
    assert "6 calls" in tuner("spend", "--by", "case").out


def test_a_model_swapped_mid_run_is_not_credited_to_a_candidate(tuner, endpoint):
    rows = cases()
    make_project(tuner, endpoint, rows)
    answers = {row["input"]: row["expected"] for row in rows}

    def script(body):
        if len(body["messages"]) > 2:  # The first candidate's examples have arrived.
            endpoint.model = "stronger"
        return answers[body["messages"][-1]["content"]] if endpoint.model == "stronger" else "unknown"

    endpoint.script = script
    ran = tuner("start", "--lever", "examples", "--json")
    assert "now served by stronger" in ran.err
    assert (ran.json["version"], ran.json["proof"]["verdict"], ran.json["proof"]["before"]) == ("v01", "unproven", 1)


def test_a_cut_off_reply_is_named_in_the_feedback(tuner, endpoint):
    make_project(tuner, endpoint, FEW)
    endpoint.script = lambda body: completion("bil", "length")
    assert tuner("eval", "--json").json["faults"][0]["feedback"].startswith("The reply was cut off")


def test_variables_are_expanded_only_for_a_call(tuner, endpoint, monkeypatch):
    monkeypatch.setenv("TUNER_TEST_URL", "")
    monkeypatch.delenv("TUNER_TEST_URL")
    tuner("init", "--model", "${TUNER_TEST_MODEL:-small}", "--base-url", "${TUNER_TEST_URL}")
    for command in ("log", "status", "diff", "spend"):
        tuner(command)
    assert "TUNER_TEST_URL is not set" in tuner("run", "hi", code=2).err
    Path(".env").write_text(f"TUNER_TEST_URL={endpoint.url}\n")
    assert (tuner("run", "hi").out, endpoint.requests[0]["model"]) == ("ok\n", "small")
    assert not any(endpoint.url in file.read_text() for file in Path("systems").rglob("*") if file.is_file())


def test_run_asks_any_version(tuner, endpoint):
    make_project(tuner, endpoint, FEW)
    Path("agents/main.md").write_text("parcel={{queue}}")
    assert tuner("run", "parcel lost", "--var", "queue=shipping").out == "shipping\n"
    assert tuner("run", "parcel lost", "--version", "v1", "--json").json["text"] == "unknown"
    assert "no question" in tuner("run", " ", code=2).err


def test_doctor_tries_every_model_and_only_then_is_a_command_started(tuner, endpoint, tmp_path):
    Path("cli.py").write_text(f"open({str(tmp_path / 'started')!r}, 'w'); print('{{\"answer\": 5}}')")
    providers = {"cli": {"type": "command", "command": [sys.executable, "-S", "cli.py"], "io": "text"}}
    roles = {"analyst": {"provider": "cli", "name": "coder"}, "judge": {"provider": "default", "name": "gone"}}
    make_project(tuner, endpoint, FEW, json.dumps({"providers": providers, **roles}))
    endpoint.script = lambda body: refusal(404, "no such model") if body["model"] == "gone" else learner(body)
    for command in (["status"], ["log"], ["diff"], ["verify"], ["start", "--dry-run"]):
        tuner(*command)
    assert not Path("started").exists()
    found = {model["role"]: model for model in tuner("doctor", "--json", code=1).json["models"]}
    assert (found["models.main"]["problem"], found["analyst"]["problem"], Path("started").exists()) == ("", "", True)
    assert "Check the model's name (gone)" in found["judge"]["problem"]
    endpoint.script = lambda body: Raw(200, "<html>")
    assert "something other than a reply" in tuner("doctor", code=1).out


@pytest.mark.parametrize(
    ("options", "lines"),
    [
        ({"model": "gpt-5-mini"}, "type: openai\n    api_key_env: OPENAI_API_KEY"),
        ({"model": "a/b", "provider": "openrouter"}, "type: openrouter\n    api_key_env: OPENROUTER_API_KEY"),
        ({"model": "q", "base_url": "http://box.example:11434/v1"}, "type: ollama\n"),
        ({"model": "gpt-5", "base_url": "https://box.example/v1"}, "# api_key_env: MY_API_KEY"),
        ({"model": "gpt2"}, "type: local"),
    ],
)
def test_init_chooses_the_provider(tmp_path, options, lines):
    Project.init(tmp_path, **options).close()
    assert lines in (tmp_path / "agents.yaml").read_text()


def test_flags_replace_single_settings():
    given = {"apply_at": 2, "tries": 7, "recheck": 0, "mem_tries": 5, "merge_every": None}
    settings = overridden(Settings(memory={"merge_every": 9}, gate="strict"), given)
    assert (settings.prose.apply_at, settings.tries, settings.prose.recheck, settings.memory.tries) == (2, 7, 0, 5)
    assert (settings.memory.merge_every, settings.gate.rule) == (9, "strict")
    with pytest.raises(InputError, match="apply_at"):
        overridden(settings, {"apply_at": 0})
