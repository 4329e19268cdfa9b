"""A project that format 1 wrote. Every later tuner must open it: when a test here fails, mend the code."""

import json

import pytest

from tests import analyst, reports
from tests.formats.frozen import HOME, URL, files, thaw
from tests.routing import write_cases
from tuner.core.hashing import digest, hash_file

FIXTURE = HOME / "format1"
FIRST = "11751461f63ab2eb699d07b2428e963c676f7c7e05f03896cc20628e669ca4e7"
RULED = "74eb8c07b038dad8c6b3ed9ab59765a17cc84f83b70d65ef0253c7ffd534c779"
TEST = {"t5", "t6", "t7", "t9", "t14", "t22", "t38"}
PURGED = {"id": "private", "input": "invoice of a named customer", "expected": "billing"}
DEV = {"t2", "t20", "t21", "t23", "t25", "t26", "t31", "t32"}


@pytest.fixture
def ask(tuner, endpoint, tmp_path, monkeypatch):
    thaw(FIXTURE, tmp_path)
    endpoint.script = analyst.script()
    monkeypatch.setenv(URL, endpoint.url)
    return lambda *arguments, **options: tuner(*arguments, "--json", **options).json


def test_the_fixture_is_byte_for_byte_as_it_was_written():
    assert digest({name: hash_file(path) for name, path in files(FIXTURE).items()}) == "3981187867e8fbfb"


def test_it_is_intact_with_every_version_tag_and_score(ask):
    assert ask("verify")["problems"] == []
    log = ask("log")
    assert [(row["version"], row["from"], row["lever"], row["tags"]) for row in log] == [
        ("v01", "start", None, ["first"]),
        ("v02", "apply", "examples", []),
        ("v03", "restore", None, []),
        ("v04", "external", None, []),
        ("v05", "apply", "weights", ["small"]),
        ("v06", "restore", None, []),
    ]
    assert [log[n]["hash"] for n in (0, 2, 5)] == [FIRST] * 3
    assert (log[3]["message"], log[5]["restores"]) == ("Try a small model", log[0]["id"])
    assert [row["scores"]["test"] for row in log] == pytest.approx([0, 1, 0, 3 / 7, 1, 0])
    assert (ask("snapshot")["changed"], ask("blame", "agents/main.md")["lines"][0]["version"]) == (False, "v01")


def test_its_adapter_comes_back_and_its_purged_version_does_not(ask, tmp_path):
    (adapter,) = ask("diff", "v04", "small")["adapters"]
    assert (adapter["after"]["rank"], adapter["after"]["tensors"]) == (1, 14)
    assert "purge" in json.dumps(ask("restore", "v02", code=1))
    assert ask("restore", "small")["hash"] == ask("log")[4]["hash"]
    assert (tmp_path / "adapters/main/adapter_model.safetensors").is_file()


def test_its_proofs_training_and_candidates_are_in_the_report(ask, tuner):
    page = reports.data_of(reports.written(tuner))
    proofs = [(proof["first"], proof["last"], proof["verdict"], proof["number"]) for proof in page["proofs"]]
    assert proofs == [("v01", "v02", "better", 1), ("v04", "v05", "unproven", 2)]
    assert [(training["method"], training["cases"]) for training in page["trainings"]] == [("sft", 25)]
    assert [ask("show", name)["state"] for name in ("c1", "c2", "c3")] == ["kept", "kept", "proposed"]
    assert set(ask("show", "c1")["gained"]) == DEV


def test_its_cases_keep_their_splits_revisions_notes_and_source(ask):
    for split, ids in (("test", TEST), ("dev", DEV)):
        assert {case["id"] for case in ask("dataset", "list", "--split", split)} == ids
    now, first, retired = (ask("dataset", "show", name) for name in ("t0", "t0@1", "t1"))
    assert (now["input"], now["rev"], now["tags"], first["input"]) == ("invoice für Zoë", 2, ["pinned"], "invoice 0")
    assert [note["text"] for note in now["notes"]] == ["Finance confirmed this label."]
    assert (retired["status"], len(ask("dataset", "list", "--status", "all"))) == ("retired", 41)
    ask("dataset", "update", "t3", "--split", "test")
    assert ask("dataset", "show", "t3")["split"] == "train", "A lever has seen it."
    again = ask("dataset", "add", "tickets.csv")
    assert (again["added"], again["changed"]) == (0, 0)
    assert ask("dataset", "add", write_cases("private.jsonl", [PURGED]))["added"] == 0


def test_its_rounds_tries_analyses_replies_and_spending_are_there(ask, endpoint, tmp_path):
    story = ask("show", "t3")
    assert [(round["number"], round["state"]) for round in story["rounds"]] == [(1, "difficult"), (2, "parked")]
    assert [(each["version"], each["passed"]) for each in story["tries"]] == [("v01", False)] * 2 + [("c3", True)]
    assert [analysis["led_to"] for analysis in story["analyses"]] == [[], ["c3"]]
    assert ask("spend")["total"]["calls"] == 37
    assert ask("check", "--against", "first")["status"] == "unchanged"
    assert endpoint.requests.pop()["messages"][-1]["content"] == "invoice für Zoë", "It is pinned, and was never run."
    with (tmp_path / "agents.yaml").open("a") as file:
        file.write("# Another system, which has no stored try and makes the same requests.\n")
    assert (ask("eval", "--split", "test")["errors"], endpoint.calls) == (0, 0)


def test_its_recorded_misses_are_graded_again_unless_their_model_is_gone(ask, endpoint):
    assert ask("check", "--against", "first")["reused"] == {"before": 0, "after": 0}
    endpoint.model = "its successor"
    with_the_pinned_case = len(DEV) + 1
    assert ask("check", "--against", "first")["reused"] == {"before": with_the_pinned_case, "after": 0}


def test_its_open_run_goes_on_from_the_middle_of_the_gate_and_earlier_looks_count(ask, endpoint):
    assert ask("status")["unfinished"]
    summary = ask("start")
    assert (summary["ending"], summary["version"], summary["hash"]) == ("proved", "v07", RULED)
    assert (summary["proof"]["first"], summary["proof"]["number"]) == ("v06", 4)
    pinned = "invoice für Zoë"
    asked = [body["messages"] for body in endpoint.requests if body["messages"][-1]["content"] != pinned]
    assert all("parcel=shipping" in messages[0]["content"] for messages in asked)
    assert {f"t{messages[-1]['content'].split()[1]}" for messages in asked} == TEST | DEV - {"t23", "t32", "t31"}
    assert ask("verify")["problems"] == []
