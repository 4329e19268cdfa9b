"""The file that `tuner report` writes."""

import shutil
import sys

import pytest

from tests import reports
from tuner.storage import durable


def test_a_fresh_clone_has_the_scores_the_history_and_the_outcomes(tuner, endpoint, tmp_path):
    root = reports.tuned(tuner, endpoint, "first")
    here = reports.data_of(reports.written(tuner, "-C", root))
    shutil.copytree(root, tmp_path / "clone", ignore=shutil.ignore_patterns(".tuner"))
    calls, there = endpoint.calls, reports.data_of(reports.written(tuner, "-C", "clone"))

    assert here["proofs"][0]["verdict"] == "better"
    for reason in here["versions"][1]["reasons"]:
        reason["causes"] = []  # The analyst's findings stay on its machine.
    assert [there[part] == here[part] for part in ("proofs", "scores", "versions", "weave")] == [True] * 4
    assert {(c["name"], c["state"]) for c in there["candidates"]} == {
        (c["name"], c["state"]) for c in here["candidates"]
    }
    assert [row[7] for row in there["cases"]["rows"]] == [row[7] for row in here["cases"]["rows"]]
    assert endpoint.calls == calls


def test_it_runs_none_of_the_projects_code(tuner, endpoint, tmp_path):
    root = reports.few(tuner, endpoint, settings="graders: [{type: python, function: 'grade.py:grade'}]\n")
    code = "import pathlib\npathlib.Path('ran').touch()\ndef grade(case, trajectory):\n    return True\n"
    (root / "grade.py").write_text(code)
    tuner("eval")
    (tmp_path / "ran").unlink()
    for name in [name for name in sys.modules if name.startswith("tuner_user_")]:
        del sys.modules[name]
    cases = root / "dataset/cases.jsonl"  # For a changed case, the graders are looked at.
    cases.write_text(cases.read_text().replace("invoice question", "another question"))

    assert tuner("report", "--json").json["cases"] == 4
    assert not (tmp_path / "ran").exists()


def test_keys_that_a_model_repeats_stay_out(tuner, endpoint, monkeypatch):
    root = reports.few(tuner, endpoint)
    keys = ["in-the-environment-1", 'in"dotenv"only-22', "oddly-named-333", "sk-" + "rotated4" * 4]
    monkeypatch.setenv("SOME_TOKEN", keys[0])
    monkeypatch.setenv("DOORBELL", keys[2])
    agents = root / "agents.yaml"
    agents.write_text(agents.read_text().replace("type: openai\n", "type: openai\n    api_key_env: DOORBELL\n"))
    tuner("snapshot", "-m", f"tried {keys[0]}")
    endpoint.script = lambda body: "I found " + " and ".join(keys)
    tuner("eval")
    (root / ".env").write_text(f"OTHER_API_KEY='{keys[1]}'\n")
    file = reports.written(tuner)

    assert "I found [key] and [key] and [key] and [key]" in reports.data_of(file)["cases"]["texts"]
    assert not [part for part in ("environment-1", "only-22", "named-333", "rotated4") if part in file.read_text()]
    assert str(root) not in file.read_text()


def test_a_write_that_fails_leaves_the_last_report_whole(tuner, endpoint, monkeypatch):
    reports.few(tuner, endpoint)
    file = reports.written(tuner, "--out", "out/team.html")
    before = file.read_bytes()
    tuner("eval")

    def fail(effect, path):
        if (effect, path) == ("fsync", file):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(durable, "hooks", [fail])
    assert "Free some space" in tuner("report", "--out", file, code=1).err
    assert (list(file.parent.iterdir()), file.read_bytes()) == ([file], before)


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ("-", "stdout"),
        ("dataset", "is a folder"),
        ("cases.jsonl", "is not a report"),
        ("agents/r.html", "part of the system"),
    ],
)
def test_it_is_not_written_over_or_among_the_users_files(tuner, endpoint, out, cause):
    reports.few(tuner, endpoint)
    assert cause in tuner("report", "--out", out, code=2).err


def test_a_purged_case_leaves_the_projects_report(tuner, endpoint):
    rows = [{"id": "a", "input": "<p>Call 555-0100 about parcel 12</p>", "expected": "x"}]
    reports.few(tuner, endpoint, [*rows, {"id": "b", "input": "other", "expected": "x"}])
    file = reports.written(tuner)
    assert "555-0100" in file.read_text()
    tuner("dataset", "purge", "a", "--yes")
    assert not file.exists() or "555-0100" not in file.read_text()
