import os
import sqlite3
import time

import pytest

from tests import analyst, damage
from tests.damage import PROMPT, sql
from tests.experiments import rig
from tuner import Project
from tuner.core.frozen import Frozen
from tuner.core.hashing import digest
from tuner.core.scratch import scratch_folder
from tuner.levers.weights.artefacts import Artefacts
from tuner.levers.weights.plan import Plan
from tuner.levers.weights.step import Prepared, Weights
from tuner.storage import durable

LOSERS = ["c1", "c3", "c4"]
KEPT_TABLES = ("spend", "spend_total", "rounds", "runs", "candidates", "served")


def drafts(root):
    return damage.files(root / ".tuner/candidates")


def test_a_dry_run_changes_nothing_and_says_what_gc_then_frees(tuner, root):
    before = drafts(root), sql(root, "SELECT * FROM replies"), (root / ".tuner/state.db").stat().st_size
    plan = tuner("gc", "--dry-run", "--json").json
    assert "paid for again" in tuner("gc", "--dry-run").out
    assert before[:2] == (drafts(root), sql(root, "SELECT * FROM replies"))
    assert tuner("gc", "--json").json == plan | {"dry_run": False}
    assert plan["candidates"] == LOSERS and not drafts(root)
    assert plan["objects"] == {"count": len(before[0]), "bytes": sum(map(len, before[0].values()))}
    assert plan["repeat"]["calls"] == len(before[1]) and plan["tries"]["count"]
    assert (root / ".tuner/state.db").stat().st_size <= before[2] - plan["replies"]["bytes"]
    assert "nothing to free" in tuner("gc", "--dry-run").out


def test_versions_their_results_and_the_spending_outlast_gc(tuner, root, served):
    def stays():
        return damage.files(root / "systems"), [sql(root, f"SELECT * FROM {table}") for table in KEPT_TABLES]

    before = stays()
    tuner("gc")
    assert stays() == before
    assert tuner("compare", "v01", "v02", "--split", "test", "--json").json["gained"]
    assert tuner("start", "--json").json["ending"] == "nothing to do"
    assert served.calls == 0
    for command in (["restore", "v01"], ["restore", "v02"], ["verify"]):
        tuner(*command)


def test_the_cost_of_freed_replies_is_told_at_the_price_that_they_had(tuner, root):
    sql(root, "UPDATE spend SET cost = (input_tokens + output_tokens) * 0.001")
    plan = tuner("gc", "--dry-run", "--json").json
    tokens = sql(root, "SELECT sum(input_tokens + output_tokens) FROM spend WHERE stage != 'probe'")[0][0]
    assert plan["repeat"]["input_tokens"] + plan["repeat"]["output_tokens"] == tokens
    assert plan["repeat_cost"] == pytest.approx(tokens * 0.001)
    assert tuner("gc", "--keep-replies", "--json").json["replies"]["count"] == 0
    assert sql(root, "SELECT count(*) FROM replies") == [(plan["replies"]["count"],)]


def test_without_room_for_the_database_gc_still_frees_files_and_claims_no_more(tuner, root, monkeypatch):
    def full(effect, path):
        if effect == "commit":
            error = sqlite3.OperationalError("database or disk is full")
            error.sqlite_errorname = "SQLITE_FULL"
            raise error

    monkeypatch.setattr(durable, "hooks", [full])
    ran = tuner("gc", "--json")
    assert "no room" in ran.err and (ran.json["candidates"], ran.json["replies"]["count"]) == (LOSERS, 0)
    assert not drafts(root) and sql(root, "SELECT * FROM replies")


def test_a_freed_candidate_still_has_its_story_but_no_files(tuner, root):
    story = tuner("show", "c4", "--json").json
    tuner("gc")
    assert tuner("show", "c4", "--json").json == story | {"diff": None}
    assert "files of c4 are no longer on this machine" in tuner("diff", "c4", code=2).err
    assert tuner("diff", "v01", "c2", "--json").json["files"]
    tuner("report")


def test_the_only_good_copy_of_a_versions_object_stays(tuner, root):
    good = (root / "agents/main.examples.jsonl").read_bytes()
    damage.flip(damage.holding(root / "systems", good))
    tuner("gc")
    assert list(drafts(root).values()) == [good]


def test_no_candidates_file_goes_while_a_versions_list_of_files_is_unknown(tuner, root):
    first = tuner("log", "--json").json[0]["hash"]
    (root / "systems/objects" / first[:2] / first[2:]).unlink()
    result = tuner("gc", "--json").json
    assert result["candidates"] == [] and "cannot be read" in result["kept"][0]


def test_a_run_that_was_stopped_at_the_gate_ends_as_it_would_have_and_blame_still_knows_the_cases(
    tuner, endpoint, tmp_path
):
    root = analyst.project(tuner, endpoint, analyst.cases(topics=("invoice", "parcel")), folder="one")
    damage.stop_at(root, "gate")
    twin, before = damage.copy(root, tmp_path / "twin"), drafts(root)
    assert "Still unfinished: the run" in tuner("-C", root, "gc").out
    assert drafts(root) == before
    ends = [tuner("-C", folder, "start", "--json").json for folder in (root, twin)]
    assert [(end["hash"], end["usage"]["calls"]) for end in ends] == [(ends[1]["hash"], ends[1]["usage"]["calls"])] * 2
    blamed = tuner("-C", root, "blame", PROMPT, "--json").json
    assert tuner("-C", root, "gc", "--json").json["replies"]["count"]
    assert tuner("-C", root, "blame", PROMPT, "--json").json == blamed
    assert [len(line["cases"]) for line in blamed["lines"]] == [0, 6, 6]


def test_an_experiments_systems_stay_until_it_has_its_results(tuner, endpoint):
    root = rig.project(tuner, endpoint)
    (root / PROMPT).write_text("Unsaved, and frozen into the plan.")
    tuner("experiment", "study.yaml", "--max-calls", 22, code=1)
    assert list(root.glob(".tuner/experiments/study/*/progress.json"))
    trained = {path for path, data in drafts(root).items() if data.startswith(b'{"case"')}
    assert "the experiment study" in tuner("gc").out
    assert trained and trained <= drafts(root).keys()
    (root / PROMPT).write_text("Changed since.")
    report = rig.run(tuner)
    assert tuner("gc", "--json").json["experiments"] == ["study"]
    assert not trained & drafts(root).keys() and not list(root.glob(".tuner/experiments/*/*/"))
    endpoint.requests.clear()
    assert rig.means(rig.run(tuner)) == rig.means(report) and endpoint.calls == 0


def test_checkpoints_and_weights_stay_while_their_training_can_go_on(tuner, root):
    scratch = root / ".tuner/levers/weights"
    with Project(root) as project:
        sha = project.workspace.versions.drafts.put(b"trained, and not yet a candidate")
    prepared = Prepared(plan=Plan(seed=0, fresh=[], epochs=1), frozen=Frozen(parts={}, splits={}, graders={}))
    Artefacts(scratch).write("train", "", Weights(files={"weights": sha}, steps=[]))
    (scratch / "checkpoints").mkdir()
    (scratch / "checkpoints/one").write_text("half way")
    Artefacts(scratch).write("prepare", digest(4), prepared)
    before = damage.files(scratch)
    assert "a training" in tuner("gc").out
    assert damage.files(scratch) == before and list(drafts(root).values()) == [b"trained, and not yet a candidate"]
    Artefacts(scratch).write("prepare", digest(3), prepared)
    tuner("gc")
    assert not damage.files(scratch) and not drafts(root)


def test_what_killed_work_left_goes_and_nothing_that_may_be_alive(tuner, root, temporary):
    (litter := root / f"systems/objects/.0a{durable.TEMP_SUFFIX}").write_text("half")
    (notes := root / f"dataset/notes{durable.TEMP_SUFFIX}").write_text("mine")
    with scratch_folder("try") as dead, scratch_folder("app") as young:
        mine = ["tuner-app-old", "tuner-app-old_copy", "tuner-try-abcd1234", f"{dead.name}-kept", "tuner-my-project"]
        for folder in (dead, young, *(temporary / name for name in mine)):
            folder.mkdir(exist_ok=True)
            (folder / "link").symlink_to(root / "agents")
            os.utime(folder, (then := time.time() - (0 if folder == young else 2 * 24 * 3600), then))
        assert tuner("gc", "--json").json["workspaces"]["count"] == 2
        assert {path.name for path in temporary.iterdir()} == {young.name, *mine} and notes.exists()
    assert not litter.exists() and (root / PROMPT).exists()


def test_gc_and_repair_wait_their_turn_but_a_dry_run_need_not(tuner, root):
    with Project(root) as other:
        other.diff()
        assert "is using this project" in tuner("gc", code=3).err
        with other.workspace.writing():
            assert "tuner stop" in tuner("verify", "--repair", code=3).err
            assert tuner("gc", "--dry-run", "--json").json["candidates"] == LOSERS
        assert other.gc().candidates == LOSERS
        assert other.status().version == "v02"
