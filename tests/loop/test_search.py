"""`start --goal`: the search for a cheaper or faster system, on scripted models."""

import shutil
from pathlib import Path

import pytest

from benchmarks.cost_simulation import Sizes, run, template
from tests.endpoint import Raw
from tests.routing import TOPICS, cases, learner, make_project, write_cases
from tuner import Project

LABELS = {word: label for label, words in TOPICS.items() for word in words}
PRICES = {"scripted": 100, "twin": 50, "small": 2, "dull": 1, "dearer": 200}
SETTINGS = "budget:\n  prices:\n" + "".join(f"    {n}: {{input: {p}, output: {p}}}\n" for n, p in PRICES.items())
SEARCH = ("start", "--goal", "cost", "--margin", "40%", "--json", "--models")


def models(body):
    """`small` learns from examples, `dull` from nothing, and the others know every answer."""
    if body["model"] == "small":
        return learner(body)
    return "billing" if body["model"] == "dull" else LABELS[body["messages"][-1]["content"].split()[0]]


def rows():
    return [row | {"split": ["train", "dev", "test"][n // 3 % 3]} for n, row in enumerate(cases(per_class=9))]


@pytest.fixture
def root(tuner, endpoint):
    root = make_project(tuner, endpoint, rows(), SETTINGS)
    endpoint.script = models
    return root


def working(root):
    return {path.name: path.read_bytes() for path in [root / "agents.yaml", *(root / "agents").iterdir()]}


def tried(summary):
    return [(" + ".join([point["model"], *point["levers"]]), point["holds"]) for point in summary["frontier"]["points"]]


def test_it_ends_on_the_cheapest_system_that_holds_and_proves_it_once(tuner, endpoint, root):
    before, seen = working(root), []
    endpoint.script = lambda body: seen.append((body["messages"][-1]["content"], working(root))) or models(body)
    summary = tuner(*SEARCH, "dearer,twin,small,dull").json

    assert tried(summary) == [
        ("scripted", True),
        ("dearer", True),
        ("twin", True),
        ("small", False),
        ("dull", False),
        ("small + examples", True),
    ]
    tests = {row["input"] for row in rows() if row["split"] == "test"}
    assert all((files == before) != (text in tests) for text, files in seen)  # Only the proof sees a change, or a test.
    assert [version["lever"] for version in tuner("log", "--json").json if version.get("lever")] == ["model"]
    proof, frontier = summary["proof"], summary["frontier"]
    assert (proof["within_margin"], proof["number"], proof["last"], frontier["version"]) == (True, 1, "v02", "v02")
    assert proof["effort"] == tuner("compare", "v01", "v02", "--split", "test", "--json").json["effort"]
    saving = proof["effort"]["before"]["cost"] - proof["effort"]["after"]["cost"]
    assert frontier["spent"]["cost"] == pytest.approx(summary["usage"]["cost"])
    assert (frontier["break_even"] - 1) * saving < summary["usage"]["cost"] <= frontier["break_even"] * saving

    calls = endpoint.calls
    again = tuner("start", "--goal", "cost", "--margin", "40%", "--models", "dearer,twin,small,dull").out
    assert "Nothing to do" in again and "times cheaper" in again and endpoint.calls == calls
    assert tuner("verify").code == 0
    shutil.rmtree(root / ".tuner")
    with Project(root) as project:
        assert project.overview()["sections"]["frontier"] == frontier
    tuner("restore", "v01")
    assert working(root) == before


def test_if_nothing_holds_the_system_stays_and_the_closest_is_named(tuner, root):
    before = working(root)
    said = tuner("start", "--goal", "cost", "--models", "dull,dearer").out
    assert working(root) == before
    assert "no cheaper system holds" in said and "Closest    c1 dull: scored -75.0 points" in said


def test_the_summary_answers_as_compare_does_and_leads_with_the_margin(tuner, root):
    summary = tuner(*SEARCH, "twin").json
    compared = tuner("compare", "v01", "v02", "--split", "test", "--margin", "40%", "--json").json
    assert (summary["within_margin"], summary["effort"], summary["restore_to"]) == (True, compared["effort"], None)
    said = tuner("start", "--goal", "cost", "--margin", "40%", "--models", "twin").out
    assert said.index("Margin     shown") < said.index("Score") and "unproven" not in said


def test_after_a_search_status_does_not_call_the_train_cases_pending(tuner, root):
    tuner(*SEARCH, "twin")
    assert "pending" not in tuner("status").out
    tuner("start")
    assert "12 of 12 train cases passed" in tuner("status").out


def test_a_model_that_fails_on_test_is_said_to_be_in_place_until_the_one_it_replaced_is_restored(tuner, endpoint, root):
    tuner(*SEARCH, "twin")
    before, dev = working(root), {row["input"] for row in rows() if row["split"] == "dev"}
    endpoint.script = lambda b: (
        models(b | {"model": "twin"}) if b["model"] != "dull" or b["messages"][-1]["content"] in dev else "no"
    )
    said = [tuner("start", "--goal", "cost", "--margin", "40%", "--models", "dull").out, tuner("status").out]
    shutil.rmtree(root / ".tuner")
    for text in [*said, tuner("status").out]:
        assert "v03 scores worse than v01" in text and "v03 is in place" in text and "`tuner restore v02`" in text
    tuner("restore", "v02")
    assert working(root) == before and tuner("status", "--json").json["restore_to"] is None


def test_a_new_model_whose_proof_was_cut_short_is_said_to_be_in_place(tuner, endpoint, root):
    tests = {row["input"] for row in rows() if row["split"] == "test"}
    endpoint.script = lambda body: Raw(500) if body["messages"][-1]["content"] in tests else models(body)
    for said in (tuner("start", "--goal", "cost", "--models", "twin", code=1).out, tuner("status").out):
        assert "v02 is in place" in said and "`tuner restore v01`" in said


@pytest.mark.parametrize(("known", "tuned"), [(["billing"], 2), (["billing", "shipping", "account"], 4)])
def test_a_model_that_is_far_behind_and_learns_nothing_gets_only_one_step(tuner, endpoint, root, known, tuned):
    def stuck(body):
        right = models(body | {"model": "twin"})
        return right if body["model"] != "dull" or right in known else "no"

    endpoint.script = stuck
    assert sum(each["lever"] == "examples" for each in tuner(*SEARCH, "dull").json["candidates"]) == tuned


def test_a_second_search_is_held_to_the_first_ones_baseline(tuner, root):
    tuner(*SEARCH, "twin")
    proof = tuner(*SEARCH, "small").json["proof"]
    assert (proof["first"], proof["last"], proof["number"]) == ("v01", "v03", 2)


def test_a_search_that_meets_limits_leaves_the_files_alone_and_ends_as_an_unbroken_one(tuner, endpoint, root, tmp_path):
    before, other = working(root), tmp_path.parent / f"{tmp_path.name}-copy"
    shutil.copytree(root, other)
    whole, calls = tuner("-C", other, *SEARCH, "small").json, endpoint.calls
    summary = tuner(*SEARCH, "small", "--max-calls", 30, code=1).json
    assert (summary["ending"], summary["frontier"]["complete"], working(root)) == ("unfinished", False, before)
    assert tuner("status", "--json").json["unfinished"]
    tuner("gc")
    for _ in range(6):
        if (summary := tuner("start", "--max-calls", 30, "--json", code=None).json)["ending"] == "proved":
            break
    assert (summary["hash"], tried(summary), endpoint.calls) == (whole["hash"], tried(whole), 2 * calls)


def test_a_limit_ends_the_search_with_the_best_so_far_and_its_proof(tuner, root):
    summary = tuner(*SEARCH, "twin,dull,small", "--max-calls", 90).json
    assert summary["proof"]["within_margin"] and not summary["frontier"]["complete"]
    assert "model: twin" in (root / "agents.yaml").read_text() and summary["usage"]["calls"] <= 90


def test_an_edit_during_the_search_is_in_the_system_that_it_ends_on(tuner, endpoint, root):
    def editing(body):
        if body["model"] == "small" and len(body["messages"]) > 2:
            (root / "agents/main.md").write_text("Be brief.\n")
        return models(body)

    endpoint.script = editing
    assert tuner(*SEARCH, "small").json["frontier"]["version"] == "v03"
    assert (root / "agents/main.md").read_text() == "Be brief.\n"


def test_a_change_of_model_waits_for_approval_and_a_refusal_brings_the_next_best(root):
    asked = []

    def decide(event):
        if event.kind == "approval":
            asked.append(event.data["summary"].split(";")[0])
            with Project(root) as other:
                name = f"c{event.data['number']}"
                other.approve(name) if asked[1:] else other.reject(name, reason="Not that one.")

    with Project(root, on_event=decide) as project:
        project.start(goal="cost", models=["small", "twin"], margin=0.4, approve=True)
    assert asked == ["switch to small", "switch to twin"]
    assert "model: twin" in (root / "agents.yaml").read_text()


def test_a_model_that_loses_a_pinned_case_does_not_hold(tuner, endpoint):
    pinned, *rest = rows()
    make_project(tuner, endpoint, [pinned | {"tags": ["pinned"]}, *rest], SETTINGS)
    endpoint.script = lambda b: (
        "no" if (b["model"], b["messages"][-1]["content"]) == ("twin", pinned["input"]) else models(b)
    )
    frontier = tuner(*SEARCH, "twin").json["frontier"]
    assert frontier["chosen"] is None and frontier["points"][1]["why"].startswith("vetoed")


def test_the_first_version_teaches_where_cases_have_no_answer(tuner, endpoint):
    checked = [{**row, "expected": None, "checks": [{"type": "contains", "value": row["expected"]}]} for row in rows()]
    make_project(tuner, endpoint, checked, SETTINGS)
    endpoint.script = models
    assert tried(tuner(*SEARCH, "small").json)[-1] == ("small + examples", True)


def test_a_model_that_knows_when_it_is_right_ends_in_a_cascade(tuner, endpoint, root):
    def sure_of_billing(body):
        if not body.get("logprobs"):
            return models(body)
        sure = body["messages"][-1]["content"].split()[0] in TOPICS["billing"]
        token = {"token": "billing", "logprob": -0.01 if sure else -2}
        choice = {"message": {"content": "billing"}, "finish_reason": "stop", "logprobs": {"content": [token]}}
        return Raw(200, {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 1}})

    endpoint.script = sure_of_billing
    summary = tuner(*SEARCH, "dull", "--lever", "cascade").json
    assert tried(summary)[1:] == [("dull", False), ("dull + cascade", True)]
    effort = summary["proof"]["effort"]
    assert effort["after"]["handed_on"] == 0.75 and summary["proof"]["within_margin"]
    assert effort["after"]["cost"] == pytest.approx(0.76 * effort["before"]["cost"])


APP = """\
import json, os, urllib.request
def answer(text):
    asked = json.dumps({"model": "scripted", "messages": [{"role": "user", "content": text}]}).encode()
    url, headers = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"Content-Type": "application/json"}
    reply = json.load(urllib.request.urlopen(urllib.request.Request(url, asked, headers)))
    return reply["choices"][0]["message"]["content"]
"""


def test_an_application_with_its_own_provider_gets_the_model_through_the_proxy(tuner, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    endpoint.script = models
    for name, text in {"app.py": APP, "agents.yaml": "app:\n  python: app.py:answer\n", "tuner.yaml": ""}.items():
        Path(name).write_text(text)
    tuner("dataset", "add", write_cases("cases.jsonl", rows()[::2]))
    Path("tuner.yaml").write_text(SETTINGS.replace("scripted", "unused"))
    assert "a price for scripted" in tuner(*SEARCH, "twin", code=2).err and endpoint.calls == 1
    Path("tuner.yaml").write_text(SETTINGS)
    effort = tuner(*SEARCH, "twin").json["proof"]["effort"]
    assert effort["before"]["cost"] == pytest.approx(2 * effort["after"]["cost"])
    assert "model: twin" in Path("agents.yaml").read_text() and endpoint.requests[-1]["model"] == "twin"


def test_in_a_simulation_models_past_the_margin_may_fool_dev_but_not_the_proof(tmp_path):
    cases = template(tmp_path / "cases", Sizes(dev=8, test=40))
    switched, claimed = zip(*(run(cases, 0.15, 5, 0.151, seed) for seed in range(3)), strict=True)
    assert any(switched) and not any(claimed)


def test_latency_goes_by_the_times_of_the_stored_replies(tuner):
    Path("timed.py").write_text(
        "from tuner.core.messages import Reply\n"
        "class Timed:\n"
        "    def __init__(self, route, secrets, root):\n"
        "        self.seconds = float(route.model.name)\n"
        "    def send(self, request, seconds, quirks):\n"
        f"        return Reply(text={LABELS}[request.messages[-1].text.split()[0]], seconds=self.seconds)\n"
    )
    Path("tuner.yaml").write_text("{}")
    Path("agents.yaml").write_text(
        "providers: {p: {type: 'timed.py:Timed'}}\nagents: {main: {model: slow}}\n"
        "models: {slow: {provider: p, name: '2'}, near: {provider: p, name: '1.9'}, fast: {provider: p, name: '0.5'}}\n"
    )
    tuner("dataset", "add", write_cases("cases.jsonl", rows()))
    assert tuner("start", "--goal", "latency", "--models", "near", "--json").json["frontier"]["chosen"] is None
    effort = tuner("start", "--goal", "latency", "--json").json["proof"]["effort"]
    assert (effort["before"]["median_seconds"], effort["after"]["median_seconds"]) == (2, 0.5)


def test_replies_from_before_a_price_was_stated_count_at_that_price(tuner, endpoint, root):
    (root / "tuner.yaml").write_text("")
    tuner("eval")
    calls = endpoint.calls
    refused = tuner(*SEARCH, "twin", code=2).err
    assert "scripted" in refused and "twin" in refused and "budget.prices" in refused and endpoint.calls == calls
    (root / "tuner.yaml").write_text(SETTINGS)
    first, twin = tuner(*SEARCH, "twin").json["frontier"]["points"]
    assert first["cost_per_1000"] == pytest.approx(2 * twin["cost_per_1000"]) and twin["cost_per_1000"] > 0


def test_a_dry_run_names_each_model_and_a_test_split_that_is_too_small(tuner, endpoint, root):
    estimate = tuner("start", "--goal", "cost", "--models", "small,twin", "--dry-run", "--json").json
    assert {stage["model"] for stage in estimate["stages"] if stage["stage"] == "race"} == {"scripted", "small", "twin"}
    assert estimate["least"]["calls"] == 3 * 12 + 2 * 12 < estimate["calls"]
    assert "need 183" in estimate["warnings"][0] and endpoint.calls == 0


def test_a_misspelt_model_can_be_taken_out_of_the_search(tuner, endpoint, root):
    endpoint.script = lambda body: (
        Raw(404, {"error": {"message": "no model"}}) if body["model"] == "dull" else models(body)
    )
    assert tuner(*SEARCH, "dull,twin", code=None).code in (1, 2)
    assert tuner("start", "--models", "twin", "--json").json["frontier"]["version"] == "v02"


def test_options_that_do_not_go_together_are_refused(tuner, root):
    assert "only with a goal" in tuner("start", "--models", "small", code=2).err
    assert "no other model" in tuner("start", "--goal", "cost", code=2).err
    assert "cannot be continuous" in tuner(*SEARCH, "small", "--continuous", code=2).err


def test_a_search_and_ordinary_tuning_each_begin_a_run_of_their_own(tuner, root):
    tuner(*SEARCH, "small", "--max-calls", 30, code=1)
    summary = tuner("start", "--goal", "score", "--json").json
    assert (summary["frontier"], summary["proof"]["margin"], summary["cases"]["completed"]) == (None, None, 12)
