"""What the review page reads and writes, without a browser."""

import json
import subprocess

import pytest

from tests import reports, routing
from tuner import Case, Project
from tuner.core.errors import InputError
from tuner.dataset.answers import AGREES
from tuner.dataset.store import CaseStore

LONG = "Your parcel left our depot today. It should reach you on Friday."
CALL = {"role": "assistant", "tool_calls": [{"id": "1", "name": "track", "arguments": "{}"}]}


def trace(id, reply, input="", **logged):
    messages = [reply if isinstance(reply, dict) else {"role": "assistant", "content": reply}]
    return Case(id=id, input=input or f"Question {id}", logged={"messages": messages, **logged})


@pytest.fixture
def project(tmp_path):
    with Project.init(tmp_path / "project", model="scripted", base_url="http://127.0.0.1:1/v1") as project:
        yield project


def judged(endpoint):
    provider = f"providers: {{grading: {{type: openai, base_url: '{endpoint.url}'}}}}"
    return f"{provider}\njudge: {{provider: grading, name: judge}}\n"


def rate(review, case, passed, note="", **more):
    return review.rate(case, review.cases([case])[0]["replies"][0]["id"], passed, note, **more)


def listed(review, *filters, **named):
    return [row["id"] for row in review.queue(*filters, **named)["rows"]]


@pytest.mark.parametrize(
    ("reply", "fields"),
    [
        ("card_arrival", {"expected": "card_arrival"}),
        ('{"topic": "billing", "urgent": false}', {"expected": {"topic": "billing", "urgent": False}}),
        ("Sure, no problem!", {"expected": "Sure, no problem!", "rubric": [{"id": "r1", "text": AGREES}]}),
        (LONG, {"expected": LONG, "rubric": [{"id": "r1", "text": AGREES}]}),
        ('{"total": NaN}', {"expected": '{"total": NaN}'}),
        (CALL, {"checks": [{"type": "tool_calls", "calls": [{"name": "track"}]}]}),
        ("", {}),
    ],
)
def test_a_pass_makes_a_trace_gradable_and_a_later_fail_or_an_undo_takes_that_back(project, reply, fields):
    project.dataset.add([trace("a", reply)])
    review = project.review("first")

    def grading():
        return {k: v for k, v in project.dataset.get("a").compact().items() if k in ("expected", "rubric", "checks")}

    passed = rate(review, "a", True)
    assert grading() == fields
    failed = rate(review, "a", False)
    assert grading() == {}
    project.review("first").undo(failed)
    assert grading() == fields
    review.undo(passed)
    assert grading() == {}
    assert review.done() == []


def test_an_approved_free_reply_is_judged_and_not_matched_even_beside_an_exact_grader(tuner, endpoint):
    judge = judged(endpoint)
    verdict = json.dumps({"reason": "It says the same.", "verdict": "pass"})
    for folder, graders in (("plain", ""), ("exact", "graders: [{type: exact}]\n")):
        with Project(routing.make_project(tuner, endpoint, routing.cases(1), judge + graders, folder)) as project:
            endpoint.script = lambda body: verdict if body["model"] == "judge" else "It comes on Friday."
            project.dataset.add([trace("a", LONG)])
            rate(project.review("first"), "a", True)
        assert tuner("-C", folder, "eval", "--split", "all", "--json").json["passed"] == 1


def test_an_action_that_is_sent_again_after_a_kill_is_finished_and_done_once(project, monkeypatch):
    project.dataset.add([trace("a", "billing")])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CaseStore, "changing", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        rate(project.review("first"), "a", True, id="one")
    review = project.review("first")
    for _ in range(2):
        rate(review, "a", True, id="one")
        assert (project.dataset.get("a").expected, project.dataset.get("a").rev) == ("billing", 2)
    review.edit("a", "expected", "")
    rate(review, "a", True, id="one")
    assert project.dataset.get("a").expected is None
    assert len(review.done()) == 2


def test_edits_keep_types_and_ids_and_never_overwrite_what_the_rater_did_not_see(project):
    project.dataset.add([{"id": "a", "input": "2+2", "expected": 5, "class": "5", "rubric": ["Is brief", "Is kind"]}])
    review, before = project.review("first"), project.dataset.get("a")
    with pytest.raises(InputError, match="answer is JSON"):
        review.edit("a", "expected", "four")
    actions = [
        review.edit("a", "expected", "4", was="5"),
        review.edit("a", "rubric", "Shows the sum\n\nIs kind"),
        review.edit("a", "status", "retired"),
    ]
    case = project.dataset.get("a")
    assert (case.expected, case.class_, case.status) == (4, "4", "retired")
    assert [(line.id, line.text) for line in case.rubric] == [("r1", "Shows the sum"), ("r2", "Is kind")]
    with pytest.raises(InputError, match="changed while you edited"):
        review.edit("a", "expected", "6", was="5")
    others = project.review("second").edit("a", "expected", "7")
    with pytest.raises(InputError, match="changed again since"):
        review.undo(actions[0])
    project.review("second").undo(others)
    for action in reversed(actions):
        review.undo(action)
    assert project.dataset.get("a") == before.model_copy(update={"rev": 9})


def test_difficult_cases_doubtful_labels_and_traces_come_first_and_test_replies_stay_unseen(tuner, endpoint):
    with Project(reports.tuned(tuner, endpoint)) as project:
        wrong = Case(id="wrong", input="invoice invoice", expected="account", split="train")
        unhappy = trace("unhappy", LONG, feedback=[{"name": "thumbs", "value": "down"}])
        project.dataset.add([wrong, trace("plain", LONG), unhappy])
        review = project.review("first")
        rows = review.queue()["rows"]
        assert [(row["id"].split("-")[0], row["reasons"][0][0]) for row in rows[:3]] == [
            ("parcel", "difficult"),
            ("wrong", "label"),
            ("unhappy", "trace"),
        ]
        rate(review, difficult := rows[0]["id"], False, "Couriers deliver these.")
        assert difficult not in listed(review)
        assert listed(review, "all", search="COURIERS deliver") == listed(review, "mine") == [difficult]
        review.edit(difficult, "expected", "unknown")
        assert review.cases([difficult])[0]["replies"][0]["ratings"][0]["note"] == "Couriers deliver these."
        assert review.cases([difficult])[0]["replies"][0]["source"] == "v02"
        tested = review.cases(listed(review, split="test"))
        assert tested
        assert {reply["source"] for case in tested for reply in case["replies"]} <= {"logged"}


def test_a_judge_that_hedges_splits_or_contradicts_a_person_is_doubted(tuner, endpoint):
    def script(body):
        text = body["messages"][-1]["content"]
        verdict = "fail" if "split" in text and "Is kind" in text else "pass"
        ruling = {"reason": "It is arguably so." if "hedged" in text else "It is so.", "verdict": verdict}
        return json.dumps(ruling) if body["model"] == "judge" else "Hello"

    rows = [{"id": id, "input": id, "rubric": ["Is brief", "Is kind"]} for id in ("split", "sure", "hedged", "wrong")]
    root = routing.make_project(tuner, endpoint, rows, judged(endpoint))
    endpoint.script = script
    tuner("eval", "--split", "all")
    with Project(root) as project:
        review = project.review("first")
        rate(review, "wrong", False)
        rate(review, "sure", True)
        assert listed(review, "judge") == ["wrong", "hedged", "split"]


def test_the_first_traces_cover_rare_topics_too(project):
    topics = ["refund my order"] * 90 + ["reset the password"] * 6 + ["parcel is late"] * 4
    project.dataset.add([trace(f"t{n}", LONG, f"Please help: {t} {n}") for n, t in enumerate(topics)])
    first = project.review("first").queue()["rows"][:3]
    assert {row["text"].split()[2] for row in first} == {"refund", "reset", "parcel"}


def test_two_peoples_ratings_and_corrections_merge_in_git_and_their_agreement_is_measured(project):
    def git(*arguments):
        subprocess.run(["git", *arguments], cwd=project.root, check=True, capture_output=True)

    project.dataset.add([trace(id, "billing") for id in "abcdef"])
    for command in ("init -qb first", "config user.name first", "config user.email t@example.invalid", "add -A"):
        git(*command.split())
    git("commit", "-m", "Cases")
    git("branch", "second")
    for rater, corrects, verdicts in (("second", "e", [True, False, False]), (None, "d", [True, True, False])):
        git("checkout", rater or "first")
        review = project.review(rater)
        for case, passed in zip("abc", verdicts, strict=True):
            rate(review, case, passed)
        review.undo(review.edit("e" if corrects == "d" else "d", "expected", "a slip"))
        review.edit(corrects, "expected", f"by {review.rater}")
        review.edit("f", "expected", review.rater)
        if rater:
            review.edit("f", "rubric", "Is kind")
        git("add", "-A")
        git("commit", "-m", "Review")
    git("merge", "second", "-m", "Merge")

    answers = {case.id: case.expected for case in project.dataset.cases()}
    assert answers.pop("f") in ("first", "second")
    assert [line.text for line in project.dataset.get("f").rubric] == ["Is kind"]
    assert answers == {"a": "billing", "b": "billing", "c": None, "d": "by first", "e": "by second"}
    (pair,) = review.agreement()["pairs"]
    assert (pair["raters"], pair["verdicts"], pair["agreement"]) == (("first", "second"), 3, 2 / 3)
    assert pair["kappa"] == pytest.approx(0.4)
    assert [row["reasons"][0][1] for row in review.queue("disagreement")["rows"]] == [
        "first passed a reply that second failed.",
        "For the answer, second wrote “second” and first wrote “first”.",
    ]
    assert project.verify().ok


def test_rating_and_approving_beside_a_run_that_has_no_judge_lets_it_finish(tuner, endpoint):
    root = routing.make_project(tuner, endpoint, routing.cases(3), "workers: 1\n")
    with Project(root) as project:
        project.dataset.add([trace("label", "billing", "invoice question"), trace("free", LONG)])
        review = project.review("first")

        def script(body):
            if endpoint.calls == 1:
                assert project.workspace.running
                rate(review, "label", True)
                rate(review, "free", True)
            return routing.learner(body)

        endpoint.script = script
        tuner("start")
        assert len(review.done()) == 2
        assert project.workspace.rounds.of_case("label")
    assert "no judge is configured" in tuner("start", code=2).err
