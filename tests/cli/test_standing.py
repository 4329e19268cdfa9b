import json
import subprocess
import sys

import pytest

from tests.routing import make_project
from tuner.cli import standing
from tuner.project import Project
from tuner.storage.locks import locked

LIST_MODULES = "import sys; from tuner.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"


@pytest.fixture
def root(tuner, endpoint, monkeypatch):
    monkeypatch.setattr(standing, "is_settled", lambda status, now: True)
    return make_project(tuner, endpoint)


@pytest.fixture
def asked(monkeypatch):
    """The commands that went the plain way."""
    names = []
    for name in ("status", "snapshot"):
        plain = getattr(Project, name)
        monkeypatch.setattr(Project, name, lambda *given, n=name, plain=plain: names.append(n) or plain(*given))
    return names


def remember(tuner, asked, command):
    for _ in range(3):  # The first makes the stores that it reads.
        tuner(command)
    assert asked.count(command) < 3
    asked.clear()


def plainly(tuner, root, *arguments):
    for file in root.glob(".tuner/indexes/*-answer.json"):
        file.unlink()
    return tuner(*arguments).out


@pytest.mark.parametrize("arguments", [["status"], ["status", "--json"], ["snapshot"], ["snapshot", "--json"]])
def test_a_standing_answer_is_the_plain_one(tuner, root, asked, arguments):
    tuner("start", "--lever", "examples")
    remember(tuner, asked, arguments[0])
    again = tuner(*arguments).out
    assert not asked and "v0" in again
    assert again == plainly(tuner, root, *arguments) and asked


def append(path, text):
    path.write_text(path.read_text() + text)


CHANGES = {
    "an edit of the same size": lambda tuner, root: (file := root / "agents/main.md").write_text(
        file.read_text().swapcase()
    ),
    "a new file": lambda tuner, root: (root / "agents/more.md").write_text("More."),
    "a deleted file": lambda tuner, root: (root / "agents/main.md").unlink(),
    "a newly tracked file": lambda tuner, root: append(root / "tuner.yaml", "\ntrack: [notes.txt]\n"),
    "a case added by hand": lambda tuner, root: append(
        root / "dataset/cases.jsonl", json.dumps({"id": "new", "input": "new", "expected": "x"}) + "\n"
    ),
    "a run": lambda tuner, root: tuner("start", "--lever", "examples"),
    "a run cut short": lambda tuner, root: tuner("start", "--max-calls", "3", code=None),
}


@pytest.mark.parametrize("change", CHANGES)
def test_status_follows_every_change(tuner, root, asked, change):
    (root / "notes.txt").write_text("Notes.")
    remember(tuner, asked, "status")
    before = tuner("status", "--json").json
    CHANGES[change](tuner, root)
    assert before != tuner("status", "--json").json == json.loads(plainly(tuner, root, "status", "--json"))


def test_snapshot_records_an_edit_once_and_puts_back_a_lost_object(tuner, root, asked):
    append(root / "agents/main.md", "Be brief.")
    assert [tuner("snapshot", "--json").json["changed"] for _ in range(2)] == [True, False]
    remember(tuner, asked, "snapshot")
    (lost,) = (file for file in root.glob("systems/objects/*/*") if file.read_bytes().endswith(b"Be brief."))
    lost.unlink()
    tuner("snapshot")
    assert lost.exists()


def test_no_answer_stands_while_the_project_is_held(tuner, root, asked):
    tuner("snapshot")
    remember(tuner, asked, "status")
    remember(tuner, asked, "snapshot")
    with locked(root / ".tuner/loop.lock", wait=0, busy="busy"):
        assert tuner("status", "--json").json["running"]
        tuner("snapshot", code=3)
    assert not tuner("status", "--json").json["running"]


def test_no_answer_stands_on_a_file_that_could_change_unnoticed(tuner, root, asked, monkeypatch):
    monkeypatch.setattr(standing, "is_settled", lambda status, now: False)
    for _ in range(3):
        tuner("status")
    assert len(asked) == 3


@pytest.mark.parametrize("damage", [lambda text: text[:50], lambda text: text.replace("status.py", "other.py")])
def test_a_damaged_answer_or_another_releases_is_worked_out_again(tuner, root, asked, damage):
    remember(tuner, asked, "status")
    file = root / ".tuner/indexes/status-answer.json"
    file.write_text(damage(file.read_text()))
    assert "v01" in tuner("status").out and asked


@pytest.mark.parametrize("command", ["status", "snapshot"])
def test_a_standing_answer_loads_no_schema(tuner, root, asked, command):
    remember(tuner, asked, command)
    ran = subprocess.run([sys.executable, "-c", LIST_MODULES, command], capture_output=True, text=True, check=True)
    assert "v01" in ran.stdout and not {"pydantic", "ruamel", "portalocker", "tuner.project"} & set(ran.stdout.split())
