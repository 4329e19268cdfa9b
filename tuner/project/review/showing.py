"""Turns a case and its replies into the plain data that the review page draws, with keys masked."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from tuner.core.case import Case, as_text
from tuner.core.keys import Mask
from tuner.core.messages import Message
from tuner.dataset.ratings import Rating
from tuner.loop.workspace import Workspace
from tuner.project.overview.conversation import ShownMessage, shown_message
from tuner.project.review.answers import approval, judge_hint, needs_review, one_line
from tuner.project.review.replies import CaseReply, replies_to

Shown = dict[str, Any]


def shown_turns(turns: Iterable[Message], mask: Mask) -> list[ShownMessage]:
    return [shown_message(Message.model_validate(mask.all(turn.compact()))) for turn in turns]


def shown_reply(text: str, turns: Sequence[Message], mask: Mask) -> list[ShownMessage]:
    """Return a reply's turns, which are stored only if there is more to them than its text."""
    return shown_turns(turns or [Message(role="assistant", content=text)], mask)


def shown_question(case: Case, mask: Mask) -> Shown:
    """Return what the case asks and how it is graded. Nothing in it depends on a system."""
    return {
        "input": shown_turns(case.messages, mask),
        "vars": [[mask(name), mask(as_text(value))] for name, value in case.vars.items()],
        "expected": mask(case.answer or ""),
        "rubric": mask("\n".join(one_line(line.text) for line in case.rubric)),
        "checks": mask("\n".join(json.dumps(check.compact(), ensure_ascii=False) for check in case.checks)),
    }


def shown_case(workspace: Workspace, case: Case, ratings: Sequence[Rating], mask: Mask) -> Shown:
    """Return a case with its replies, and the `ratings` of each."""
    ratings = [rating for rating in ratings if rating.question == case.twin_key]
    ungraded, replies = bool(needs_review(workspace, [case])), []
    for reply in replies_to(workspace, case, ratings):
        made = approval(workspace, reply.text, reply.turns) if ungraded else None
        replies.append(_rated_reply(reply, ratings, mask) | {"approval": made and made.sentence})
    logged = case.logged and case.logged.model_dump(mode="json", include={"model", "system", "error", "feedback"})
    return shown_question(case, mask) | {
        "id": case.id,
        "text": mask.cut(case.text, 160),
        "split": case.split,
        "class": mask(case.class_),
        "retired": case.status == "retired",
        "needs_review": ungraded,
        "judge_hint": judge_hint(workspace),
        "logged": mask.all(logged),
        "replies": replies,
    }


def _rated_reply(reply: CaseReply, ratings: Sequence[Rating], mask: Mask) -> Shown:
    result, own = reply.graded, [rating for rating in ratings if rating.reply_id == reply.id]
    return {
        "id": reply.id,
        "source": reply.source,
        "text": mask(reply.text),
        "turns": shown_reply(reply.text, reply.turns, mask),
        "grade": result and {"passed": None if result.failed else result.passed, "feedback": mask(result.feedback)},
        "ratings": [{"rater": rating.rater, "passed": rating.passed, "note": mask(rating.note)} for rating in own],
    }
