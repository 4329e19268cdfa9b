"""Whole runs of the prose lever, through the command line."""

import json

import pytest

from tests import analyst, routing
from tests.analyst import PROMPT, cause, draft, edit, failures, whole
from tests.endpoint import Raw

ONE_TOPIC = analyst.cases(topics=["invoice"])
RULES = "invoice=billing\nparcel=shipping\npassword=account\nrefund=returns"


def classes(number, each, splits):
    return [
        {"id": f"t{topic}-{n}", "input": f"topic{topic} n{n}", "expected": f"label{topic}", "split": splits[n]}
        for topic in range(number)
        for n in range(each)
    ]


def test_one_call_writes_the_policy_and_its_story_is_told(tuner, endpoint):
    root = analyst.project(tuner, endpoint)
    run = tuner("start", "--json").json
    assert ([c["state"] for c in run["candidates"]], run["proof"]["verdict"]) == (["kept"], "better")
    (shown,) = analyst.shown(endpoint)
    assert len(failures(shown)) == 4 and "billing (3, 3)" in shown
    assert not any(f"question n{n}" in shown for n in range(3, 10))
    told = tuner("show", "invoice-0").out
    assert told.index("missed") < told.index("No rule covers") < told.index("route by topic") < told.index("passed")
    assert "+invoice=billing" in tuner("show", "c1").out
    assert len(tuner("show", "c1", "--json").json["analyses"]) == 12
    assert [row["bytes"] for row in tuner("log", "--json").json] == [40, len((root / PROMPT).read_bytes())]


def test_with_given_answers_it_drafts_before_the_train_split_has_run(tuner, endpoint):
    def write(shown):
        return draft(whole("\n".join(f"{t}={label}" for _, t, label in analyst.cases_in(shown, "miss|case"))))

    analyst.project(tuner, endpoint, classes(40, 5, ["train"] * 3 + ["dev", "test"]), write=write)
    run = tuner("start", "--json").json
    assert (run["proof"]["after"], run["version"]) == (1, "v02")
    assert [body["model"] for body in endpoint.requests].index("analyst") == 32


def test_every_miss_gets_its_turn_behind_cases_that_nothing_can_mend(tuner, endpoint):
    def write(shown):
        return draft(
            edit("\n".join(f"{topic}={'billing' if topic == 'invoice' else 'x'}" for topic, _ in failures(shown)))
        )

    rows = [
        {"id": f"h{n}", "input": f"riddle{n}", "expected": f"a{n}", "class": f"c{n}", "split": "train"}
        for n in range(30)
    ]
    analyst.project(
        tuner, endpoint, rows + [{**row, "class": "z"} for row in ONE_TOPIC], "prose: {batch: 3}", write=write
    )
    run = tuner("start", "--json").json
    assert (run["cases"]["completed"], run["cases"]["difficult"]) == (3, 30)
    assert len({topic for shown in analyst.shown(endpoint) for topic, _ in failures(shown)}) == 31
    assert len(analyst.shown(endpoint)) <= 11 + 4


def test_the_race_drops_a_loser_early_and_of_equal_drafts_the_shorter_is_gated(tuner, endpoint):
    reply = draft(whole(RULES + "\nBe careful." * 9), kind="rewrite") + draft(whole(RULES), kind="condensed")
    reply += draft(edit("invoice=billing"))
    root = analyst.project(tuner, endpoint, analyst.cases(train=7), write=lambda shown: reply)
    (root / PROMPT).write_text("Route it. " * 100)
    short, long, loser = tuner("start", "--json").json["candidates"]
    assert (short["state"], long["role"], long["gated"]) == ("kept", "spare", False)
    assert loser["why"] == "another draft was clearly better after 8 train cases"
    assert (root / PROMPT).read_text().strip() == RULES and len(analyst.held_out_calls(endpoint, 7)) == 2


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        (edit("invoice=billing For invoice question n1 say billing."), "copies the wording of case invoice-1"),
        (edit("invoice=billing as in invoice-2"), "copies the id of case invoice-2"),
        (edit("invoice=billing for {{customer}}"), "invents the placeholder {{customer}}"),
        (edit("pass_at: 0.01", place="tuner.yaml"), "outside the system"),
        (whole("x", place="agents/../../outside.md"), "outside the system"),
        (edit("other", search="scripted", place="agents.yaml"), "outside the system"),
        (whole("no front matter", place="agents/skills/bad.md"), "does not load"),
        (edit("invoice=billing", search="not there"), "does not apply"),
        (edit("invoice=returns"), "does not improve"),
    ],
)
def test_a_bad_draft_is_rejected_with_its_reason_before_any_dev_call(tuner, endpoint, bad, why):
    root = analyst.project(
        tuner, endpoint, [*ONE_TOPIC[:8], ONE_TOPIC[-1]], "tries: 1\n", write=lambda shown: draft(bad)
    )
    before = {name: (root / name).read_bytes() for name in (PROMPT, "agents.yaml", "tuner.yaml")}
    (candidate,) = tuner("start", "--json").json["candidates"]
    assert candidate["state"] == "rejected" and why in candidate["why"] and not candidate["gated"]
    assert before == {name: (root / name).read_bytes() for name in before}
    assert not (root.parent / "outside.md").exists()
    assert "question n1" not in (root / "systems/evidence.jsonl").read_text()


def test_a_refused_draft_is_sent_back_once_with_the_reason_and_without_the_cases(tuner, endpoint):
    def write(shown):
        if "<refused" in shown:
            return draft(edit("", search="Such as invoice question n1."))
        return draft(edit("invoice=billing\nSuch as invoice question n1."))

    root = analyst.project(tuner, endpoint, ONE_TOPIC[:3], write=write)
    assert [c["state"] for c in tuner("start", "--json").json["candidates"]] == ["kept"]
    assert "'invoice question n1'" in analyst.shown(endpoint)[1] and "n2" not in analyst.shown(endpoint)[1]
    assert (root / PROMPT).read_text().endswith("else.\ninvoice=billing\n")


@pytest.mark.parametrize(
    ("splits", "settings", "tags", "state"),
    [
        (["train"] * 3, "", [], "kept"),
        (["train"] * 6 + ["dev"] * 2 + ["test"] * 2, "", [], "kept"),
        (["train"] * 3, "gate: strict", [], "rejected"),
        (["train"] * 3, "", ["pinned"], "rejected"),
        (["train"] * 3, "", ["retain"], "rejected"),
    ],
)
def test_net_gain_decides_and_only_a_pin_or_the_retention_suite_vetoes(tuner, endpoint, splits, settings, tags, state):
    rows = classes(4, len(splits), splits)
    rows.append({"id": "lone", "input": "parcel", "expected": "shipping", "split": "train", "tags": tags})
    text = " ".join(f"topic{n}=label{n}" for n in range(4))
    root = analyst.project(tuner, endpoint, rows, f"tries: 1\n{settings}", write=lambda shown: draft(whole(text)))
    (root / PROMPT).write_text("parcel=shipping")
    first = tuner("start", "--json").json["candidates"][0]
    assert (first["state"], first["broke"]) == (state, ["lone"])


@pytest.mark.parametrize(("rules", "ran", "state"), [(4, 16, "kept"), (1, 48, "kept"), (0, 48, "rejected")])
def test_only_a_gain_beyond_doubt_is_kept_before_all_dev_cases_have_run(tuner, endpoint, rules, ran, state):
    rows = [*classes(8, 8, ["train"] + ["dev"] * 6 + ["test"]), ONE_TOPIC[0]]
    text = " ".join(["invoice=billing", *(f"topic{n}=label{n}" for n in range(rules))])
    analyst.project(
        tuner,
        endpoint,
        [row | {"class": row["expected"]} for row in rows],
        "tries: 1",
        write=lambda shown: draft(whole(text)),
    )
    first = tuner("start", "--json").json["candidates"][0]
    asked = [
        body["messages"] for body in endpoint.requests if "Reply with the answer" in body["messages"][0]["content"]
    ]
    assert len({m[-1]["content"] for m in asked if m[-1]["content"][-2:] not in ("n0", "n7")}) == ran
    assert first["state"] == state


@pytest.mark.parametrize(
    ("train", "settings", "state"), [(8, "", "kept"), (2, "", "rejected"), (8, "gate: {threshold: 0.35}", "rejected")]
)
def test_a_draw_on_dev_is_enough_after_a_clear_gain_on_train(tuner, endpoint, train, settings, state):
    rows = classes(1, train + 1, ["train"] * train + ["dev"])
    rows += [{"id": topic, "input": topic, "expected": "x", "split": "dev"} for topic in ("lost", "b", "c", "d")]
    root = analyst.project(
        tuner, endpoint, rows, f"tries: 1\n{settings}", write=lambda s: draft(whole("topic0=label0"))
    )
    (root / PROMPT).write_text("lost=x")
    assert tuner("start", "--json").json["candidates"][0]["state"] == state


def test_a_pinned_dev_case_vetoes_at_the_audit(tuner, endpoint):
    rows = [
        *analyst.cases(),
        {"id": "vip", "input": "login", "expected": "account", "split": "dev", "tags": ["pinned"]},
    ]
    root = analyst.project(tuner, endpoint, rows, "tries: 2", write=lambda shown: draft(whole(RULES)))
    (root / PROMPT).write_text("login=account")
    first = tuner("start", "--json").json["candidates"][0]
    assert (first["state"], first["why"]) == ("rejected", "vetoed: it loses the pinned vip")
    assert "vip" not in analyst.shown(endpoint)[1] and "login=account" in analyst.shown(endpoint)[1]


def test_a_gain_that_the_gate_cannot_see_is_built_on_until_it_can(tuner, endpoint):
    def write(shown):
        (topic, label), *_ = failures(shown)
        return draft(edit(f"{topic}={label}"))

    rows = [{"id": f"a{n}", "input": f"charge {n}", "expected": "billing", "split": "train"} for n in range(2)]
    root = analyst.project(tuner, endpoint, rows + analyst.cases(topics=["parcel", "refund", "login"]), write=write)
    first, second, *_ = tuner("start", "--json").json["candidates"]
    assert (first["state"], first["gated"], second["builds_on"], second["state"]) == ("rejected", True, 1, "kept")
    assert "it won 2" in analyst.shown(endpoint)[1] and "charge=billing" in (root / PROMPT).read_text()


def test_a_cause_beyond_prose_makes_the_case_difficult_at_once(tuner, endpoint):
    analyst.project(
        tuner, endpoint, ONE_TOPIC[:2], write=lambda s: cause([1, 2], "It needs the ledger.", "Missing Tool")
    )
    run = tuner("start", "--json").json
    assert [t["why"] for t in run["difficult"]] == ["a tool is missing: It needs the ledger."] * 2
    assert len(analyst.shown(endpoint)) == 1


def test_it_stops_when_gains_dry_up_and_remembers_earlier_drafts_in_the_next_round(tuner, endpoint):
    analyst.project(
        tuner, endpoint, ONE_TOPIC[:2], "prose: {patience: 2}", write=lambda s: draft(edit("invoice=returns"))
    )
    tuner("start")
    assert len(analyst.shown(endpoint)) == 2
    tuner("retry", "--difficult", "--yes")
    tuner("start")
    earlier = analyst.shown(endpoint)[2].partition("<earlier_drafts>")[2]
    assert "+invoice=returns" in earlier and "does not improve" in earlier


@pytest.mark.parametrize("reply", [Raw(503, "down"), "I would rather not."])
def test_an_analyst_that_fails_makes_cases_failed_and_the_next_start_mends_them(tuner, endpoint, reply):
    analyst.project(tuner, endpoint, analyst.cases(train=6), "wave: 4\nprose: {batch: 4}")
    working = endpoint.script
    endpoint.script = lambda body: reply if body["model"] == "analyst" else working(body)
    cases = tuner("start", "--json", code=1).json["cases"]
    assert (cases["failed"], cases["difficult"]) == (24, 0)
    endpoint.script = working
    assert tuner("start", "--json").json["cases"]["completed"] == 24


@pytest.mark.parametrize(("shorter", "kept"), [(RULES, True), ("invoice=billing", False)])
def test_the_last_pass_condenses_the_prose_if_the_score_holds(tuner, endpoint, shorter, kept):
    long = RULES + "\nThink it over well." * 40
    root = analyst.project(tuner, endpoint, write=lambda shown: draft(whole(long if "<misses>" in shown else shorter)))
    _, last = tuner("start", "--json").json["candidates"]
    assert (last["role"], last["state"] == "kept") == ("trim", kept)
    assert (root / PROMPT).read_text().strip() == (shorter if kept else long)


def test_a_step_that_a_limit_cuts_short_gates_the_draft_that_leads(tuner, endpoint):
    reply = draft(whole(RULES)) + draft(whole(f"{RULES}\nOr else."), kind="rewrite")
    analyst.project(tuner, endpoint, analyst.cases(train=7), write=lambda shown: reply)
    run = tuner("start", "--json", "--max-calls", 100).json
    assert (run["candidates"][0]["state"], run["proof"]["after"]) == ("kept", 1)
    assert 0 < len(run["candidates"][0]["mended"]) < 28


def test_a_limit_that_leaves_room_for_the_gate_alone_is_not_spent_on_the_noise_probe(tuner, endpoint):
    analyst.project(tuner, endpoint)
    run = tuner("start", "--json", "--max-calls", 75).json
    assert (run["candidates"][0]["state"], run["proof"]["verdict"]) == ("kept", "better")


def test_long_inputs_are_shown_whole_and_only_a_very_long_try_is_read_alone(tuner, endpoint):
    def write(shown):
        return analyst.rules(shown) if "<misses>" in shown else "It lost its way."

    rows = [
        {**row, "input": f"{row['input']} {'so ' * 600}end"}
        for row in analyst.cases(train=7)
        if row["split"] == "train"
    ]
    rows[0]["input"] += " long" * 2000
    analyst.project(tuner, endpoint, rows, "prose: {max_chars: 20000}", write=write)
    tuner("start", "--id", "invoice-*", "--id", "parcel-[012]")
    alone, picture, *_ = analyst.shown(endpoint)
    assert rows[0]["input"] in alone and "<notes>It lost its way.</notes>" in picture and "left out" not in picture
    assert 6 <= picture.count("so end</miss>") < 9
    assert "analyst" in [line["model"] for line in tuner("spend", "--case", "invoice-0", "--json").json["lines"]]


def test_an_analyst_with_a_small_context_is_shown_fewer_cases(tuner, endpoint):
    def write(shown):
        return analyst.rules(shown) if len(shown) < 5000 else Raw(400, "This exceeds the maximum context length.")

    rows = [
        {**row, "input": f"{row['input']} {'so ' * 100}"} for row in analyst.cases(train=7) if row["split"] == "train"
    ]
    analyst.project(tuner, endpoint, rows, write=write)
    assert tuner("start", "--json").json["cases"]["completed"] == 28


def test_a_tools_description_and_the_prompt_change_in_one_step(tuner, endpoint):
    def agent(body):
        told = f"{body['tools'][0]['function']['description']} {body['messages'][0]['content']}"
        return routing.learner({"messages": [{"role": "system", "content": told}, body["messages"][-1]]})

    reply = draft(edit("Find a queue. invoice=billing", "Find a queue.", "tool:find"), edit("parcel=shipping"))
    rows = [*ONE_TOPIC[:2], *analyst.cases(topics=["parcel"])[:1]]
    root = analyst.project(tuner, endpoint, rows, write=lambda shown: reply, agent=agent)
    (root / "find.py").write_text('def find(topic: str):\n    """Find a queue."""\n')
    config = root / "agents.yaml"
    config.write_text(config.read_text() + "    tools: [find]\ntools:\n  find:\n    python: find.py:find  # mine\n")
    run = tuner("start", "--json").json
    assert (run["cases"]["completed"], run["version"]) == (3, "v03")
    assert config.read_text().endswith("# mine\n    description: Find a queue. invoice=billing\n")


def test_an_applications_template_keeps_its_input_last_and_the_analyst_sees_its_stderr(tuner, endpoint):
    reply = draft(edit("invoice=billing", place="route.txt"))
    root = analyst.project(tuner, endpoint, ONE_TOPIC[:2], "track: [prompts]\n", write=lambda shown: reply)
    (root / "prompts").mkdir()
    (root / "prompts/route.txt").write_bytes(b"Route it.\r\n\r\nText: {text}\r\n")
    (root / "app.py").write_text(
        "import sys\nprompt = open('prompts/route.txt').read().format(text=sys.argv[1])\n"
        "print('no rule found', file=sys.stderr)\n"
        "print('billing' if 'invoice=billing' in prompt.partition('Text:')[0] else prompt)\n"  # Shows its reach.
    )
    config = root / "agents.yaml"
    app = json.dumps({"command": "python -S app.py {input}", "proxy": False})
    config.write_text(config.read_text().partition("\nagents:")[0] + f"\napp: {app}\n")
    assert tuner("start", "--json").json["cases"]["completed"] == 2
    assert (root / "prompts/route.txt").read_bytes() == b"Route it.\r\ninvoice=billing\r\n\r\nText: {text}\r\n"
    assert "stderr: no rule found" in analyst.shown(endpoint)[0]


def test_examples_are_tried_on_the_same_parent_hide_no_miss_and_go_once_the_prose_does_without(tuner, endpoint):
    def write(shown):
        return analyst.rules(shown) if "<earlier" in shown else draft(edit("invoice=billing"))

    root = analyst.project(tuner, endpoint, write=write)
    (root / "tuner.yaml").write_text("analyst: {provider: default, name: analyst}\nexamples: {nearest: 0}\n")
    prose, examples, *_ = tuner("start", "--json").json["candidates"]
    assert (prose["lever"], examples["lever"], prose["parent"]) == ("prose", "examples", examples["parent"])
    assert (prose["state"], examples["state"]) == ("dropped", "kept")
    assert len(failures(analyst.shown(endpoint)[1])) == 3
    assert (root / PROMPT).read_text().endswith(RULES + "\n") and not list(root.glob("agents/*.jsonl"))


def test_the_run_ends_on_the_mix_where_each_lever_wins_what_the_other_cannot(tuner, endpoint):
    rows = analyst.cases() + [
        {"id": f"{s}{n}", "input": f"login {s}{n}", "expected": "account", "split": s}
        for s in ("dev", "test")
        for n in range(3)
    ]
    reply = draft(edit("login=account invoice=billing"))
    root = analyst.project(tuner, endpoint, rows, write=lambda shown: reply)
    (root / "tuner.yaml").write_text("analyst: {provider: default, name: analyst}\n")
    assert tuner("start", "--json").json["proof"]["after"] == 1
    assert [row["lever"] for row in tuner("log", "--json").json] == [None, "examples", "prose"]
