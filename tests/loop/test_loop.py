import json
import random
import shutil

from tests.endpoint import Raw
from tests.routing import cases, learner, make_project, write_cases


def asked(body):
    return body["messages"][-1]["content"]


def exported(tuner):
    return [json.loads(line) for line in tuner("dataset", "export").out.splitlines()]


def test_a_run_keeps_what_holds_proves_it_and_files_every_case(tuner, endpoint):
    make_project(tuner, endpoint, cases(hard=2))
    summary = tuner("start", "--json").json
    assert (summary["version"], summary["running"]) == ("v02", False)
    assert summary["cases"] == {"completed": 60, "difficult": 2, "failed": 0, "pending": 0}
    proof = summary["proof"]
    assert (proof["before"], proof["after"], proof["verdict"]) == (0, 1, "better")
    assert 0 < proof["low"] < proof["high"] == 1
    assert summary["usage"]["calls"] == endpoint.calls
    assert "behind an API" in summary["skipped"]["weights"]
    log = tuner("log", "--json").json
    assert [(row["from"], row["scores"]) for row in log] == [
        ("start", {"dev": 0, "test": 0}),
        ("apply", {"dev": 1, "test": 1}),
    ]
    assert set(proof["gained"]) < set(tuner("diff", "v01", "v02", "--json").json["gained"])
    assert [t["version"] for t in tuner("show", "hard-0", "--json").json["tries"]] == ["v01", "v02"]


def test_a_finished_project_says_so_and_costs_nothing(tuner, endpoint):
    make_project(tuner, endpoint, cases(hard=1))
    proof, calls = tuner("start", "--json").json["proof"], endpoint.calls
    assert "Nothing to do" in tuner("start").out
    assert tuner("start", "--json").json["proof"] == proof
    assert endpoint.calls == calls


def test_no_held_out_case_and_no_answer_to_the_case_itself_reaches_the_prompt(tuner, endpoint):
    rows = cases()
    rows += [{**row, "id": f"copy-{row['id']}", "input": row["input"].upper() + "!"} for row in rows[::5]]
    make_project(tuner, endpoint, rows)
    tuner("start")
    train = {row["input"] for row in exported(tuner) if row["split"] == "train"}
    shown = [({m["content"] for m in body["messages"][1:-1:2]}, asked(body)) for body in endpoint.requests]
    assert any(examples for examples, _ in shown)
    for examples, question in shown:
        assert examples <= train
        assert question.lower().rstrip("!") not in {example.lower().rstrip("!") for example in examples}


def test_the_number_of_workers_decides_nothing(tuner, endpoint):
    results = []
    for workers in (1, 16):
        make_project(tuner, endpoint, cases(hard=2), folder=f"with-{workers}")
        summary = tuner("-C", f"with-{workers}", "start", "-N", workers, "--json").json
        results.append((summary["hash"], summary["candidates"], summary["proof"]))
    assert results[0] == results[1]


def test_a_candidate_never_touches_the_working_files(tuner, endpoint):
    root = make_project(tuner, endpoint)
    before, seen = (root / "agents.yaml").read_bytes(), set()
    endpoint.script = lambda body: seen.add((root / "agents.yaml").read_bytes()) or "no"
    summary = tuner("start", "--json").json
    assert {candidate["state"] for candidate in summary["candidates"]} == {"rejected"}
    assert seen == {before}
    assert (summary["version"], summary["cases"]["difficult"], summary["proof"]["verdict"]) == ("v01", 60, "unproven")


def test_an_outside_error_fails_the_case_and_the_next_start_runs_it_once_more(tuner, endpoint):
    make_project(tuner, endpoint, cases(hard=1))
    endpoint.script = lambda body: Raw(503, "busy") if "riddle0" in asked(body) else learner(body)
    for starts in (1, 2):
        summary = tuner("start", "--json", code=1).json
        assert (summary["cases"]["failed"], summary["cases"]["difficult"]) == (1, 0)
        assert sum("riddle0" in asked(body) for body in endpoint.requests) == starts
    endpoint.script = lambda body: "billing" if "riddle0" in asked(body) else learner(body)
    assert tuner("start", "--json").json["cases"]["completed"] == 61


def test_an_outage_at_the_gate_leaves_the_candidate_to_be_resumed(tuner, endpoint):
    make_project(tuner, endpoint)
    endpoint.script = lambda body: Raw(500, "down") if len(body["messages"]) > 2 else learner(body)
    summary = tuner("start", "--json", code=1).json
    assert (summary["version"], summary["proof"], summary["unfinished"]) == ("v01", None, True)
    assert {candidate["state"] for candidate in summary["candidates"]} == {"proposed"}
    endpoint.script = learner
    assert tuner("start", "--json").json["proof"]["verdict"] == "better"


def test_a_prompt_that_is_too_long_is_a_miss_and_not_a_failure(tuner, endpoint):
    make_project(tuner, endpoint, settings="levers: []")
    endpoint.script = lambda body: Raw(400, {"error": {"message": "This model's maximum context length is 8."}})
    assert tuner("start", "--json").json["cases"] == {"completed": 0, "difficult": 60, "failed": 0, "pending": 0}


def editing_at_the_gate(endpoint, edit):
    done = []

    def script(body):
        if len(body["messages"]) > 2 and not done:
            done.append(edit())
        return learner(body)

    endpoint.script = script


def test_an_edit_during_the_gate_becomes_a_version_and_the_candidate_is_gated_again(tuner, endpoint):
    root = make_project(tuner, endpoint)
    editing_at_the_gate(endpoint, lambda: (root / "agents/main.md").write_text("Mine."))
    assert "gated again" in tuner("start").err
    log = tuner("log", "--json").json
    assert [row["from"] for row in log] == ["start", "external", "apply"]
    assert log[2]["parent"] == log[1]["hash"]
    assert (root / "agents/main.md").read_text() == "Mine."


def test_a_candidate_that_changes_a_file_edited_meanwhile_is_dropped(tuner, endpoint):
    root = make_project(tuner, endpoint)
    edited = (root / "agents.yaml").read_text() + "# mine\n"
    editing_at_the_gate(endpoint, lambda: (root / "agents.yaml").write_text(edited))
    summary = tuner("start", "--json").json
    assert summary["candidates"][0]["state"] == "dropped"
    assert "# mine" in (root / "agents.yaml").read_text()
    assert summary["proof"]["verdict"] == "better"


def test_completed_cases_are_rechecked_when_the_system_or_the_graders_move(tuner, endpoint):
    root = make_project(tuner, endpoint)
    tuner("start")
    (root / "tuner.yaml").write_text("levers: []\ngraders: [{type: contains, value: billing}]")
    assert tuner("start", "--json").json["cases"]["difficult"] == 45
    tuner("restore", "v01")
    assert tuner("start", "--json").json["cases"]["difficult"] == 60


def test_scores_from_other_graders_are_not_shown_side_by_side(tuner, endpoint):
    root = make_project(tuner, endpoint)
    tuner("start")
    (root / "tuner.yaml").write_text("graders: [{type: contains, value: billing}]")
    tuner("eval")
    assert [row["scores"].get("dev") for row in tuner("log", "--json").json] == [None, 0.25]


def test_a_change_to_a_cases_answer_starts_it_afresh_and_one_to_its_tags_does_not(tuner, endpoint):
    rows = cases(hard=2)
    root = make_project(tuner, endpoint, rows)
    tuner("start")
    rows[-2]["tags"], rows[-1]["expected"] = ["seen"], "unknown"
    assert tuner("dataset", "add", write_cases(root / "cases.jsonl", rows), "--json").json["changed"] == 2
    assert tuner("status", "--json").json["cases"] == {"completed": 60, "difficult": 1, "failed": 0, "pending": 1}
    assert tuner("start", "--json").json["cases"] == {"completed": 61, "difficult": 1, "failed": 0, "pending": 0}


def test_under_forty_cases_nothing_is_held_out_and_start_says_so_first(tuner, endpoint):
    make_project(tuner, endpoint, cases(per_class=9))
    assert tuner("status", "--json").json["cases"]["pending"] == 36
    ran = tuner("start", "--json")
    assert ran.err.index("nothing is held out") < ran.err.index("passes")
    assert (ran.json["proof"]["after"], ran.json["proof"]["verdict"]) == (1, "unproven")
    tuner("dataset", "add", write_cases("more.jsonl", cases()))
    splits = {row["id"]: row["split"] for row in exported(tuner)}
    assert {splits[row["id"]] for row in cases(per_class=9)} == {"train"}
    assert set(splits.values()) == {"train", "dev", "test"}


def test_the_second_proof_on_the_same_cases_is_held_to_half_the_level(tuner, endpoint):
    make_project(tuner, endpoint)
    tuner("start")
    tuner("restore", "v01")
    ran = tuner("start", "--seed", 1, "--limit", 50)
    assert "proof 2 on these cases needs 0.013 or less" in ran.out


def test_a_clone_without_local_state_goes_on_from_the_committed_history(tuner, endpoint):
    root = make_project(tuner, endpoint, cases(hard=1))
    first = tuner("start", "--json").json
    shutil.rmtree(root / ".tuner")
    assert tuner("log", "--json").json[1]["scores"]["test"] == 1
    again = tuner("start", "--json").json
    assert again["version"] == "v02"
    assert again["candidates"][0]["number"] == first["candidates"][-1]["number"] + 1


def test_class_id_and_limit_narrow_what_is_run(tuner, endpoint):
    make_project(tuner, endpoint, cases(hard=2), settings="levers: []")
    assert tuner("start", "--id", "hard-*", "--json").json["cases"]["difficult"] == 2
    assert tuner("start", "--class", "account", "--limit", 5, "--json").json["classes"]["account"]["difficult"] == 5
    assert "Did you mean 'billing'" in tuner("start", "--class", "biling", code=2).err
    assert "Did you mean 'examples'" in tuner("start", "--lever", "exampels", code=2).err


def test_a_call_limit_holds_and_leaves_enough_for_the_proof(tuner, endpoint):
    make_project(tuner, endpoint)
    summary = tuner("start", "--max-calls", 150, "-N", 8, "--json").json
    assert endpoint.calls <= 150
    assert summary["proof"]["verdict"] == "better"
    assert summary["cases"]["pending"] > 0


def test_a_limit_too_small_for_a_proof_leaves_the_run_open_and_nothing_is_paid_twice(tuner, endpoint):
    make_project(tuner, endpoint)
    summary = tuner("start", "--max-calls", 10, "--json", code=1).json
    assert (endpoint.calls, summary["proof"], summary["unfinished"]) == (10, None, True)
    first = [asked(body) for body in endpoint.requests]
    tuner("start", "--max-calls", 10, code=1)
    assert not set(first) & {asked(body) for body in endpoint.requests[10:]}


def test_a_noisy_model_is_noticed_and_a_kept_versions_baseline_is_drawn_afresh(tuner, endpoint):
    make_project(tuner, endpoint, cases(hard=2))
    rng = random.Random(0)
    endpoint.script = lambda body: learner(body) + " " * rng.randrange(1000)
    tuner("start")
    dev = next(row["id"] for row in exported(tuner) if row["split"] == "dev")
    draws = [t["draw"] for t in tuner("show", dev, "--json").json["tries"] if t["version"] == "v02"]
    assert draws == ["candidate-0", "0"], "a gain beyond doubt is not run again"


def test_replies_of_a_model_that_was_swapped_are_not_paired_with_the_new_ones(tuner, endpoint):
    make_project(tuner, endpoint)
    labels = {row["input"]: row["expected"] for row in cases()}

    def script(body):
        if len(body["messages"]) > 2:
            endpoint.model = "stronger"
        return labels[asked(body)] if endpoint.model == "stronger" else "unknown"

    endpoint.script = script
    ran = tuner("start", "--json")
    assert "now served by stronger" in ran.err
    assert ran.json["version"] == "v01", "the gain came from the provider, not from the examples"
    assert ran.json["cases"]["completed"] == 60
