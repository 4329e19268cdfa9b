import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tuner.cli.main import main


@pytest.fixture
def complete(monkeypatch, capsys):
    """What bash is offered at the end of a line."""

    def ask(line):
        with monkeypatch.context() as patch, pytest.raises(SystemExit, match="0"):
            patch.setenv("_TUNER_COMPLETE", "bash_complete")
            patch.setenv("COMP_WORDS", line)
            patch.setenv("COMP_CWORD", str(line.count(" ")))
            capsys.readouterr()
            main([])
        out, err = capsys.readouterr()
        assert not err
        return [offer.removeprefix("plain,") for offer in out.split()]

    return ask


@pytest.fixture
def project(tuner, tmp_path):
    tuner("init", "--model", "some/model")
    (tmp_path / "agents/main.md").write_text("Be brief.")
    for arguments in (["prod"], ["old", "v01"], ["old", "--delete"]):
        tuner("tag", *arguments)
    return tmp_path


def test_commands_options_starters_levers_splits_and_paths_complete_outside_a_project(tuner, complete):
    assert complete("tuner sta") == ["start", "status"]
    assert complete("tuner dataset su") == ["suspects"]
    assert complete("tuner eval --fr") == ["--fresh"]
    assert complete("tuner init --example s") == ["support", "support-lora"]
    assert complete("tuner init --provider ol") == ["ollama"]
    assert complete("tuner start --lever ") == ["prose", "examples", "memory", "weights"]
    assert complete("tuner eval --split t") == ["train", "test"]
    assert (complete("tuner dataset add ti"), complete("tuner log -C ")) == (["file,ti"], ["dir,"])
    assert complete("tuner restore ") == []


def test_every_place_for_a_version_offers_versions_and_living_tags(project, complete):
    places = ["restore", "diff", "diff v01", "eval", "compare", "compare v01", "check --against", "start --baseline"]
    for place in [*places, "export", "serve", "run --version", "blame agents/main.md", "tag new"]:
        assert complete(f"tuner {place} ") == ["v01", "v02", "prod"], place
    assert complete("tuner tag --delete ") == complete("tuner restore p") == ["prod"]


def test_the_project_may_be_named_before_or_after_the_command(project, complete, monkeypatch):
    monkeypatch.chdir(project.parent)
    for line in (f"tuner -C {project.name} restore v", f"tuner restore -C {project.name} v"):
        assert complete(line) == ["v01", "v02"]


def test_labels_are_those_of_the_log_after_a_merge(tuner, project, complete):
    log = project / "systems/systems.jsonl"
    rows = log.read_text().splitlines()
    log.write_text("\n".join([*rows, json.dumps(json.loads(rows[1]) | {"id": "other"}), ""]))
    assert complete("tuner restore v") == ["v01", "v02", "v03"]


def test_a_damaged_log_offers_nothing_and_a_name_that_a_shell_would_read_is_left_out(project, complete):
    with (project / "systems/evidence.jsonl").open("a") as log:
        print(json.dumps({"format": 1, "kind": "tag", "name": "two words", "version": "x"}), file=log)
    assert complete("tuner tag ") == ["prod"]
    (project / "systems/systems.jsonl").write_text("<<<<<<< HEAD\n")
    assert complete("tuner restore ") == []


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes_in_a_clone_without_writing_or_loading_its_code_or_any_schema(tuner, project):
    shutil.rmtree(project / ".tuner")
    (project / "tuner.yaml").write_text("graders: [{type: python, function: 'grade:grade'}]\n")
    (project / "grade.py").write_text("open('ran', 'w').close()\n")
    before = {path: path.stat().st_mtime_ns for path in project.rglob("*")}
    typing = 'COMP_WORDS=(tuner restore ""); COMP_CWORD=2; _tuner_completion tuner; echo "${COMPREPLY[@]}"'
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ran = subprocess.run(
        ["bash", "-c", tuner("completion", "bash").out + typing],
        env=os.environ | {"PATH": path, "PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
    )
    assert ran.stdout.split() == ["v01", "v02", "prod"]
    assert "click" in ran.stderr and "pydantic" not in ran.stderr
    assert {path: path.stat().st_mtime_ns for path in project.rglob("*")} == before


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_other_shells_get_a_script_that_calls_back(tuner, shell):
    assert f"_TUNER_COMPLETE={shell}_complete" in tuner("completion", shell, "--json").json["script"]
