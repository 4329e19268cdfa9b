"""`tuner propose`."""

from pathlib import Path

import pytest

from tests import analyst
from tests.analyst import PROMPT

FIRST = "Reply with the answer and nothing else."


def patch(added, path=PROMPT, context=FIRST):
    Path("edit.patch").write_text(f"--- a/bot/{path}\n+++ b/bot/{path}\n@@ -1 +1,2 @@\n {context}\n+{added}\n")
    return "edit.patch"


@pytest.fixture
def root(tuner, endpoint):
    return analyst.project(tuner, endpoint)


def test_a_patch_that_holds_becomes_a_version_and_opens_no_run(tuner, root):
    told = tuner("propose", patch("invoice=billing"), "-m", "Route invoices", "--json").json
    assert (told["state"], told["version"], len(told["gained"])) == ("kept", "v02", 2)
    assert (root / PROMPT).read_text() == f"{FIRST}\ninvoice=billing\n"
    assert tuner("log", "--json").json[-1]["message"] == "Route invoices"
    assert not tuner("status", "--json").json["unfinished"]
    assert tuner("start", "--json").json["candidates"][0]["number"] == 2


def test_a_folder_is_laid_over_the_system(tuner, root):
    (root / "draft/agents").mkdir(parents=True)
    (root / "draft" / PROMPT).write_text(f"{FIRST}\nparcel=shipping\n")
    assert "kept as v02" in tuner("propose", "draft").out
    assert (root / "agents.yaml").exists()


@pytest.mark.parametrize(
    ("added", "options", "why"),
    [
        ("invoice=billing as for parcel question n9", [], "copies the wording of case parcel-9"),
        ("Be nice.", [], "does not improve"),
        ("invoice=billing", ["--id", "parcel-*"], "does not improve the 3 cases"),
    ],
)
def test_an_edit_that_fails_a_check_is_rejected_before_any_dev_call(tuner, endpoint, root, added, options, why):
    told = tuner("propose", patch(added), *options, "--json").json
    assert told["state"] == "rejected" and why in told["why"]
    assert not analyst.held_out_calls(endpoint) and (root / PROMPT).read_text() == f"{FIRST}\n"


def test_no_size_limit_binds_a_person_and_one_lost_case_does_not_outweigh_many_won(tuner, endpoint):
    rows = [*analyst.cases()[:3], {"id": "lone", "input": "parcel", "expected": "shipping"}]
    root = analyst.project(tuner, endpoint, rows)
    (root / PROMPT).write_text("parcel=shipping\n")
    (root / "draft/agents").mkdir(parents=True)
    (root / "draft" / PROMPT).write_text("invoice=billing\n" + "Take great care.\n" * 2000)
    told = tuner("propose", "draft", "--json").json
    assert (told["state"], len(told["gained"]), told["lost"]) == ("kept", 3, ["lone"])


def test_what_cannot_be_a_candidate_is_refused_with_the_cause(tuner, endpoint, root, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "a-long-and-secret-value")
    assert "outside the system" in tuner("propose", patch("x", "tuner.yaml"), code=2).err
    assert "does not hold 'stale'" in tuner("propose", patch("x", context="stale"), code=2).err
    assert "holds a key" in tuner("propose", patch("a-long-and-secret-value"), code=2).err
    assert "is not a patch" in tuner("propose", "cases.jsonl", code=2).err
    assert "changes nothing" in tuner("propose", ".", code=2).err
    assert "no file or folder" in tuner("propose", "absent", code=2).err
    assert endpoint.calls == 0
