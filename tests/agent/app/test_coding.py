import json
import subprocess
from contextlib import closing

import pytest

from tests.agent.harness import Scripted, system_of
from tests.sandbox.support import context, write
from tuner.agent.app.coding import answer_files
from tuner.agent.target import ProjectTarget
from tuner.core.case import Case
from tuner.core.config.settings import Settings
from tuner.core.errors import InputError
from tuner.core.protocols import Context
from tuner.core.transcript import transcript
from tuner.graders.grading import Grading

TEST = (
    'echo 1..1; . ./lib.sh; if [ "$(answer)" = {} ]; then echo ok 1 - answer; else echo not ok 1 - answer; exit 1; fi'
)
FIX = "echo 'answer() { echo 42; }' > lib.sh"


def git(repo, *arguments):
    who = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    return subprocess.run(
        ["git", *who, *arguments], cwd=repo, check=True, capture_output=True, text=True
    ).stdout.strip()


def commit(repo, files, message):
    git(write(repo, files), "add", ".")
    git(repo, "commit", "-m", message)
    return git(repo, "rev-parse", "HEAD")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A repository whose last commit has the fix and its test."""
    repo = tmp_path_factory.mktemp("shop")
    git(repo, "init")
    (repo / "CLAUDE.md").symlink_to("AGENTS.md")
    first = {"lib.sh": "answer() { echo 1; }", "old.txt": "", "AGENTS.md": "The repo's.", ".gitignore": "build/"}
    commit(repo, first, "first")
    base = commit(repo, {"tests/t.sh": TEST.format(1), "golden/a.txt": "GOLDEN"}, "second")
    fix = commit(repo, {"lib.sh": "answer() { echo 42; } # LATER", "tests/t.sh": TEST.format(42)}, "LATER")
    return {"repo": str(repo), "commit": base, "tests_from": fix}


def attempt(root, script, setup, check=None, files=None, **app):
    """Run a shell script as the agent. Return the trajectory and its score."""
    write(root, {"agent.sh": script})
    config = f"app: {json.dumps({'command': 'sh agent.sh {input}', 'proxy': False} | app)}"
    system = system_of(root, config, {"AGENTS.md": "Working."}).changed({"AGENTS.md": "Candidate.", **(files or {})})
    check = {"type": "command", "run": "sh tests/t.sh"} | (check or {})
    case, around = Case(id="k", input="Mend it.", setup=setup, checks=[check]), context(root)
    around = type(around)(root, around.settings.model_copy(update={"track": ["AGENTS.md", ".claude"]}))
    write(root, {"dataset/cases.jsonl": json.dumps(case.compact()) + "\n"})
    with closing(ProjectTarget(around)) as target:
        target.check(system)
        trajectory = target.run(system, case.model_copy(update={"checks": []}), Scripted("ok"))
    return trajectory, Grading(around).grade(case, trajectory, None)


def test_the_agent_works_at_the_cases_commit_under_the_candidates_files(tmp_path, shop):
    script = f'echo "$1"; git rev-parse HEAD; git status -s; git stash -qu; cat CLAUDE.md .claude/s/SKILL.md; {FIX}'

    trajectory, score = attempt(tmp_path, script, shop, files={".claude/s/SKILL.md": "Skill."})

    assert trajectory.text == f"Mend it.\n{shop['commit']}\nCandidate.Skill."
    assert (score.value, score.feedback) == (1, "`sh tests/t.sh` passed.")
    assert git(shop["repo"], "status", "-s") == ""


def test_all_that_it_left_is_graded_whether_committed_or_not(tmp_path, shop):
    script = f"""{FIX}; git rm -q old.txt; git commit -qam fix; printf '\\0\\377' > a.bin; ln -s a.bin link
        mkdir build; touch build/x; echo true > new.sh; chmod +x new.sh; echo careful >&2"""
    run = 'sh tests/t.sh && ./new.sh && test -L link -a ! -e old.txt -a ! -e build && test "$(wc -c < a.bin)" = 2'

    trajectory, score = attempt(tmp_path, script, shop, {"run": "sh all.sh", "files": {"all.sh": run}})

    assert score.value == 1, score.feedback
    assert trajectory.state["removed"] == ["old.txt"]
    assert all(part in transcript(trajectory) for part in ("+answer() { echo 42; }", "b/a.bin", "stderr: careful"))


def test_it_can_read_no_answer_no_later_commit_and_no_key(tmp_path, shop, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "PRIVATE")
    monkeypatch.setenv("GRANTED", "granted")
    write(tmp_path, {"secret/check.sh": "true # PRIVATE", ".env": "A=PRIVATE"})
    script = f"""git log --format=%s; git cat-file --batch-all-objects --batch | tr -cd '[:print:]'; env
        grep -rs '' . --exclude-dir=.git; cat {tmp_path}/dataset/cases.jsonl {tmp_path}/.env {shop["repo"]}/golden/a.txt
        cd "$(dirname "$0")"; cat secret/check.sh; git -C /workspace status -s; ls {tmp_path} || echo unseen"""
    check = {"copy": {"check.sh": "secret/check.sh"}}

    trajectory, _ = attempt(tmp_path, script, shop | {"hidden": ["golden"]}, check, env={"OWN": "${GRANTED}"})

    assert trajectory.text.startswith("second\nfirst\n") and trajectory.text.endswith("unseen")
    assert "OWN=granted" in trajectory.text
    assert not [word for word in ("LATER", "GOLDEN", "PRIVATE", "tests_from", "= 42") if word in trajectory.text]


def test_a_project_in_a_folder_of_the_repo_is_left_out_whole(tmp_path):
    git(tmp_path, "init")
    commit(tmp_path, {"tuning/tasks.csv": "PRIVATE", "lib.sh": "", "tests/t.sh": TEST.format(42)}, "first")

    trajectory, score = attempt(tmp_path / "tuning", f"ls; git log -p | grep PRIVATE; {FIX}", {"repo": ".."})

    assert (trajectory.text, score.value) == ("AGENTS.md\nlib.sh\ntests", 1)


def test_a_project_in_the_repo_itself_is_not_in_the_checkout_or_its_history(tmp_path):
    git(tmp_path, "init")
    files = {
        "tuner.yaml": "# PRIVATE",
        "dataset/notes.jsonl": "",
        "grade.py": "# PRIVATE",
        ".claude/old.md": "Dropped.",
    }
    commit(tmp_path, files | {"lib.sh": "", "tests/t.sh": TEST.format(42)}, "first")
    script = "git log -p; ls -R . .claude; grep -rs PRIVAT. .; " + FIX

    trajectory, score = attempt(tmp_path, script, {"repo": ".", "commit": "HEAD"}, {"copy": {"g.py": "grade.py"}})

    assert score.value == 1 and "lib.sh" in trajectory.text
    assert not [word for word in ("PRIVATE", "dataset", "\nold.md") if word in trajectory.text]


def test_a_script_that_the_projects_grader_runs_is_kept_from_the_agent(tmp_path):
    for name in ("judge.sh", "lib.sh"):
        (tmp_path / name).touch()
    settings = Settings(graders=[{"type": "command", "run": "sh judge.sh && grep -q 42 lib.sh"}])

    hidden = answer_files(Context(tmp_path, settings), [])

    assert {name for name in ("judge.sh", "lib.sh") if tmp_path.resolve() / name in hidden} == {"judge.sh"}


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("true", "changed no file"),
        ("echo 'answer() { echo 2; }' > lib.sh", "not ok 1 - answer"),
        ("echo 'echo 1..1; echo ok 1 - answer' > tests/t.sh; touch x", "undone: tests/t.sh"),
        ("rm -r tests; touch tests unittest.py", "undone: tests, tests/t.sh"),
        ("echo 'exit 0' > lib.sh", "skipped or never ran these tests: answer"),
    ],
)
def test_only_a_fix_passes(tmp_path, shop, script, said):
    _, score = attempt(tmp_path, script, shop)

    assert score.value == 0 and said in score.feedback


@pytest.mark.parametrize(
    ("test", "script", "passes"),
    [
        ("grep -q 'answer() { echo 42' lib.sh && [ ! -e old.txt ]", f"{FIX}; rm old.txt", True),
        ("cmp new.txt want.txt", "cp want.txt new.txt", True),
        ("sh private/check.sh", FIX, True),
        (None, FIX, True),
        (None, "touch x", False),
        ("sh private/check.sh", "mkdir private; echo true > private/check.sh", False),
        ("test -e x && cmp old.txt want.txt", "touch x; cp old.txt want.txt", False),
        ("grep -f want.txt old.txt", "cp old.txt want.txt", False),
        ('test "$(sh lib.sh)" = ok', "echo echo ok > lib.sh", False),
    ],
)
def test_the_work_that_a_test_command_names_counts_and_its_tests_do_not(tmp_path, test, script, passes):
    files = {"repo.yaml": "test: grep 42 lib.sh", "lib.sh": "", "old.txt": "old", "want.txt": "new"}
    write(tmp_path / "r", files)
    write(tmp_path, {"private/check.sh": TEST.format(42)})
    config = f"app: {json.dumps({'command': ['sh', '-c', script], 'proxy': False})}"
    case = Case(id="k", input="Mend it.", setup={"repo": "r"} | ({"test": test} if test else {}))

    trajectory = ProjectTarget(context(tmp_path)).run(system_of(tmp_path, config), case, None)

    assert Grading(context(tmp_path)).grade(case, trajectory, None).value == passes


def test_a_plain_folder_gets_a_history_and_reward_grades_the_edits(tmp_path):
    manifest = "test: sh tests/t.sh\nruns: 2\nhidden: [tests]"
    write(tmp_path / "r", {"repo.yaml": manifest, "lib.sh": "", "tests/t.sh": TEST.format(42)})
    script = f"git status -s; git ls-files; {FIX}"
    config = f"app: {json.dumps({'command': ['sh', '-c', script], 'proxy': False, 'confine': False})}"
    case = Case(id="k", input="Mend it.", setup={"repo": "r"}, checks=[{"type": "reward"}])

    trajectory = ProjectTarget(context(tmp_path)).run(system_of(tmp_path, config), case, None)

    assert trajectory.text == "lib.sh"
    assert Grading(context(tmp_path)).grade(case, trajectory, None).value == 1


@pytest.mark.parametrize(
    ("setup", "app", "cause"),
    [
        ({"commit": "nowhere"}, {}, "has no commit 'nowhere'"),
        ({"commit": ""}, {}, "`tests_from` but no `commit`"),
        ({"hidden": "golden"}, {}, "Case k: .*hidden"),
        ({}, {"checkout": False}, "need a coding agent"),
    ],
)
def test_a_case_that_cannot_run_says_why(tmp_path, shop, setup, app, cause):
    with pytest.raises(InputError, match=cause):
        attempt(tmp_path, "true", shop | setup, **app)
