"""Gathers what an opened case shows beside its tries, and names the parts of a try's score in words."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from tuner.core.case import Case, Logged, as_text
from tuner.core.errors import TunerError
from tuner.core.hashing import digest
from tuner.core.messages import Message
from tuner.core.tries import Try
from tuner.dataset.ratings import Rating
from tuner.graders.grading import Grading

if TYPE_CHECKING:
    from tuner.project.overview.tries import TextPool

_GRADER = re.compile(r"\d+\.(\D.*)")
_JUDGES_LINE = re.compile(r"judge-(\d+)")


def named_parts(result: Try, case: Case, grading: Grading) -> list[tuple[str, float]]:
    """Name each part of a score once: a rubric's line by its text, and a grader by its type."""
    parts = {**result.trajectory.rewards, **(result.score.parts if result.score else {})}
    if not parts:
        return []
    lines = {line.id: line.text for line in case.rubric}
    own = {name: f"Line {line[1]} of the judge's rubric" for name in parts if (line := _JUDGES_LINE.fullmatch(name))}
    with suppress(TunerError):
        if own and digest(case.key, grading.fingerprint(case)) == result.basis:  # Else today's lines are others.
            own |= {line.id: line.text for judge in grading.judges(case) for line in judge.lines(case)}
    lines |= own
    graders = {name: grader[1] for name in parts if (grader := _GRADER.fullmatch(name))}
    if not isinstance(case.expected, dict):  # There it may be a field's name.
        lines.setdefault("expected", "Gives the expected answer")
    judged, times, seen = not lines.keys().isdisjoint(parts), Counter(graders.values()), Counter[str]()
    named = []
    for name, value in parts.items():
        if (kind := graders.get(name)) is None:
            named.append((lines.get(name, name), value))
        elif not (kind == "judge" and judged):  # A judge's score is only the mean of its lines.
            seen[kind] += 1
            named.append(
                (f"The {kind} grader" + (f", {seen[kind]} of {times[kind]}" if times[kind] > 1 else ""), value)
            )
    return named


def case_details(case: Case, ratings: Sequence[Rating], texts: "TextPool", width: int, room: int) -> dict[str, Any]:
    """Return what a trace logged for the case, in `room` characters, and people's ratings, as places in the pool."""
    rated = [
        {
            "rater": texts.add(rating.rater, width),
            "passed": rating.passed,
            "note": texts.add(rating.note, width),
            "turns": _turns(rating.turns or [Message(role="assistant", content=rating.reply)], texts, width),
        }
        for rating in ratings
        if rating.question == case.twin_key
    ]
    details = {"ratings": rated, "logged": case.logged and _logged(case, case.logged, texts, width, room)}
    return {name: value for name, value in details.items() if value}


def _logged(case: Case, logged: Logged, texts: "TextPool", width: int, room: int) -> dict[str, Any]:
    prompt = [Message(role="system", content=logged.system)] if logged.system else []
    turns = [*case.messages, *logged.messages]
    sizes = (
        min(len(turn.text), width) + sum(min(len(c.arguments), width) for c in turn.tool_calls) for turn in turns[::-1]
    )
    fitting = max(sum(size <= room for size in accumulate(sizes)), 1)
    feedback = (
        ": ".join(filter(None, [each.name, "" if each.value is None else as_text(each.value), each.comment]))
        + ("" if each.by == "unknown" else f" (from a {each.by})")
        for each in logged.feedback
    )
    return {
        "source": texts.add(" · ".join(filter(None, [logged.format, logged.model, logged.at[:10]])), width),
        "turns": _turns([*prompt, *turns[-fitting:]], texts, width),
        "left_out": len(turns[:-fitting]),
        "start": len(prompt),
        "error": texts.add(logged.error, width),
        "feedback": texts.add("\n".join(feedback), width),
    }


def _turns(messages: Sequence[Message], texts: "TextPool", width: int) -> list[int]:
    return [texts.add_turn(message.compact(), width) for message in messages]
