"""Turns what a person approved or wrote into the fields that make a case gradable."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json

from tuner.core.case import Case
from tuner.core.errors import InputError
from tuner.core.messages import Message
from tuner.core.thinking import split_thinking
from tuner.dataset.answers import AGREES, answer_fields, is_label
from tuner.dataset.lines import number_rubric
from tuner.graders.grading import grades_traces
from tuner.loop.workspace import Workspace

Fields = dict[str, Any]
"""Fields of a case, named as in cases.jsonl."""


class Approval(NamedTuple):
    """What passing a reply does to a case that needs review."""

    fields: Fields
    sentence: str


def needs_review(workspace: Workspace, cases: Sequence[Case]) -> set[str]:
    """Return the ids of the cases that nothing grades, without running any of the project's code."""
    graders = workspace.settings.graders
    graded = {True: any(map(grades_traces, graders)), False: bool(graders)}
    return {case.id for case in cases if not (case.gradable or workspace.graders or graded[case.logged is not None])}


def approval(workspace: Workspace, reply: str, turns: Sequence[Message]) -> Approval | None:
    """Choose how an approved reply grades later ones. A reply that is empty and calls no tool cannot."""
    if text := split_thinking(reply).answer.strip():
        fields = answer_fields(text, workspace.settings.graders)
        if "rubric" not in fields:
            return Approval(fields, "A pass makes this reply the expected answer.")
        sentence = "A pass makes this reply the reference that a judge compares later replies with."
        return Approval(fields, f"{sentence} {judge_hint(workspace)}".strip())
    if calls := [{"name": call.name} for turn in turns for call in turn.tool_calls]:
        return Approval({"checks": [{"type": "tool_calls", "calls": calls}]}, "A pass requires calls to these tools.")
    return None


def judge_hint(workspace: Workspace) -> str:
    return "" if workspace.settings.judge else "Add a judge to tuner.yaml before the next run."


def corrected(workspace: Workspace, case: Case, text: str) -> Fields:
    """Return the fields for an answer that a person wrote. It keeps the type and the grading that the case has."""
    if not (text := text.strip()):
        return {"expected": None, "rubric": [line.compact() for line in case.rubric if line.text != AGREES]}
    if case.expected is not None and not isinstance(case.expected, str):
        try:
            return {"expected": from_json(text, allow_inf_nan=False)}
        except ValueError:
            raise InputError("This case's answer is JSON, and the new one is not.", "Put text in quotes.") from None
    was_label = case.logged and not (case.rubric or case.checks) and is_label(case.expected)
    if (was_label and not workspace.settings.graders) or needs_review(workspace, [case]):
        return answer_fields(text, workspace.settings.graders)
    return {"expected": text}


def rubric_fields(case: Case, text: str) -> Fields:
    """Make a rubric of a text with one criterion a line. A criterion that is unchanged keeps its id."""
    known = {one_line(line.text): line.compact() for line in case.rubric}
    lines = dict.fromkeys(filter(None, map(one_line, text.split("\n"))))
    return {"rubric": number_rubric([known.get(line, line) for line in lines])}


def one_line(text: str) -> str:
    return " ".join(text.split())
