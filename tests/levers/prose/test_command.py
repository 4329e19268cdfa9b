"""A coding agent as the proposer."""

import json

import pytest

from tests import analyst, routing
from tests.analyst import PROMPT
from tests.endpoint import Raw

AGENT = """
import json, os, pathlib, re, sys
files = {str(p): p.read_text() for p in pathlib.Path().rglob("*") if p.is_file()}
with open(sys.argv[1], "a") as log:
    print(json.dumps({"task": sys.stdin.read(), "files": files, "pwd": os.environ["PWD"]}), file=log)
found = (re.search(r"<input>(\\w+).*<expected>(\\w+)", text, re.S) for name, text in files.items() if "misses/" in name)
with open("agents/main.md", "a") as prompt:
    prompt.write("".join(sorted({f"{each[1]}={each[2]}\\n" for each in found})))
pathlib.Path(".agent-history.md").write_text("its own notes")
"""


def project(tuner, endpoint, tmp_path, more="print('Added the rules.')", rows=None):
    log = tmp_path / "seen" / "runs.jsonl"
    log.parent.mkdir()
    settings = f"levers: [prose]\ntries: 1\nprose: {{agent: python -S propose.py {log}}}\n"
    root = routing.make_project(tuner, endpoint, rows or analyst.cases(), settings, "project")
    (root / "propose.py").write_text(AGENT + more)
    return root, log


def test_it_needs_no_analyst_sees_nothing_held_out_and_what_it_changed_is_a_draft(tuner, endpoint, tmp_path):
    root, log = project(tuner, endpoint, tmp_path)
    run = tuner("-C", root, "start", "--json").json
    assert ([c["summary"] for c in run["candidates"]], run["proof"]["verdict"]) == (
        ["agent: Added the rules"],
        "better",
    )
    seen = json.loads(log.read_text())
    assert PROMPT in seen["task"] and "billing (3, 3)" in seen["files"]["tuning/README.md"]
    assert not any(f"question n{n}" in str(seen) for n in range(3, 10)) and str(root) not in str(seen)
    assert not (root / ".agent-history.md").exists()


@pytest.mark.parametrize(
    ("more", "why"),
    [
        (
            "p = pathlib.Path('agents.yaml'); p.write_text(p.read_text().replace('scripted', 'big'))",
            "edits agents.yaml",
        ),
        ("open('agents/main.md', 'a').write('See invoice-1.')", "copies the id"),
    ],
)
def test_its_draft_meets_the_same_checks(tuner, endpoint, tmp_path, more, why):
    root, _ = project(tuner, endpoint, tmp_path, more, analyst.cases()[:2])
    assert why in tuner("-C", root, "start", "--json").json["candidates"][0]["why"]


def test_one_that_fails_makes_cases_failed_and_one_that_is_missing_costs_no_call(tuner, endpoint, tmp_path):
    root, _ = project(tuner, endpoint, tmp_path, "sys.exit('Not logged in.')", analyst.cases()[:2])
    failed = tuner("-C", root, "start", "--json", code=1).json["failed"]
    assert len(failed) == 2 and "exited with 1. Not logged in." in failed[0]["feedback"]
    (root / "tuner.yaml").write_text("prose: {agent: no-such-agent --yes}")
    calls = endpoint.calls
    assert "no program 'no-such-agent'" in tuner("-C", root, "start", code=2).err and endpoint.calls == calls


def test_one_that_needs_a_shell_is_refused_and_one_that_changes_nothing_is_heard(tuner, endpoint):
    root = routing.make_project(tuner, endpoint, analyst.cases()[:2], "prose: {agent: echo a && echo b}")
    assert "has `&&` in it" in tuner("start", code=2).err and not endpoint.calls
    (root / "tuner.yaml").write_text("levers: [prose]\ntries: 1\nprose: {agent: echo 'No leave; sorry'}")
    assert "changed no prose. It said: No leave; sorry" in tuner("start").err


def test_a_step_that_is_resumed_does_not_run_it_again(tuner, endpoint, tmp_path):
    root, log = project(tuner, endpoint, tmp_path)
    endpoint.script = lambda body: Raw(401, "Expired.") if "=" in body["messages"][0]["content"] else "unknown"
    tuner("-C", root, "start", code=None)
    endpoint.script = routing.learner
    assert tuner("-C", root, "start", "--json").json["proof"]["verdict"] == "better"
    assert len(log.read_text().splitlines()) == 1
