"""What the report says of a project's changes, tries and runs, held against `blame`, `show` and `status`."""

import json
import re

import pytest

from tests import analyst, reports, routing
from tests.endpoint import Raw
from tuner import Project
from tuner.dataset.ratings import Rating, RatingStore


def overview(root):
    with Project(root) as project:
        return project.overview()


def cases_by_line(entry, path):
    (file,) = [file for file in entry["changes"]["files"] if file["path"] == path]
    return {file["lines"][n][1:]: why["cases"] for why in entry["reasons"] for n in why["lines"].get(path, ())}


def test_lines_have_the_cases_of_blame_and_the_causes_of_show_and_merged_edits_count_as_kept(tuner, endpoint):
    root = reports.tuned_twice(tuner, endpoint)
    found = overview(root)
    blamed = {line["text"]: line["cases"] for line in tuner("blame", analyst.PROMPT, "--json").json["lines"]}
    analyses = {(a["case"], a["cause"]) for a in tuner("show", "c3", "--json").json["analyses"]}

    assert cases_by_line(found["versions"][2], analyst.PROMPT) == {
        line: blamed[line] for line in ("parcel=shipping", "refund=returns")
    }
    (reason,) = found["versions"][2]["reasons"]
    assert {(id, cause["text"]) for cause in reason["causes"] for id in cause["cases"]} == analyses != set()
    assert [found["overall"][key] for key in ("first", "last", "before", "after", "cases")] == ["v01", "v03", 0, 1, 20]

    with Project(root) as project:  # As an earlier release stored a merge.
        runs = project.workspace.runs
        kept, rival = runs.candidate(3), runs.candidate(4)
        runs.put(runs.latest(), [kept.model_copy(update={"parts": [4]}), rival.model_copy(update={"state": "dropped"})])
    assert {c["name"]: c["kept_in"] for c in overview(root)["candidates"] if c["kept_in"]} == {"c4": "v03"}


def test_an_example_has_its_own_case_and_no_try_is_named_by_a_hash(tuner, endpoint):
    root = analyst.project(
        tuner, endpoint, write=lambda shown: analyst.rules(shown) + analyst.draft(analyst.edit("Hm"))
    )
    tuner("start", "--lever", "examples")
    tuner("dataset", "add", routing.write_cases("more.jsonl", analyst.cases(topics=["login"])[:5]))
    tuner("start", "--lever", "prose")
    (root / analyst.PROMPT).write_text("Guess.\n")
    tuner("eval")
    objects, found = sorted(root.rglob("objects/*/*")) + sorted(root.rglob("candidates/*/*")), overview(root)

    examples = next(file["path"] for file in found["versions"][1]["changes"]["files"] if "examples" in file["path"])
    lines = cases_by_line(found["versions"][1], examples)
    assert lines
    assert lines == {line: [json.loads(line)["case"]] for line in lines}
    names = {re.sub(r"^[cv]\d+", "X", result.on) for row in found["cases"]["rows"] for result in row.tries}
    assert names == {"X", "X without its examples", "unsaved edits"}
    assert objects == sorted(root.rglob("objects/*/*")) + sorted(root.rglob("candidates/*/*"))


def test_a_judge_stands_once_for_each_line_and_a_rating_stands_by_its_case(tuner, endpoint):
    settings = "judge: {provider: default, name: judge}\ngraders: [{type: exact}, {type: judge, rubric: [Is short]}]\n"
    root = reports.few(tuner, endpoint, [{"id": "a", "input": "x", "expected": "y", "rubric": ["Is kind"]}], settings)
    endpoint.script = lambda body: '{"reason": "So.", "verdict": "pass"}' if body["model"] == "judge" else "z"
    tuner("eval")
    with Project(root) as project:
        cases = project.workspace.cases
        RatingStore(cases).add(Rating.of(cases.get("a"), "z", passed=False, rater="first", note="Wrong letter"))
    table = overview(root)["cases"]
    (row,), texts = table["rows"], table["texts"]

    parts = [(texts[name], value) for name, value in row.tries[0].parts]
    assert parts == [("The exact grader", 0), ("Is short", 1), ("Is kind", 1)]
    assert [(texts[rating["note"]], rating["passed"]) for rating in row.details["ratings"]] == [("Wrong letter", False)]


@pytest.mark.parametrize(("fault", "cause"), [("key", "401"), ("limit", "limit of 1 call"), ("judge", "no judge")])
def test_the_top_gives_the_cause_and_the_next_step_as_status_does(tuner, endpoint, fault, cause):
    reports.few(tuner, endpoint, [{"input": "x", "rubric": ["Is kind"]}] if fault == "judge" else None)
    if fault == "key":
        endpoint.script = lambda body: Raw(401, {"error": {"message": "Incorrect API key"}})
    assert tuner("start", *(["--max-calls", "1"] if fault == "limit" else []), code=None).code
    status, printed = reports.data_of(reports.written(tuner))["status"], " ".join(tuner("status").out.split())

    assert status["troubled"]
    assert cause in status["lines"][1][1]
    assert [title for title, text in status["lines"] if text in printed] == ["Run", "", "Next"]
