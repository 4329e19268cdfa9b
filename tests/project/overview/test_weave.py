import json
import random

from tests import reports
from tuner import Project
from tuner.project.overview.weave import add_revision


def revision_of(lines, number):
    return [text for text, turns in lines if sum(turn <= number for turn in turns) % 2]


def test_every_revision_can_be_read_back():
    chance = random.Random(0)
    for _ in range(200):
        revisions, lines = [chance.choices("abcde", k=chance.randrange(8)) for _ in range(6)], []
        for number, texts in enumerate(revisions):
            add_revision(lines, texts, number)
        assert [revision_of(lines, number) for number in range(6)] == revisions


def test_a_line_stands_once_however_many_revisions_have_it_and_also_if_it_comes_back():
    lines = []
    for number in range(100):
        add_revision(lines, [f"rule {n}" for n in range(number) if n != 3 or number != 50], number)
    assert len(lines) == 99
    assert len(json.dumps(lines)) < 2500


def test_a_file_with_a_secret_and_one_that_never_changed_stay_out(tuner, endpoint):
    root = reports.few(tuner, endpoint)
    (root / "agents/main.md").write_text("q7Zp2LmX9vKd41TbW8nRc5Ye\nprivate\n")
    tuner("snapshot")
    (root / ".env").write_text("SOME_API_KEY=q7Zp2LmX9vKd41TbW8nRc5Ye\n")
    with Project(root) as project:
        (file,) = project.overview()["weave"]["files"]
    assert (file["path"], list(file["unshown"])) == ("agents/main.md", [1])
    assert "private" not in json.dumps(file)
