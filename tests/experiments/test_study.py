"""Whole experiments through the command line, on a scripted endpoint."""

import json
import shutil
from pathlib import Path

import pytest

from tests import routing
from tests.endpoint import Raw
from tests.experiments import rig
from tests.killed import run_killed
from tuner import Project
from tuner.experiments.cells import run_cell
from tuner.experiments.jobs import Cell
from tuner.loop.engine import Engine
from tuner.storage.locks import locked

RESULTS = Path("experiments/study/results-1.json")


def system_files(root):
    paths = [root / "agents.yaml", *(root / "agents").rglob("*"), *(root / "systems").rglob("*")]
    return {path: path.read_bytes() for path in paths if path.is_file() and path.name != "evidence.jsonl"}


def test_conditions_are_scored_beside_a_baseline_in_every_frame_and_the_system_is_left_alone(tuner, endpoint):
    contrasts = "primary:\n  learns: {of: shown, frames: calm}\nsecondary:\n  spreads: {of: shown, frames: forgetful}\n"
    root = rig.project(tuner, endpoint, rig.FILE + contrasts, rig.cases(dev=3))
    before = system_files(root)

    shown = tuner("experiment", "study.yaml").out
    results = json.loads(RESULTS.read_text())

    assert rig.means(results) == {
        ("baseline", "calm"): 0,
        ("baseline", "forgetful"): 0,
        ("shown", "calm"): 1,
        ("shown", "forgetful"): 0,
    }
    assert [(c["verdict"], c["passed"]) for c in results["contrasts"]] == [("higher", True), ("unproven", False)]
    assert "learns: higher, +100.0 points" in shown and "100.0%*" in shown
    assert RESULTS.with_suffix(".svg").read_text().startswith("<svg")
    assert system_files(root) == before


def test_a_killed_experiment_ends_as_an_unbroken_one_and_pays_for_nothing_twice(tuner, endpoint, tmp_path):
    root = rig.project(tuner, endpoint)
    twin = shutil.copytree(root, tmp_path.with_name(f"{tmp_path.name}-twin"))
    tuner("-C", twin, "experiment", "study.yaml")
    unbroken = endpoint.calls

    assert run_killed("rename", "*/cells/shown-0-*", 1, "-C", root, "experiment", "study.yaml")
    assert [arm["done"] for arm in rig.run(tuner, "--dry-run")["arms"]] == [2, 0]
    rig.run(tuner)

    assert RESULTS.read_bytes() == (twin / RESULTS).read_bytes()
    assert endpoint.calls == 2 * unbroken


def test_the_plan_holds_when_the_system_the_cases_and_the_settings_move(tuner, endpoint):
    rig.project(tuner, endpoint)
    assert "The limit of 20 calls" in rig.run(tuner, "--max-calls", 20, code=1)["error"]
    assert endpoint.calls == 20

    Path("agents/main.md").write_text("You are forgetful.")
    Path("tuner.yaml").write_text("examples: {fixed: 0, nearest: 0}\n")
    changed = [row | {"expected": "other"} for row in rig.cases()]
    tuner("dataset", "add", routing.write_cases("changed.jsonl", changed))

    ran = tuner("experiment", "study.yaml", "--json")

    assert rig.means(ran.json)["shown", "calm"] == 1
    assert "The working files have changed" in ran.err


def test_a_changed_file_is_refused_and_a_new_plan_keeps_the_cells_and_owns_up(tuner, endpoint):
    rig.project(tuner, endpoint)
    rig.run(tuner)
    first, calls = RESULTS.read_bytes(), endpoint.calls
    Path("study.yaml").write_text(f"# Only a comment.\n{rig.FILE}")
    assert rig.run(tuner)["plan"] == rig.run(tuner, "--replan")["plan"] == 1

    Path("study.yaml").write_text(rig.FILE + "primary:\n  late: {of: shown}\n")
    assert "`primary.late`" in rig.run(tuner, code=2)["error"]
    report = rig.run(tuner, "--replan")

    assert (report["plan"], endpoint.calls, RESULTS.read_bytes()) == (2, calls, first)
    assert "Plan 2 came after some results" in report["warnings"][0]


def test_a_clone_without_local_state_has_the_results_without_a_call(tuner, endpoint):
    rig.project(tuner, endpoint)
    Path("agents/main.md").write_text("Not yet recorded.")
    rows, calls = rig.run(tuner)["rows"], endpoint.calls
    shutil.rmtree(".tuner")

    assert (rig.run(tuner)["rows"], endpoint.calls) == (rows, calls)


def test_a_grader_whose_code_moved_stops_the_remaining_cells(tuner, endpoint):
    Path("grade.py").write_text("def grade(case, ran):\n    return ran.text == case.expected\n")
    rig.project(tuner, endpoint, settings="graders: [{type: python, function: 'grade.py:grade'}]\n")
    rig.run(tuner, "--max-calls", 1, code=1)
    Path("grade.py").write_text("def grade(case, ran):\n    return True\n")

    assert "has changed since the plan was frozen" in rig.run(tuner, code=2)["error"]


def test_an_outage_is_no_score_and_holds_up_only_its_own_cells(tuner, endpoint):
    rig.project(tuner, endpoint)

    def flaky(body):
        trained = len(body["messages"]) > 2
        return Raw(500) if trained and body["messages"][-1]["content"][0] in "ir" else rig.agent(body)

    endpoint.script = flaky
    assert "2 cells unfinished" in rig.run(tuner, "-N", 1, code=1)["error"]
    assert not RESULTS.exists()
    endpoint.script = rig.agent

    assert rig.means(rig.run(tuner))["shown", "calm"] == 1


def test_one_case_that_always_fails_is_left_out_and_named(tuner, endpoint):
    rig.project(tuner, endpoint)
    broken = "invoice question n1"
    endpoint.script = lambda body: Raw(500) if body["messages"][-1]["content"] == broken else rig.agent(body)

    report = rig.run(tuner)

    assert rig.means(report)["shown", "calm"] == 1
    assert {row["score"]["cases"] for row in report["rows"]} == {3}
    assert "invoice-1" in report["warnings"][0]


def test_it_runs_beside_the_loop_but_not_beside_itself(tuner, endpoint):
    root = rig.project(tuner, endpoint, "seeds: 1\n" + rig.SHOWN)
    with locked(root / ".tuner/experiments/study/experiment.lock", wait=0, busy=""):
        rig.run(tuner, code=3)
    with locked(root / ".tuner/loop.lock", wait=0, busy=""):
        assert rig.means(rig.run(tuner))["shown", "default"] == 1


def test_a_dry_run_freezes_nothing_and_counts_the_tries(tuner, endpoint):
    rig.project(tuner, endpoint)

    assert "not yet frozen" in tuner("experiment", "study.yaml", "--dry-run").out
    assert rig.run(tuner, "--dry-run")["tries"] == 2 * 2 * 2 * 4
    assert (endpoint.calls, Path("experiments").exists()) == (0, False)


@pytest.mark.parametrize(("damage", "said"), [("{", "is damaged"), ('{"format": 99}', "is in format 99")])
def test_a_damaged_or_newer_plan_is_named(tuner, endpoint, damage, said):
    rig.project(tuner, endpoint, "seeds: 1\n" + rig.SHOWN)
    rig.run(tuner, "--max-calls", 0, code=1)
    Path("experiments/study/plan-1.json").write_text(damage)

    assert f"plan-1.json {said}" in rig.run(tuner, code=1)["error"]
    report = rig.run(tuner, "--replan")
    assert (report["plan"], report["warnings"]) == (2, [])


def test_a_cell_runs_from_its_json_in_a_project_that_has_only_the_objects(tuner, endpoint, tmp_path, monkeypatch):
    root, sent = rig.project(tuner, endpoint, "seeds: 1\n" + rig.SHOWN), []

    def recording(cell, *rest):
        sent.append((cell.model_dump_json(), run_cell(cell, *rest)))
        return sent[-1][1]

    monkeypatch.setattr("tuner.experiments.study.run_cell", recording)
    rig.run(tuner)
    elsewhere = shutil.copytree(root / "systems/objects", tmp_path / "elsewhere/systems/objects").parents[1]
    (elsewhere / "tuner.yaml").touch()
    text, outcome = sent[-1]
    cell = Cell.model_validate_json(text)

    with Project(elsewhere) as project, Engine(project.workspace, settings=cell.settings) as engine:
        assert run_cell(cell, engine, elsewhere / "scratch") == outcome
    assert outcome.counted.strength == 1
    assert list(Path("experiments/study/cells").glob(f"*{cell.key}.json"))


def test_many_frames_are_shown_in_parts_and_no_figure_is_cut(tuner, endpoint, monkeypatch):
    frames = "".join(f"  frame-number-{n}:\n" for n in range(6))
    rig.project(tuner, endpoint, f"seeds: 1\nframes:\n{frames}{rig.SHOWN}")
    monkeypatch.setattr("tuner.report.terminal._PIPE_WIDTH", 60)

    shown = tuner("experiment", "study.yaml").out

    assert "…" not in shown and shown.count(" to 100)") == 6 and shown.count("frame-number-5") == 2


def test_it_can_begin_from_a_version(tuner, endpoint):
    rig.project(tuner, endpoint, "seeds: 1\nversion: 1\n" + rig.SHOWN)
    Path("agents/main.md").write_text("You are forgetful.")

    report = rig.run(tuner)

    assert (report["version"], rig.means(report)["shown", "default"]) == ("v01", 1)
