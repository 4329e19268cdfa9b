import difflib
import subprocess
from pathlib import Path

import pytest

from tests.analyst import cases
from tests.routing import write_cases
from tuner import Project
from tuner.agent.app.placeholders import placeholder_fault
from tuner.agent.app.target import OwnApp
from tuner.core.errors import InputError
from tuner.core.protocols import Context
from tuner.project.propose import _read_edit
from tuner.storage import durable
from tuner.systems.commits import Committer
from tuner.systems.gitrefs import changed_code, read_ref

KEY = "sk-proj-" + "a1B2c3D4e5F6" * 4
APP = f"""\
KEY = "{KEY}"
SYSTEM = (
    "You sort tickets. "  # the task
    "Reply with one word."
)


def answer(text):
    question = f"Ticket: {{text}}"
    return SYSTEM + question
"""
SYSTEM, QUESTION = "app.py#SYSTEM", "app.py#answer.question"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "agents.yaml").write_text("app: {python: 'app.py:answer', proxy: false}")
    (tmp_path / "tuner.yaml").write_text(f"track: [{SYSTEM}, {QUESTION}]")
    with Project(tmp_path) as project:
        project.snapshot()
        yield project


def working(project):
    return project.workspace.versions.working(project.workspace.roots)


def keep(project, texts):
    versions = project.workspace.versions
    head = versions.snapshot(project.workspace.roots)
    return versions.keep(head, working(project).changed(texts))


def edit(project, old, new, path="app.py"):
    file = project.root / path
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def source(project):
    return (project.root / "app.py").read_text()


def test_a_version_holds_the_prompts_and_none_of_the_code(project):
    kept = keep(project, {SYSTEM: "Sort it."})
    assert working(project).hash == kept.hash
    assert working(project).text(QUESTION) == "Ticket: {text}\n"
    stored = [
        file.read_bytes() for top in ("systems", ".tuner") for file in (project.root / top).rglob("*") if file.is_file()
    ]
    assert not any(KEY.encode() in data for data in stored)


def test_restore_gives_back_the_same_bytes_and_leaves_later_code_alone(project):
    keep(project, {SYSTEM: "All is\nnew here.", QUESTION: "{text} is the ticket"})
    edit(project, "def answer", "import os\n\n\ndef answer")
    assert not project.snapshot().changed
    project.restore("v01")
    assert source(project) == APP.replace("def answer", "import os\n\n\ndef answer")


def test_a_prompt_is_followed_when_it_is_renamed_or_moved_to_another_function(project):
    keep(project, {SYSTEM: "Sort them all.", QUESTION: "The ticket: {text}"})
    edit(project, "SYSTEM", "RULES")
    edit(project, "def answer", "def build")
    project.restore("v01")
    assert source(project) == APP.replace("SYSTEM", "RULES").replace("def answer", "def build")


def test_a_prompt_in_another_file_is_named_and_then_restored_there(project):
    keep(project, {SYSTEM: "Sort them all."})
    (project.root / "texts.py").write_text('RULES = "Sort them all."\n')
    (project.root / "app.py").write_text(APP[APP.index("def answer") :])
    with pytest.raises(InputError, match=r"tracked prompt app\.py#SYSTEM.*now at texts\.py#RULES"):
        project.snapshot()
    edit(project, SYSTEM, "texts.py#RULES", "tuner.yaml")
    project.restore("v01")
    assert (project.root / "texts.py").read_text() == 'RULES = "You sort tickets. Reply with one word."\n'


def test_strings_that_share_a_name_keep_their_places_when_swapped(project):
    (project.root / "more.py").write_text('RULES = ["Be brief now.", "Be kind now."]\n')
    edit(project, "]", ", more.py#RULES~2of2]", "tuner.yaml")
    project.snapshot()
    (project.root / "more.py").write_text('RULES = ["Be kind now.", "Be brief now."]\n')
    keep(project, {"more.py#RULES~2of2": "Be nice now."})
    assert (project.root / "more.py").read_text() == 'RULES = ["Be nice now.", "Be brief now."]\n'


def test_a_file_that_does_not_parse_is_a_clear_error(project):
    edit(project, "def answer(text):", "def answer(text:")
    with pytest.raises(InputError, match=r"app\.py holds a tracked prompt, and line \d+ cannot be parsed"):
        project.snapshot()


def test_restore_changes_nothing_if_the_code_lost_a_placeholder_of_the_version(project):
    keep(project, {SYSTEM: "Sort them all."})
    edit(project, "text", "ticket")
    before = source(project)
    with pytest.raises(InputError, match=r"placeholder \{text\}"):
        project.restore("v01")
    assert source(project) == before


def test_a_change_that_was_cut_short_is_finished_in_code_that_changed_since(project, monkeypatch):
    writes = []

    def kill(effect, path):
        writes.extend([path] if (effect, path.name) == ("write", "app.py") else [])
        if len(writes) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(durable, "hooks", [kill])
        keep(project, {SYSTEM: "Sort them all.", QUESTION: "The ticket: {text}"})
    edit(project, "def answer", "import os\ndef answer")
    project.workspace.versions.recover()
    assert working(project).hash == project.workspace.versions.history.head.hash
    assert "import os" in source(project) and 'f"The ticket: {text}"' in source(project)


def test_stored_results_outlive_a_change_of_prompt_but_not_one_of_code(project):
    app = OwnApp(Context(project.root, project.workspace.settings))
    first = working(project)
    before = app.fingerprint(first)
    keep(project, {SYSTEM: "Sort them\nall."})
    assert app.fingerprint(first) == before
    edit(project, "SYSTEM + question", "question + SYSTEM")
    assert app.fingerprint(first) != before


@pytest.mark.parametrize(
    ("literal", "draft", "fault"),
    [
        ('f"Ticket: {text}"', "The ticket", "drops the placeholder {text}"),
        ('"Ticket: {text}"', "Ticket: {text} {user}", "invents the placeholder {user}"),
        ('f"For {text}: {{question}}"', "For {text}", "drops the placeholder {question}"),
        ('f"Ticket: {text}"', 'Ticket: {text}. Reply as {{"a": 1}}', ""),
        ("""'Say {"a": 1} to {text}'""", 'Say {"a": 1}', "drops the placeholder {text}"),
        ('"Be brief"', "Be brief with {user}", "invents the placeholder {user}"),
        ('"Ticket: {text}"', "Ticket: {text} }", "lone brace"),
        ('"From {} to {}"', "From {} on", "drops the placeholder {} (number 2)"),
        ('"Ticket: %s"', "Ticket: %s, 100% sure", "leaves a stray %"),
        ('"Ticket: %(text)s"', "Be 100%% sure of %(text)s", ""),
        ('"Ticket: $text"', "Ticket: $text for $5", "leaves a stray $"),
        ('"Ticket: {{ text }}"', "Ticket: {{ text }} {{ 7*7 }}", "invents the placeholder {{7*7}}"),
        ('"Reply in JSON"', 'Reply as {"a": 1}, for $5 or 100%', ""),
    ],
)
def test_a_draft_must_keep_the_placeholders(project, literal, draft, fault):
    edit(project, 'f"Ticket: {text}"', literal)
    parent = working(project)
    found = placeholder_fault(project.root, parent, parent.changed({QUESTION: draft}))
    assert fault in found and bool(found) == bool(fault)


def test_a_draft_with_a_new_expression_does_not_load(project):
    app = OwnApp(Context(project.root, project.workspace.settings))
    with pytest.raises(InputError, match=r"placeholder \{KEY\}"):
        app.check(working(project).changed({QUESTION: "Ticket: {text} {KEY}"}))


def test_git_gets_the_prompt_without_unfinished_code_and_gives_it_back(project):
    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=project.root, check=True, capture_output=True, text=True).stdout

    for command in ("init -q", "config user.name t", "config user.email t@example.org", "add -A", "commit -qm first"):
        git(*command.split())
    workspace, first = project.workspace, project.workspace.versions.history.head
    keep(project, {QUESTION: "The ticket: {text}"})
    assert changed_code(project.root, "HEAD", workspace.roots) == []
    assert (
        read_ref(workspace.layout, "HEAD", workspace.roots, working(project), workspace.versions.drafts).system.hash
        == first.hash
    )
    edit(project, "def answer", "import os\ndef answer")
    assert changed_code(project.root, "HEAD", workspace.roots) == ["app.py"]
    list(Committer(workspace.versions).catch_up(first.id))
    assert git("show", "HEAD:app.py") == APP.replace("Ticket:", "The ticket:")
    assert "#" not in git("ls-files")


def test_a_purged_case_leaves_the_source(project, tuner):
    tuner(
        "dataset",
        "add",
        write_cases(
            Path("cases.jsonl"), [*cases(), {"id": "x", "input": 'My "card" is 4111 and lost', "expected": "billing"}]
        ),
    )
    keep(project, {SYSTEM: 'Sort it.\nInput: My "card" is 4111 and lost'})
    tuner("dataset", "purge", "x", "--yes")
    assert "4111" not in source(project) and "Sort it." in source(project)
    assert not any(b"4111" in file.read_bytes() for file in (project.root / ".tuner").rglob("*") if file.is_file())


def test_propose_takes_a_patch_or_a_copy_of_the_source_for_its_prompts_alone(project):
    def read(edited, as_patch):
        lines = difflib.unified_diff(APP.splitlines(True), edited.splitlines(True), "a/app.py", "b/app.py", n=1)
        (copy := project.root / "copy").mkdir(exist_ok=True)
        (copy / "app.py").write_text(edited)
        (patch := project.root / "edit.patch").write_text("".join(lines))
        return _read_edit(patch if as_patch else copy, working(project), project.root, project.workspace.roots)

    for as_patch in (True, False):
        assert read(APP.replace("Ticket:", "Sort:"), as_patch) == {QUESTION: b"Sort: {text}\n"}
        with pytest.raises(InputError, match="changes more of app"):
            read(APP.replace("SYSTEM + question", "question"), as_patch)
