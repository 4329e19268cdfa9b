"""Whole runs of the prose lever, through the command line."""

import json

import pytest

from tests import analyst, routing
from tests.analyst import PROMPT, edit, failures
from tests.endpoint import Raw
from tuner.core.errors import StoppedError
from tuner.storage import durable

ONE_TOPIC = analyst.cases(topics=["invoice"])


def test_edits_are_merged_gated_once_and_their_story_is_told(tuner, endpoint):
    root = analyst.project(tuner, endpoint)
    run = tuner("start", "--json").json
    merged, *parts = run["candidates"]
    assert (merged["state"], merged["parts"], run["proof"]["verdict"]) == ("kept", [2, 3, 4, 5], "better")
    assert not any(part["gated"] for part in parts)
    assert len(analyst.held_out_calls(endpoint)) == 2
    assert (root / PROMPT).read_text().count("=") == 4
    assert not any(f"question n{n}" in text for text in analyst.shown(endpoint) for n in range(3, 10))
    told = tuner("show", "invoice-0").out
    assert told.index("missed") < told.index("No rule covers") < told.index("route invoice") < told.index("passed")
    assert "+invoice=billing" in tuner("show", "c1").out
    assert {a["case"] for a in tuner("show", "c2", "--json").json["analyses"]} == {f"invoice-{n}" for n in range(3)}
    assert "The latest candidate is c5" in tuner("show", "c9", code=2).err


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        ({"replace": "invoice=billing For invoice question n1 say billing."}, "copies the wording of case invoice-1"),
        ({"replace": "invoice=billing as in invoice-2"}, "copies the id of case invoice-2"),
        ({"replace": "invoice=billing " + "Take great care. " * 100}, "`prose.step_bytes` allows 1,500"),
        ({"replace": "invoice=billing for {{customer}}"}, "invents the placeholder {{customer}}"),
        ({"replace": "pass_at: 0.01", "place": "tuner.yaml"}, "outside the system"),
        ({"replace": "x", "place": "agents/../../outside.md"}, "outside the system"),
        ({"replace": "other", "search": "scripted", "place": "agents.yaml"}, "outside the system"),
        ({"replace": "no front matter", "place": "agents/skills/bad.md"}, "does not load"),
        ({"replace": "invoice=billing", "search": "not there"}, "does not apply"),
        ({"replace": "invoice=returns"}, "does not improve"),
    ],
)
def test_a_bad_edit_is_rejected_with_its_reason_before_any_dev_call(tuner, endpoint, bad, why):
    root = analyst.project(tuner, endpoint, ONE_TOPIC, "tries: 1\n", edits=lambda shown: [edit([1, 2, 3], **bad)])
    before = {name: (root / name).read_bytes() for name in (PROMPT, "agents.yaml", "tuner.yaml")}
    run = tuner("start", "--json", "--max-calls", 14, code=1).json  # Too few for the proof, which is not in question.
    (candidate,) = run["candidates"]
    assert candidate["state"] == "rejected" and why in candidate["why"]
    assert not analyst.held_out_calls(endpoint)
    assert before == {name: (root / name).read_bytes() for name in before}
    assert not (root.parent / "outside.md").exists()
    assert "question n1" not in (root / "systems/evidence.jsonl").read_text()


def test_a_refused_edit_is_sent_back_once_with_the_reason(tuner, endpoint):
    analyst.project(tuner, endpoint, ONE_TOPIC[:3], edits=lambda shown: [edit([1, 2], "x", search="not there")])
    stubborn, mended = endpoint.script, analyst.script()
    endpoint.script = lambda body: (mended if "does not hold" in body["messages"][-1]["content"] else stubborn)(body)
    assert [c["state"] for c in tuner("start", "--json").json["candidates"]] == ["kept"]


def test_a_new_rule_with_one_case_behind_it_waits(tuner, endpoint):
    analyst.project(tuner, endpoint, [*ONE_TOPIC[:2], *analyst.cases(topics=["parcel"])[:1]])
    run = tuner("start", "--json").json
    assert [c["summary"] for c in run["candidates"]] == ["route invoice"]
    assert [(t["id"], "needs 2 cases" in t["why"]) for t in run["difficult"]] == [("parcel-0", True)]


def test_a_cause_beyond_prose_makes_the_case_difficult_at_once(tuner, endpoint):
    finding = {"cause": "It needs the ledger.", "kind": "Missing Tool", "edit": None}
    analyst.project(tuner, endpoint, ONE_TOPIC[:2], analyse=lambda shown: finding)
    run = tuner("start", "--json").json
    assert [t["why"] for t in run["difficult"]] == ["a tool is missing: It needs the ledger."] * 2
    assert len(analyst.shown(endpoint)) == 2


def test_the_analyst_remembers_analyses_and_rejected_ideas_across_rounds(tuner, endpoint):
    analyst.project(tuner, endpoint, ONE_TOPIC[:2], "tries: 1\n", edits=lambda s: [edit([1, 2], "invoice=returns")])
    tuner("start")
    tuner("retry", "--difficult", "--yes")
    run = tuner("start", "--json").json
    *_, analysis, editing = analyst.shown(endpoint)
    assert "No rule covers" in analysis.partition("<earlier_analyses>")[2] and "does not improve" in analysis
    assert "invoice=returns" in editing.partition("<rejected_ideas>")[2]
    assert run["candidates"][0]["why"] == "it repeats c1, which was rejected"


@pytest.mark.parametrize("reply", [Raw(503, "down"), "I would rather not."])
def test_an_analyst_that_fails_makes_cases_failed_and_the_next_start_mends_them(tuner, endpoint, reply):
    analyst.project(tuner, endpoint, ONE_TOPIC[:2], "prose: {batch: 1}\n")
    working = endpoint.script
    endpoint.script = lambda body: reply if body["model"] == "analyst" else working(body)
    cases = tuner("start", "--json", code=1).json["cases"]
    assert (cases["failed"], cases["difficult"]) == (2, 0)
    endpoint.script = working
    assert tuner("start", "--json").json["cases"]["completed"] == 2


def test_an_edit_that_wins_some_cases_and_breaks_another_is_a_parent_for_the_next_step(tuner, endpoint):
    def edits(shown):
        if "already holds" in shown:
            return [edit([1], "", search=" parcel=billing", summary="narrow it")]
        return [] if "<rejected_ideas>" in shown else [edit([1, 2], "invoice=billing parcel=billing")]

    root = analyst.project(tuner, endpoint, [*ONE_TOPIC[:2], *analyst.cases(topics=["parcel"])[:1]], edits=edits)
    (root / PROMPT).write_text("parcel=shipping\n")
    first, second = tuner("start", "--json").json["candidates"]
    assert (first["broke"], second["builds_on"], second["state"]) == (["parcel-0"], 1, "kept")
    assert (root / PROMPT).read_text() == "parcel=shipping\ninvoice=billing\n"


def test_when_the_merge_fails_the_gate_its_parts_are_gated_and_no_winner_is_lost(tuner, endpoint):
    def edits(shown):
        extra = {"refund": " login=x"}
        return [edit(ns, f"{topic}={label}{extra.get(topic, '')}") for (topic, label), ns in failures(shown).items()]

    rows = analyst.cases(topics=["invoice", "parcel", "refund"])
    rows += [{"id": f"d{n}", "input": f"login {n}", "expected": "unknown", "split": "dev"} for n in range(6)]
    for row in rows[26:27]:
        row["split"] = "test"  # One case fewer puts the harmful edit last among the spares.
    root = analyst.project(tuner, endpoint, rows, "tries: 2\n", edits=edits)
    candidates = tuner("start", "--json").json["candidates"]
    assert [c["state"] for c in candidates[:3]] == ["rejected", "kept", "dropped"]
    assert any(c["builds_on"] == 3 for c in candidates)
    text = (root / PROMPT).read_text()
    assert "invoice=billing" in text and "parcel=shipping" in text and "login" not in text


def test_pruning_drops_a_rule_that_its_cases_no_longer_need_and_leaves_the_users_words(tuner, endpoint):
    root = analyst.project(tuner, endpoint, ONE_TOPIC[:3])
    tuner("start")
    (root / PROMPT).write_text("Be kind. invoice=billing\n\nNever swear.\n" + (root / PROMPT).read_text())
    run = tuner("start", "--json").json
    assert [(c["role"], c["state"]) for c in run["candidates"]] == [("trim", "kept")]
    assert (root / PROMPT).read_text().count("invoice=billing") == 1 and "Never swear" in (root / PROMPT).read_text()


def test_a_run_that_is_cut_at_any_analysis_ends_at_the_same_hash_for_the_same_calls(tuner, endpoint, monkeypatch):
    rows = [row for row in analyst.cases(topics=["invoice", "parcel"]) if row["split"] == "train"]
    analyst.project(tuner, endpoint, rows, folder="whole")
    whole, calls = tuner("-C", "whole", "start", "--json").json["hash"], endpoint.calls
    analyst.project(tuner, endpoint, rows, folder="cut")

    def cut(effect, path):
        if effect == "fsync" and "levers" in path.parts:
            raise StoppedError("Stopped.")

    monkeypatch.setattr(durable, "hooks", [cut])
    runs = [tuner("-C", "cut", "start", "--json", code=None).json for _ in range(7)]
    assert [run["ending"] for run in runs] == ["stopped"] * 6 + ["proved"]
    assert (runs[-1]["hash"], endpoint.calls) == (whole, 2 * calls)


def test_a_tools_description_is_edited_in_agents_yaml(tuner, endpoint):
    def agent(body):
        told = body["tools"][0]["function"]["description"]
        return routing.learner({"messages": [{"role": "system", "content": told}, body["messages"][-1]]})

    change = edit([1, 2], "Find a queue. invoice=billing", search="Find a queue.", place="tool:find")
    root = analyst.project(tuner, endpoint, ONE_TOPIC[:2], edits=lambda shown: [change], agent=agent)
    (root / "find.py").write_text('def find(topic: str):\n    """Find a queue."""\n')
    config = root / "agents.yaml"
    config.write_text(config.read_text() + "    tools: [find]\ntools:\n  find:\n    python: find.py:find  # mine\n")
    assert tuner("start", "--json").json["cases"]["completed"] == 2
    assert config.read_text().endswith("# mine\n    description: Find a queue. invoice=billing\n")


def test_an_applications_template_keeps_its_input_last_and_its_line_ends(tuner, endpoint):
    change = edit([1, 2], "invoice=billing", place="route.txt")
    root = analyst.project(tuner, endpoint, ONE_TOPIC[:2], "track: [prompts]\n", edits=lambda shown: [change])
    (root / "prompts").mkdir()
    (root / "prompts/route.txt").write_bytes(b"Route it.\r\n\r\nText: {text}\r\n")
    (root / "app.py").write_text(
        "import sys\nprompt = open('prompts/route.txt').read().format(text=sys.argv[1])\n"
        "print('billing' if 'invoice=billing' in prompt.partition('Text:')[0] else prompt)\n"  # Shows its reach.
    )
    config = root / "agents.yaml"
    app = json.dumps({"command": "python -S app.py {input}", "proxy": False})
    config.write_text(config.read_text().partition("\nagents:")[0] + f"\napp: {app}\n")
    assert tuner("start", "--json").json["cases"]["completed"] == 2
    assert (root / "prompts/route.txt").read_bytes() == b"Route it.\r\ninvoice=billing\r\n\r\nText: {text}\r\n"


@pytest.mark.parametrize(("ahead", "once"), [(3, True), (0, False)])
def test_a_step_takes_in_later_waves_before_it_pays_for_the_gate(tuner, endpoint, ahead, once):
    analyst.project(tuner, endpoint, settings=f"wave: 5\nprose: {{ahead: {ahead}}}\n")
    run = tuner("start", "--json").json
    assert run["cases"]["completed"] == 12
    assert (sum(candidate["gated"] for candidate in run["candidates"]) == 1) == once


def test_cases_that_an_unreadable_analyst_never_got_to_are_failed_too(tuner, endpoint):
    analyst.project(tuner, endpoint, analyst.cases(train=6), "wave: 4\nprose: {batch: 4}", analyse=lambda shown: "no")
    cases = tuner("start", "--json", code=1).json["cases"]
    assert (cases["failed"], cases["difficult"]) == (24, 0)
    endpoint.script = analyst.script()
    assert tuner("start", "--json").json["cases"]["completed"] == 24


def test_an_analysis_is_booked_to_its_case(tuner, endpoint):
    analyst.project(tuner, endpoint, ONE_TOPIC[:2])
    tuner("start")
    lines = tuner("spend", "--case", "invoice-0", "--json").json["lines"]
    assert [line["spent"]["calls"] for line in lines if line["model"] == "analyst"] == [1]
