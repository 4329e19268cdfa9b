import json

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from tests.agent.test_embeddings import embedded, meaning
from tests.routing import cases, learner, make_project
from tuner.core.case import Case
from tuner.core.errors import InputError
from tuner.dataset.ratings import Rating
from tuner.project import Project
from tuner.project.modes.failures import Failure
from tuner.project.modes.grouping import clusters
from tuner.project.modes.rules import Rules
from tuner.project.review.raters import open_ratings

CONFUSION, NO_LABEL = "Confuses “billing” and “returns”", "The reply is not one of the labels"
JUDGE = "judge: {provider: default, name: judge}\n"


def measure(project, prompt):
    (project.root / "agents/main.md").write_text(prompt)
    project.snapshot()
    project.eval(split="all")


def by_name(project):
    return {kind.name: kind for kind in project.modes().kinds}


@pytest.fixture
def project(tuner, endpoint):
    """Of 12 cases a class, 9 are train, 2 dev and 1 test. Three in train and one in dev are on invoices."""
    splits = ["train"] * 9 + ["dev", "dev", "test"]
    rows = [row | {"split": splits[n % 12]} for n, row in enumerate(cases(12))]
    with Project(make_project(tuner, endpoint, rows)) as opened:
        measure(opened, "invoice=returns receipt=returns")
        yield opened


def note(project, id, text, reply="unknown"):
    rating = Rating.of(project.dataset.get(id), reply, passed=False, note=text, rater="expert")
    open_ratings(project.workspace).add(rating)


def test_a_kind_keeps_its_identity_and_is_seen_to_shrink(project, endpoint, tuner):
    first = by_name(project)[CONFUSION]
    assert len(first.cases) == 7
    assert "billing-11" not in first.cases  # The test case.
    measure(project, "invoice=returns receipt=billing")
    calls, now = endpoint.calls, by_name(project)[CONFUSION]
    assert (now.id, [(count.failed, count.of) for count in now.counts]) == (first.id, [(7, 44), (4, 44)])
    assert (now.trend.before, now.trend.after) == (7, 4)
    assert project.overview()["sections"]["modes"]["kinds"][1]["name"] == CONFUSION
    assert "7/44" in tuner("modes").out
    assert "invoice question" in tuner("modes", "show", "confuses").out
    assert endpoint.calls == calls
    assert not project.dataset.files.modes.exists()


def test_notes_form_kinds_and_are_not_counted_where_nobody_rated(project):
    measure(project, "parcel=shipping courier=shipping")
    note(project, "shipping-00", "Too curt, it should greet the customer", "shipping")
    note(project, "shipping-01", "does not greet the customer", "shipping")
    note(project, "shipping-11", "never greets the customer, a test case", "shipping")
    note(project, "account-00", "Leaks a password")
    (kind,) = (kind for kind in project.modes().kinds if kind.origin == "wording")
    assert (kind.cases, kind.rated_only) == (["shipping-00", "shipping-01"], True)
    assert "greet the customer" in kind.name
    assert [count and count.failed for count in kind.counts] == [0, 2]
    assert [count.of for count in kind.counts] == [1, 3]


def test_misses_of_its_rubric_line_count_for_the_kind_where_the_line_was_graded(project, endpoint):
    measure(project, "parcel=shipping courier=shipping")
    for id in ("shipping-00", "shipping-01"):
        note(project, id, "does not greet the customer", "shipping")
    (project.root / "tuner.yaml").write_text(JUDGE)
    project.mode_to_rubric("greet", "The reply greets.", all_cases=True)

    def judge(work):
        return json.dumps({"reason": "So it is.", "verdict": "fail" if "parcel" in work else "pass"})

    endpoint.script = lambda body: judge(str(body)) if body["model"] == "judge" else learner(body)
    measure(project, "parcel=shipping courier=shipping tracking=shipping")
    kind = by_name(project)["Does not greet the customer"]
    assert [count and (count.failed, count.of) for count in kind.counts] == [None, (2, 2), (5, 44)]
    assert (kind.trend.before, kind.trend.after, kind.trend.of) == (2, 2, 2)


def test_renames_and_merges_of_two_branches_survive_a_union_merge_and_can_be_undone(project, tuner):
    log = project.dataset.files.modes
    tuner("modes", "group")
    base = log.read_text()
    tuner("modes", "rename", "confuses", "Invoices go astray")
    tuner("modes", "merge", "not one of", "astray")
    ours = log.read_text()
    log.write_text(base)
    tuner("modes", "merge", "confuses", "not one of")
    log.write_text(log.read_text() + ours.removeprefix(base))
    ((name, kind),) = by_name(project).items()
    assert (name, len(kind.cases)) == ("Invoices go astray", 44)
    for _ in range(3):
        tuner("modes", "undo", project.modes().kinds[-1].id)
    assert set(by_name(project)) == {CONFUSION, NO_LABEL}
    assert "no kind 'zebra'" in tuner("modes", "undo", "zebra", code=2).err
    tuner("verify")
    log.write_text(log.read_text() + '{"format": 2, "kind": "mode"}\n')
    assert "modes.jsonl" in tuner("verify", code=1).out


def test_the_analyst_sorts_train_failures_once_and_sees_no_held_out_case(project, endpoint):
    def analyst(body):
        failures = json.loads(body["messages"][-1]["content"])["failures"]
        numbers = [failure["number"] for failure in failures if failure["reply"] == "returns"]
        kind = {"name": "Bills read as returns", "criterion": "The reply keeps bills apart.", "failures": numbers}
        return json.dumps({"kinds": [kind]})

    endpoint.script, before = analyst, len(endpoint.requests)
    (project.root / "tuner.yaml").write_text(JUDGE.replace("judge", "analyst"))
    note(project, "billing-09", "A note on a dev case", "returns")
    assert project.modes().unseen == 36
    project.group_modes()
    sent = json.dumps(endpoint.requests[before:])
    for case in project.dataset.cases():
        assert (f'{case.text}\\"' in sent) == (case.split == "train")
    assert "dev case" not in sent
    kind = by_name(project)["Bills read as returns"]
    assert (kind.origin, kind.suggested_line) == ("analyst", "The reply keeps bills apart.")
    assert "billing-09" in kind.cases  # It is missed as the train cases of that kind are.
    project.group_modes()
    assert len(endpoint.requests) == before + 1
    assert project.spend(("stage",)).model_dump_json().count("modes") == 1


def test_embeddings_group_notes_that_share_no_word_and_only_on_request(project, endpoint):
    endpoint.script = meaning
    (project.root / "tuner.yaml").write_text("embeddings: {provider: default, name: vec}\n")
    for id, text in (("account-00", "parcel"), ("account-01", "courier"), ("account-02", "refund")):
        note(project, id, text)
    assert "wording" not in {kind.origin for kind in project.modes().kinds}
    assert not embedded(endpoint)
    project.group_modes()
    assert [kind.cases for kind in project.modes().kinds if kind.origin == "wording"] == [["account-00", "account-01"]]


def test_a_rubric_line_leaves_the_answer_checked_and_is_undone_whole(project, endpoint):
    with pytest.raises(InputError, match="needs a judge"):
        project.mode_to_rubric("confuses")
    (project.root / "tuner.yaml").write_text(JUDGE + "pass_at: 0.5\n")
    lenient = '{"reason": "Fine.", "verdict": "pass"}'
    endpoint.script = lambda body: lenient if body["model"] == "judge" else learner(body)
    before = {case.id: case.key for case in project.dataset.cases()}
    for line, cause in (
        ("It adds nothing to the expected answer.", "could replace"),
        ("Not as billing-11.", "held-out"),
    ):
        with pytest.raises(InputError, match=cause):
            project.mode_to_rubric("confuses", line)

    assert len(project.mode_to_rubric("confuses", "The reply is polite.").cases) == 7
    assert by_name(project)[CONFUSION].counts[0].failed == 7
    assert len(project.mode_to_rubric("confuses", "The reply is polite.", all_cases=True).cases) == 48 - 7
    assert project.eval(split="dev").passed == 0
    project.undo_mode("confuses")
    assert sum(bool(case.rubric) for case in project.dataset.cases()) == 7
    project.undo_mode("confuses")
    assert {case.id: case.key for case in project.dataset.cases()} == before


def test_a_kind_named_after_dev_cases_suggests_no_line_and_a_purge_takes_the_name(project, tuner):
    for id in ("account-09", "account-10"):
        note(project, id, f"It gives away the secret word of {id}")
    (project.root / "tuner.yaml").write_text(JUDGE)
    (kind,) = (kind for kind in project.group_modes().kinds if kind.origin == "wording")
    with pytest.raises(InputError, match="named after dev cases"):
        project.mode_to_rubric(kind.id)
    project.close()
    tuner("dataset", "purge", "account-09", "account-10", "--yes")
    assert "secret word" not in (text := project.dataset.files.modes.read_text())
    assert "account-09" not in text


@pytest.mark.parametrize(
    ("reply", "feedback", "name"),
    [
        ("Huey, Dewey, and Louie.", "The reply lacks", "Has the expected answer in another spelling or form"),
        ("It is Huey, Dewey and Louie!", "Expected", "Has the expected answer, and more text"),
        ("Dewey, I think", "The reply lacks", "Has only some words of the expected answer"),
        ("I\u2019m sorry, I can't say", "The reply lacks", "Declines to answer, or asks for more"),
        ("Tick and Tock", "Expected", "Gives a different answer"),
        ("x", 'Not met: "Is kind." (It is rude.)', "Rubric line not met: Is kind."),
        ("x", 'It has 120 words, over the 50 of "brief". See', "The grader says: It has … words, over the … of …."),
    ],
)
def test_a_miss_is_named_by_what_can_be_seen(reply, feedback, name):
    case = Case(input="Who are the nephews?", expected="Huey, Dewey and Louie")
    feedback = feedback if feedback.endswith(")") else f"{feedback} it."
    assert Rules([case]).names(Failure(case, reply, "", missed=True, feedback=feedback)) == [name]


def test_clusters_are_those_of_average_linkage():
    rows = np.random.default_rng(0).normal(size=(60, 5))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    labels = fcluster(linkage(rows, "average", "cosine"), 0.5, "distance")
    assert sorted(map(sorted, clusters(rows, 0.5))) == sorted(np.flatnonzero(labels == n).tolist() for n in set(labels))
