"""Makes a case of an exchange. What was logged becomes the answer only if a person approved it."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from tuner.core.case import Check, LoggedFeedback
from tuner.core.hashing import digest
from tuner.core.thinking import split_thinking
from tuner.dataset.answers import answer_fields
from tuner.dataset.chat import Turns, simplest
from tuner.dataset.feedback import kind_of
from tuner.dataset.traces.exchanges import Exchange
from tuner.dataset.traces.messages import text_of
from tuner.dataset.traces.payloads import reply_in
from tuner.dataset.traces.platforms import CORRECTION
from tuner.dataset.traces.record import Data

_MOST_TURNS = 21
"""A request and ten earlier exchanges. With all of them, the cases of a long session would grow as its square."""
_YES = re.compile(
    r"true|yes|(?:thumbs?[ _-]?)?up|👍|positive|good|correct|pass(?:ed)?|approved?|accepted|helpful|liked?", re.I
)
_YES_OR_NO = re.compile(r"thumb|^(?:is.?)?correct$|approved|accepted|passed|liked", re.I)
"""Names under which 1 means yes. Under another, it may be the lowest of five stars."""
_RUBRICS = ("expected_facts", "guidelines")


def case_of(exchange: Exchange, session: str, number: int, graders: Sequence[Check]) -> Data:
    """Make the case of an exchange, which is the `number`th of its trace."""
    spans = exchange.spans
    start = min((span.start for span in spans if span.start), default=0)
    feedback = [given for span in spans for given in span.feedback]
    logged = {
        "format": spans[0].format,
        "trace": spans[0].trace,
        "at": datetime.fromtimestamp(start, UTC).isoformat(timespec="seconds") if start else "",
        "model": next((span.model for span in spans[::-1] if span.model), ""),
        "system": exchange.system,
        "messages": exchange.followed,
        "error": exchange.error,
        "feedback": [given.compact() for given in feedback],
    }
    case = {"input": _input(exchange.request), "vars": dict(sorted(exchange.variables.items())), "logged": logged}
    # A resumed session repeats its earlier lines, with their ids, under another session id.
    place = [spans[0].id] if spans[0].kind == "turn" else [spans[0].trace or case, number]
    # Names and numbers stay out of the hash, or masked ones could be found again by trying them.
    words = [word for word in text_of(exchange.request[-1]).split() if word.isalpha() and word.islower()]
    case["id"] = f"trace-{digest(place, words)[:12]}"
    if session:
        case["group"] = f"session-{digest(session)[:10]}"
    about_reply = [given for span in spans if span.id in exchange.replied for given in span.feedback]
    return case | _grading(exchange, [given for given in about_reply if given.by == "person"], graders)


def _input(request: Turns) -> str | Turns:
    """Keep the text of the earlier turns. Their tool calls are of tools that the tuned agent may not have."""
    spoken = [turn for turn in request if turn["role"] != "tool" and turn["content"]][-_MOST_TURNS:]
    return simplest([{"role": turn["role"], "content": turn["content"]} for turn in spoken])


def _grading(exchange: Exchange, people: list[LoggedFeedback], graders: Sequence[Check]) -> Data:
    """Take an answer or a rubric from what people said of the reply."""
    answer, rubric = "", list[str]()
    for given in people:
        if given.name == CORRECTION:
            answer = _correction(given.value) or answer
        elif given.name in _RUBRICS and given.value:
            lines = given.value if isinstance(given.value, list) else [given.value]
            lead = "The reply states this: " if given.name == "expected_facts" else ""
            rubric += [f"{lead}{line}" for line in lines]
    verdicts = [given for given in people if given.value not in (None, "")]
    last = exchange.followed[-1] if exchange.followed else {}
    replied = last.get("role") == "assistant" and "tool_calls" not in last and not exchange.error
    if replied and verdicts and all(map(_approves, verdicts)):
        answer = split_thinking(text_of(last)).answer
    found = answer_fields(answer.strip(), graders) if answer.strip() else {}
    return found | ({"rubric": [*found.get("rubric", []), *rubric]} if rubric else {})


def _correction(value: Any) -> str:
    return value if isinstance(value, str) else reply_in(value)


def _approves(given: LoggedFeedback) -> bool:
    """Whether a rating says without doubt that the reply is right. `toxicity: true` does not."""
    if kind_of(given.name) not in ("verdict", "praise", "grade") and given.name.lower() != "quality":
        return False
    value = str(given.value).strip()
    return bool(_YES.fullmatch(value) or (value in ("1", "1.0") and _YES_OR_NO.search(given.name)))
