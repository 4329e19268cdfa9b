import pytest

from tests import analyst
from tests.routing import cases, make_project
from tuner.core.case import Case
from tuner.core.errors import BudgetError, InputError
from tuner.dataset.heldout import MASK, without_held_out
from tuner.loop.deciding import Decider
from tuner.project import Project
from tuner.project.start import Options, start_run


def start(root, on_hold, **options):
    """Run with a person who acts from another `Project`, as the page does, whenever a candidate is held."""
    with Project(root) as other, Project(root, on_event=lambda e: e.kind == "approval" and on_hold(other)) as project:
        return project.start(**options)


def stop(other):
    other.workspace.layout.stop.touch()


@pytest.fixture
def root(tuner, endpoint):
    return make_project(tuner, endpoint, cases(12, hard=1))


def test_a_candidate_waits_through_a_stop_and_a_resume_without_the_flag(root, tuner):
    seen = []
    assert start(root, lambda other: (seen.append(other.status()), stop(other)), approve=True).version == "v01"
    assert (seen[0].state, seen[0].waiting) == ("waiting", "c2")
    again = start(root, stop)
    assert (again.ending, again.version, again.waiting) == ("stopped", "v01", "c2")
    assert "tuner approve" in tuner("status").out

    held = tuner("approve", "--json").json
    flip = held["flips"][0]
    assert (flip["gained"], flip["before"]["text"], flip["after"]["text"]) == (True, "unknown", flip["expected"])
    assert {flip["id"] for flip in held["flips"]} >= set(held["gained"])
    assert "test" not in {flip["split"] for flip in held["flips"]}
    assert "tuner reject c2" in tuner("approve").out
    assert "is c2, not c9" in tuner("approve", "c9", code=2).err

    tuner("approve", "c2", "--by", "lead")
    assert "No candidate waits" in tuner("reject", "c2", code=2).err
    assert start(root, lambda other: other.reject(other.held().ref)).version == "v02"
    (row,) = (row for row in Project(root).workspace.evidence().rows("candidate") if row["number"] == 2)
    assert (row["approval"]["approved"], row["approval"]["by"], row["version"]) == (True, "lead", "v02")
    assert "approved by lead" in tuner("show", "c2").out


def test_nothing_that_was_rejected_is_kept_and_the_next_run_asks_too(root, tuner):
    asked = []

    def reject(other):
        asked.append(other.reject(other.held().hash, reason="too long").candidate)

    summary = start(root, reject, approve=True)
    assert (summary.ending, summary.version) == ("proved", "v01")
    assert {c.state for c in summary.candidates if c.label in asked} == {"rejected"}
    before = len(asked)
    tuner("retry", "--difficult", "--yes")
    assert start(root, reject).version == "v01"
    assert len(asked) > before


def test_a_rejection_stands_after_an_edit_and_with_approval_switched_off(root, tuner):
    start(root, stop, approve=True)
    tuner("reject", "c2")
    (root / "agents/main.md").write_text("Be brief.")
    summary = tuner("start", "--no-approve", "--json").json
    assert summary["candidates"][1]["state"] == "rejected"


def test_an_approval_does_not_carry_over_to_the_candidate_on_top_of_an_edit(root):
    hashes = []

    def approve_then_edit(other):
        hashes.append(other.held().hash)
        if len(hashes) == 1:
            other.approve("c2")
            (root / "agents/main.md").write_text("Be brief.")
            return
        for name in ("c2", hashes[0]):
            with pytest.raises(InputError, match="has changed"):
                other.approve(name)
        stop(other)

    summary = start(root, approve_then_edit, approve=True)
    assert len(set(hashes)) == 2
    assert (summary.waiting, summary.candidates[1].approval) == ("c2", None)
    assert [version.candidate for version in Project(root).log() if version.candidate] == []


def test_the_analyst_learns_the_reason_without_the_held_out_case(tuner, endpoint):
    root = analyst.project(tuner, endpoint)

    def reject(other):
        flip = next(flip for flip in other.held().flips if flip.split == "dev")
        other.reject(other.held().ref, reason=f"Use sentences. See {flip.id}: {flip.input}")

    assert start(root, reject, approve=True).version == "v01"
    assert f"rejected it. They said: Use sentences. See {MASK}: {MASK}" in analyst.shown(endpoint)[1]


def test_a_continuous_run_waits_too(root):
    assert start(root, stop, approve=True, continuous=True).version == "v01"
    assert start(root, stop).waiting == "c2"


def test_a_spent_budget_keeps_nothing_unapproved(root, monkeypatch):
    def gate_then_run_out(decider, pools, advance=Decider.advance):
        advance(decider, pools)
        if any(candidate.state == "passed" for candidate in decider.runs.candidates()):
            monkeypatch.setattr(Decider, "advance", advance)
            raise BudgetError("The limit is reached.")

    monkeypatch.setattr(Decider, "advance", gate_then_run_out)
    summary = start(root, lambda other: other.reject(other.held().ref), approve=True, max_calls=5000)
    assert (summary.ending, summary.version) == ("proved", "v01")
    assert [c.approval.approved for c in summary.candidates if c.approval] == [False]


def test_a_time_limit_ends_the_wait_and_the_candidate_stays_held(root):
    def run_out_of_time(event):
        if event.kind == "approval":
            engines[0].meter._began -= 4000

    engines = []
    with Project(root, on_event=run_out_of_time) as project, project._engine_for({"max_time": 3600}) as (engine, _):
        engines.append(engine)
        summary = start_run(project.workspace, engine, Options(approve=True))
    assert (summary.ending, summary.version, summary.waiting) == ("unfinished", "v01", "c2")
    assert "c2 still waits" in summary.message


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("It breaks D-7, not d-70 or t-1.", f"It breaks {MASK}, not d-70 or t-1."),
        ('See "My parcel went to Oslo twice", sadly', f'See "{MASK}", sadly'),
        ("It should say shipping, never Reykjavik", f"It should say shipping, never {MASK}"),
        ("where is my parcel is common", "where is my parcel is common"),
    ],
)
def test_a_reason_loses_the_ids_and_words_of_held_out_cases(said, kept):
    known = [
        Case(id="t-1", input="Where is my parcel now?", expected="shipping"),
        Case(id="d-7", input="Hello, my parcel went to Oslo twice!", expected="shipping", split="dev"),
        Case(id="e-2", input="So where is my parcel", expected="Reykjavik", split="test"),
    ]
    assert without_held_out(said, known) == kept
