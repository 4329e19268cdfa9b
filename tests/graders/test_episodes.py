"""The graders that look past the final reply: tool_calls, state, files and limits."""

from pathlib import Path

import pytest

from tests.agent.harness import call, context_of
from tuner.core.case import Case, Check
from tuner.core.messages import Message, ToolCall, Usage
from tuner.core.tries import Trajectory
from tuner.graders.grading import Grading, problems


def grade(check, *replies, said="hi", **fields):
    case = Case(id="k", input=said, checks=[Check(**check)])
    trajectory = Trajectory(messages=[*case.messages, *(reply.message for reply in replies)], **fields)
    return Grading(context_of(Path())).grade(case, trajectory, None)


def calls(*wanted, **options):
    return {"type": "tool_calls", "calls": list(wanted), **options}


ACCEPTED = calls({"name": "geo.area", "accepted": {"base": [10], "unit": ["sq m", ""], "at": ["", {"x": [1, 2]}]}})


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({"base": 10}, ""),
        ({"base": 10.0, "unit": "SQ.M", "at": {"x": 2}}, ""),
        ({}, "base should be 10, but is missing"),
        ({"base": "10"}, 'but is "10"'),
        ({"base": 10, "unit": "acre"}, 'unit should be "sq m"'),
        ({"base": 10, "at": {"x": 3}}, "at should be"),
        ({"base": 10, "side": 1}, "side is not one of its arguments"),
    ],
)
def test_accepted_values_pass_and_others_are_named(arguments, fault):
    score = grade(ACCEPTED, call("geo.area", **arguments))

    assert score.value == (not fault) and fault in score.feedback


def test_plain_arguments_may_be_joined_by_others_and_true_is_not_one():
    check = calls({"name": "a", "arguments": {"n": 1}})

    assert [grade(check, call("a", n=n, more=2)).value for n in (1, True)] == [1, 0]


def test_order_counts_only_when_asked_for():
    wanted, made = ({"name": "a"}, {"name": "b"}), (call("b"), call("a"))

    assert grade(calls(*wanted), *made).value == 1
    score = grade(calls(*wanted, ordered=True), *made)
    assert score.value == 0.5 and "out of order" in score.feedback


def test_a_loose_call_does_not_use_up_the_one_that_a_strict_call_needs():
    check = calls({"name": "a"}, {"name": "a", "arguments": {"n": 1}})

    assert grade(check, call("a", n=1), call("a", n=2)).value == 1
    assert grade(check, call("a", n=1)).value == 0.5


def test_extra_calls_cost_where_they_are_not_allowed():
    made = call("a"), call("b")

    assert grade(calls({"name": "a"}), *made).value == 1
    assert grade(calls({"name": "a"}, extra=False), *made).feedback == "Calls that were not asked for: b."
    assert grade(ACCEPTED, *[call("geo.area", base=10)] * 2).value == 0.5
    assert [grade(calls(), *made).value, grade(calls()).value] == [0, 1]


def test_a_call_that_the_case_brought_earns_nothing():
    history = [Message(role="assistant", tool_calls=[ToolCall(id="1", name="a", arguments="{}")])]

    assert grade(calls({"name": "a"}), said=history).feedback == "a was not called."


def test_the_end_state_is_graded_path_by_path():
    check = {"type": "state", "value": {"cart.0.n": 2, "a.b": "X", "gone": None, "list": {"tea": 1}}}

    score = grade(check, state={"state": {"cart": [{"n": 2}], "a.b": "x", "list": {"tea": 1, "jam": 1}}})

    assert score.value == 0.75
    assert score.feedback == 'list should end as {"tea": 1}, but is {"tea": 1, "jam": 1}.'


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (True, False),
        ("total: 5", "Total: 5"),
        ({"contains": "5"}, {"contains": "6"}),
        ({"pattern": r"\d"}, {"pattern": "^5"}),
    ],
)
def test_a_file_is_graded_by_presence_text_part_or_pattern(right, wrong):
    state = {"files": {"out.txt": "total: 5\n"}}

    assert [grade({"type": "files", "files": {"./out.txt": w}}, state=state).value for w in (right, wrong)] == [1, 0]
    assert grade({"type": "files", "files": {"out.txt": right}}).feedback == "out.txt is missing."


@pytest.mark.parametrize(("limit", "used"), [("turns", 2), ("tool_calls", 2), ("tokens", 30), ("output_tokens", 10)])
def test_a_limit_may_be_reached_but_not_passed(limit, used):
    usage = Usage(input_tokens=20, output_tokens=10)

    scores = [grade({"type": "limits", limit: most}, call("a"), call("b"), usage=usage) for most in (used, used - 1)]

    assert [score.value for score in scores] == [1, 0]


@pytest.mark.parametrize(
    "check",
    [
        {"type": "limits"},
        {"type": "files", "files": {"a": {"pattern": "("}}},
        calls({"name": "a", "arguments": {}, "accepted": {}}),
    ],
)
def test_a_check_that_could_grade_nothing_is_refused(check):
    assert list(problems(Check(**check)))
