import errno
import json
import shutil
import subprocess

import pytest

TOPICS = {"cards": "card chip plastic pin", "fees": "fee charge cost price"}


def rows(number, start=0):
    return "".join(
        f"{name}-{n},{words} number{n} extra{n},{name}\n"
        for name, words in TOPICS.items()
        for n in range(start, number)
    )


@pytest.fixture
def project(tuner, tmp_path, endpoint):
    tuner("init", "--model", "m", "--base-url", endpoint.url, "--analyst", "writer")
    (tmp_path / "cases.csv").write_text("id,text,label\n" + rows(25))
    return tuner("dataset", "add", "cases.csv")


def ids(ran):
    return [case["id"] for case in ran.json]


def test_add_prints_the_mapping_and_export_has_the_promised_keys(tuner, project):
    assert "input      comes from text" in project.out and "50 cases: 30 train, 10 dev, 10 test" in project.out
    assert tuner("dataset", "add", "cases.csv", "--json").json.items() >= {"added": 0, "unchanged": 50}.items()
    lines = [json.loads(line) for line in tuner("dataset", "export").out.splitlines()]
    assert lines == tuner("dataset", "export", "--json").json and len(lines) == 50
    assert lines[0].keys() >= {"id", "rev", "input", "expected", "class", "split"}
    assert tuner("dataset", "export", "--out", "all.csv", "--json").json["cases"] == 50
    assert tuner("dataset", "add", "all.csv", "--json").json["unchanged"] == 50
    assert len(tuner("dataset", "export", "--format", "chat").out.splitlines()) == 30
    assert "20 held-out cases" in tuner("dataset", "export", "--format", "chat", "--split", "all").err


@pytest.mark.parametrize(
    ("check", "message"), [({"type": "contians"}, "'contains'"), ({"type": "number", "tol": 1}, "tol")]
)
def test_an_unknown_check_or_option_is_refused_at_import(tuner, project, tmp_path, check, message):
    (tmp_path / "bad.jsonl").write_text(json.dumps({"input": "a", "checks": [check]}))
    error = tuner("dataset", "add", "bad.jsonl", code=2).err
    assert "bad.jsonl, line 1" in error and message in error


def test_update_retire_note_and_log_tell_a_cases_story(tuner, project):
    tuner("dataset", "update", "cards-1", "--expected", "fees", "--tag", "fixed")
    tuner("dataset", "note", "cards-1", "Checked [bold]twice\x1b[2J")
    assert tuner("dataset", "retire", "fees-1?", "--json").json["changed"] == [f"fees-{n}" for n in range(10, 20)]
    assert ids(tuner("dataset", "list", "--tag", "fixed", "--class", "fees", "--json")) == ["cards-1"]
    assert tuner("dataset", "show", "cards-1@1", "--json").json["expected"] == "cards"
    assert "Checked [bold]twice\\x1b[2J" in tuner("dataset", "show", "cards-1").out
    assert "expected: cards -> fees" in tuner("dataset", "log", "cards-1").out
    assert tuner("dataset", "stats", "--json").json.items() >= {"cases": 40, "retired": 10}.items()
    tuner("dataset", "retire", "fees-10", "--undo")
    assert ids(tuner("dataset", "list", "--text", "NUMBER10", "--json")) == ["cards-10", "fees-10"]
    assert "cards-1 " in tuner("dataset", "suspects", "--split", "all").out


def test_sample_is_seeded_weighted_and_suggests_a_class(tuner, project):
    eight = ids(tuner("dataset", "sample", 8, "--weight", "fees=3", "--json"))
    assert sum(id.startswith("fees") for id in eight) == 6
    assert ids(tuner("dataset", "sample", 4, "--weight", "fees=3", "--json")) == eight[:4]
    assert ids(tuner("dataset", "sample", 8, "--weight", "fees=3", "--seed", 1, "--json")) != eight
    for flag in ("--class=crads", "--weight=crads=2"):
        assert "Did you mean 'cards'" in tuner("dataset", "sample", flag, code=2).err


def test_check_gives_the_smallest_provable_gain(tuner, project):
    assert "10 test cases could prove: 60.0 points" in tuner("dataset", "check").out


def test_start_stops_on_drift_unless_forced(tuner, project, tmp_path, endpoint):
    (tmp_path / "cases.csv").write_text("id,text,label\n" + rows(26))
    assert "2 rows without a case" in tuner("start", code=2).err and endpoint.calls == 0
    assert "27, 53" in tuner("dataset", "drift").out
    tuner("start", "--force", "--limit", 1, "--lever", "examples")
    assert endpoint.calls


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def branches(*works):
    """Does each piece of work on a branch of its own, and merges them."""
    git("init", "-b", "trunk")
    git("add", ".")
    git("commit", "-m", "base")
    for number, work in enumerate(works):
        git("switch", "-c", f"side{number}", "trunk")
        work()
        git("add", ".")
        git("commit", "-m", "work")
    git("merge", "side0", "-m", "merge")


needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


@needs_git
@pytest.mark.parametrize("clone", [False, True])
def test_two_branches_that_added_cases_and_versions_merge_with_nothing_lost(tuner, project, tmp_path, clone):
    splits = {}

    def work(name, start, corrected):
        (tmp_path / f"{name}.csv").write_text("id,text,label\n" + rows(start + 5, start))
        tuner("dataset", "add", f"{name}.csv")
        tuner("dataset", "update", corrected, "--expected", name)
        tuner("dataset", "note", "cards-0", name)
        (tmp_path / f"agents/{name}.md").write_text(name)
        assert tuner("snapshot", "--json").json["version"] == "v02"
        splits.update({case["id"]: case["split"] for case in tuner("dataset", "list", "--json").json})

    branches(lambda: work("left", 30, "fees-23"), lambda: work("right", 40, "fees-24"))
    if clone:
        shutil.rmtree(tmp_path / ".tuner")
    cases = {case["id"]: case for case in tuner("dataset", "list", "--json").json}
    assert {id: case["split"] for id, case in cases.items()} == splits and len(cases) == 70
    assert [(cases[id]["rev"], cases[id]["expected"]) for id in ("fees-23", "fees-24")] == [(2, "left"), (2, "right")]
    assert len(tuner("dataset", "show", "cards-0", "--json").json["notes"]) == 2
    assert sorted(version["version"] for version in tuner("log", "--json").json) == ["v01", "v02", "v03"]
    tuner("verify")
    for version, name in (("v02", "right"), ("v03", "left")):
        tuner("restore", version)
        assert {path.stem for path in (tmp_path / "agents").iterdir()} == {"main", name}


@needs_git
def test_a_real_conflict_is_named_and_deleting_a_line_settles_it(tuner, project, tmp_path):
    branches(
        *(lambda name=name: tuner("dataset", "update", "cards-3", "--expected", name) for name in ("left", "right"))
    )
    assert "'cards-3' on lines 4 and 5" in tuner("dataset", "list", code=2).err
    file = tmp_path / "dataset/cases.jsonl"
    file.write_text("".join(line for line in file.read_text().splitlines(True) if '"left"' not in line))
    assert tuner("dataset", "show", "cards-3", "--json").json["expected"] == "right"
    assert "left" in tuner("dataset", "log", "cards-3").out


def test_generate_shows_only_train_cases_and_adds_only_new_train_cases(tuner, tmp_path, endpoint):
    tuner("init", "--model", "m", "--base-url", endpoint.url, "--analyst", "writer")
    said = [
        (name, " ".join(f"{name}{n}word{w}" for w in range(6)))
        for name, size in (("big", 45), ("thin", 10))
        for n in range(size)
    ]
    (tmp_path / "cases.csv").write_text("label,text\n" + "".join(f"{name},{text}\n" for name, text in said))
    tuner("dataset", "add", "cases.csv")
    cases = tuner("dataset", "list", "--class", "thin", "--json").json
    train, held_out = (
        [case["input"] for case in cases if (case["split"] == "train") == side] for side in (True, False)
    )
    written = [f"{held_out[0]} and more", train[0], "A new question", "a new question!", 7, "Something else entirely"]
    endpoint.script = lambda body: f"Here they are:\n```json\n{json.dumps(written)}\n```"
    assert len(tuner("dataset", "generate", "--count", 2, "--dry-run", "--json").json["cases"]) == 2
    assert tuner("dataset", "list", "--tag", "model-written", "--json").json == []
    result = tuner("dataset", "generate", "--count", 2, "--json").json
    assert result["wanted"] == {"thin": 2} and endpoint.calls == 1
    assert result["dropped"] == {"like a held-out case": 1, "repeated": 2, "malformed": 1}
    sent = json.dumps(endpoint.requests)
    assert train[0] in sent and not any(text in sent for text in held_out)
    tuner("dataset", "update", "written-*", "--split", "test")
    new = tuner("dataset", "list", "--tag", "model-written", "--json").json
    assert [(case["expected"], case["split"]) for case in new] == [("thin", "train")] * 2


@pytest.mark.parametrize(("out", "cause"), [(".", "is not a file"), ("all.xlsx", "does not write .xlsx")])
def test_export_refuses_what_it_cannot_write(tuner, project, tmp_path, out, cause):
    assert cause in tuner("dataset", "export", "--out", out, code=2).err
    assert not (tmp_path / "all.xlsx").exists()


def test_export_writes_through_a_link(tuner, project, tmp_path):
    (tmp_path / "link.jsonl").symlink_to("real.jsonl")
    tuner("dataset", "export", "--out", "link.jsonl")
    assert (tmp_path / "link.jsonl").is_symlink() and len((tmp_path / "real.jsonl").read_text().splitlines()) == 50


def test_a_disk_error_names_the_folder_and_no_temporary_file(tuner, project, tmp_path, monkeypatch):
    def refuse(temporary, *_):
        raise PermissionError(errno.EACCES, "Permission denied", str(temporary))

    monkeypatch.setattr("tuner.storage.durable._set_mode", refuse)
    assert f"{tmp_path}: Permission denied" in tuner("dataset", "export", "--out", "all.csv", code=1).err


def test_a_small_set_is_told_that_nothing_is_held_out_unless_it_gives_splits(tuner, tmp_path):
    tuner("init", "--model", "some/model")
    (tmp_path / "few.csv").write_text("input,expected\na,x\n")
    assert "nothing is held out" in tuner("dataset", "add", "few.csv").out
    (tmp_path / "more.csv").write_text("input,expected,split\nb,y,test\n")
    assert "nothing is held out" not in tuner("dataset", "add", "more.csv").out


def test_an_update_cannot_leave_a_case_without_input(tuner, project):
    assert "would have no input" in tuner("dataset", "update", "fees-1", "--input", " ", code=2).err
    assert tuner("dataset", "log", "fees-1", "--json").json[-1]["rev"] == 1


def test_a_broken_note_is_named_by_show_and_by_verify(tuner, project, tmp_path):
    (tmp_path / "dataset/notes.jsonl").write_text('{"format": 1, "id": "fees-1", "text": "by hand"}\n')
    assert "not a note" in tuner("dataset", "show", "fees-1", code=1).err
    assert "not a note" in tuner("verify", "--json", code=1).json["problems"][0]


def test_a_purged_case_that_comes_back_is_warned_of(tuner, project, tmp_path):
    before = (tmp_path / "dataset/cases.jsonl").read_bytes()
    assert "but back" not in tuner("dataset", "purge", "fees-1", "--yes").err + tuner("status").err
    (tmp_path / "dataset/cases.jsonl").write_bytes(before)
    assert "Purged, but back in dataset/ after a merge or an edit: fees-1." in tuner("status").err


def test_add_points_out_a_misspelled_class(tuner, project, tmp_path):
    labels = [*["plumbing", "level_1"] * 5, "plumbng", "level_10", "roofing"]
    (tmp_path / "trades.csv").write_text("text,category\n" + "".join(f"job {n},{x}\n" for n, x in enumerate(labels)))
    out = tuner("dataset", "add", "trades.csv", "--dry-run").out
    assert "'plumbng'. If you meant 'plumbing'" in out and out.count("Only one case") == 1
