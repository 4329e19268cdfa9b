"""Finds, in the spans of one trace, what the user asked and what the application did about it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from tuner.core.case import as_text
from tuner.dataset.chat import Turns
from tuner.dataset.traces.calls import ToolCalls
from tuner.dataset.traces.messages import from_text, read_messages, text_of
from tuner.dataset.traces.payloads import reply_in, request_in
from tuner.dataset.traces.record import EMPTY, UNSET, Data, Span, mapping, parsed, word

_FROM_THE_LOOP = re.compile(
    r"\s*(?:Observation\b|Now proceed and carry out|(?:Tool|Function) (?:results?|outputs?|response)\b|Call id: "
    r"|Error:\n|EXECUTION RESULT|<(?:tool_response|tool_result|function_results|returncode|observation)>)",
    re.IGNORECASE,
)
"""How agents that call tools in plain text begin a message in the user's role."""
_ENVELOPE = re.compile("'(?:role|finish_reason|generations)': ")
"""Marks a request or a response whose messages are empty, and which is itself no text."""
_FINAL_TOOLS = ("final_answer", "final_output", "final_result", "finish", "attempt_completion")
"""Tools through which agents give their reply."""


@dataclass
class Exchange:
    """One request of the user's, with what came before it and what followed."""

    request: Turns
    """The earlier turns, and the request last."""
    followed: Turns
    spans: list[Span]
    variables: Data = field(default_factory=dict)
    system: str = ""
    error: str = ""
    replied: set[str] = field(default_factory=set)
    """The ids of the spans whose output is the reply. Feedback on another span is not about the reply."""


@dataclass
class _Call:
    """A model call, with its messages cut at the user's last one."""

    span: Span
    system: str
    request: Turns
    since: Turns
    output: Turns

    @classmethod
    def of(cls, span: Span) -> "_Call":
        events = sorted(span.events, key=lambda event: event[0])
        asked = _messages(span.input, "user") or read_messages([e[2] for e in events if not e[1]], "user")
        output = _messages(span.output, "assistant") or read_messages([e[2] for e in events if e[1]], "assistant")
        return cls(span, _system(span, asked), *_cut(asked), _cut(output)[1])

    @property
    def asked(self) -> str:
        return text_of(self.request[-1]) if self.request else ""

    @property
    def reply(self) -> str:
        return text_of(self.output[-1]) if self.output and self.output[-1]["role"] == "assistant" else ""


def exchanges(spans: list[Span]) -> Iterator[Exchange]:
    """Yield each request in a trace. Most hold one; an agent's log and a span around a whole chat hold several."""
    if any(span.kind == "turn" for span in spans):
        yield from _of_log(spans)
        return
    tree = _Tree(spans)
    starts = [call.span.start for call in tree.new_requests()]
    for since, until in pairwise([-1.0, *starts, float("inf")]):
        part = _Tree([span for span in tree.spans if since <= _began(span, tree, starts) < until]) if starts else tree
        if exchange := part.exchange():
            yield exchange


def _began(span: Span, tree: "_Tree", starts: list[float]) -> float:
    """Return a span's start, but for one that only wraps the call of a later request, the start of that call."""
    inside = [call.span.start for call in tree.calls if span.id in tree.above[call.span.id]]
    return min(inside) if inside and min(inside) in starts else span.start


class _Tree:
    """The spans of one trace, in the order in which they began."""

    def __init__(self, spans: list[Span]) -> None:
        by_id = {span.id: span for span in spans}
        self.above = {span.id: _ancestors(span, by_id) for span in spans}
        self.spans = sorted(spans, key=lambda span: (span.start, len(self.above[span.id])))
        calls = [_Call.of(s) for s in self.spans if s.kind == "model" or (s.events and s.kind == "" and not s.name)]
        calls = [call for call in calls if call.request or call.output or call.span.error]
        wrappers = {id for call in calls if call.request for id in self.above[call.span.id]}
        self._all = {call.span.id: call for call in calls if call.span.id not in wrappers}
        inner = {span.id for span in spans if span.kind in ("tool", "search")}
        self._own = [s for s in self.spans if s.id not in inner and inner.isdisjoint(self.above[s.id])]
        self.calls = [self._all[span.id] for span in self._own if span.id in self._all]
        """The model calls that no tool made."""
        self._outer = self._find_outer()

    def new_requests(self) -> Iterator[_Call]:
        """Yield the calls, after the first, that answer another request and are no further step of the same."""
        calls = [call for call in self.calls if call.request and call.span.start]
        if not calls or (self._outer and self._outer[0].id in self.above[calls[-1].span.id]):
            return
        alike = [call for call in calls if call.system == calls[0].system]
        for before, call in pairwise(alike):
            goes_on = len(call.request) > len(before.request) and before.request[-1] in call.request
            chained = bool(before.reply) and before.reply in call.asked
            if call.request != before.request and (goes_on or ((call.system or alike == calls) and not chained)):
                yield call

    def exchange(self) -> Exchange | None:
        call = self._asking()
        outer, request, since, variables = self._outer or (None, [], [], {})
        if not request and not call:
            return None
        if call and (not request or (len(request) == 1 and text_of(request[0]) in call.asked)):
            request = call.request[:-1] + request if request and _has_history(call) else request or call.request
        last = max(self.calls, key=lambda call: (call.span.end, call.span.start), default=None)
        around = [s for s in self._own if s.id not in self._all and (not last or s.id in self.above[last.span.id])]
        around.sort(key=lambda span: (len(self.above[span.id]), -span.end))
        reply, replier = self._reply(around, last, since)
        followed = self._steps(since, outer)
        if not reply and (made := [call for turn in followed for call in turn.get("tool_calls", ())]):
            reply = reply_in(made[-1]["arguments"]) if made[-1]["name"] in _FINAL_TOOLS else ""
        if reply and not (followed and followed[-1]["role"] == "assistant" and text_of(followed[-1]) == reply):
            followed.append({"role": "assistant", "content": reply})
        system = (call.system if call else "") or (_system(outer, _messages(outer.input, "user")) if outer else "")
        whole = [span for span in around if span is outer or span.id in ("trace", replier) or _is_root(span)]
        replied = {"trace", *(span.id for span in whole), *([last.span.id] if last and last.reply == reply else [])}
        # A step that failed is no failure of a trace that went on to reply.
        errors = [span.error for span in (self.spans if not reply or any(s.error for s in whole) else ()) if span.error]
        error = next((told for told in errors[::-1] if told != "failed"), "".join(errors[:1]))
        return Exchange(request, followed, self.spans, variables, system, error, replied)

    def _find_outer(self) -> tuple[Span, Turns, Turns, Data] | None:
        """Find the outermost step that was given the user's request, and that the first model call is part of."""
        steps = [span for span in self._own if span.id not in self._all]
        if self.calls:
            steps = [span for span in steps if span.id in self.above[self.calls[0].span.id]]
        steps.sort(key=lambda span: len(self.above[span.id]))
        prompts = "\n".join(call.system + call.asked for call in self.calls if call.request)
        for any_form in (False,) if prompts else (False, True):
            for span in steps:
                turns, variables = request_in(span.input, prompts=prompts, any_form=any_form)
                request, since = _cut(turns or read_messages([e[2] for e in span.events if not e[1]], "user"))
                if request:
                    return span, request, since, variables
        return None

    def _asking(self) -> _Call | None:
        """Choose the call that has the request: the first, unless it wraps in a prompt what the last has bare."""
        if not (calls := [call for call in self.calls if call.request]):
            return None
        first, last = calls[0], calls[-1]
        ending = last.asked.strip().rpartition("\n")[2]
        bare = len(ending) > 8 and len(last.asked) < len(first.asked) and ending in first.asked
        return next(call for call in calls if call.asked == last.asked) if bare else first

    def _reply(self, around: list[Span], last: _Call | None, since: Turns) -> tuple[str, str]:
        """Return the reply that the user got, and the id of the span that has it."""
        said = last.reply if last else ""
        for span in around:
            output = [event[2] for event in span.events if event[1]] if span.output in UNSET else span.output
            if (reply := reply_in(output, said)) or span.error:
                return reply, span.id
        if last:
            return said, last.span.id
        return (text_of(since[-1]) if since and since[-1]["role"] == "assistant" else ""), ""

    def _steps(self, since: Turns, outer: Span | None) -> Turns:
        """List each tool call once, with its result, from the model calls and the tools' own spans together."""
        steps = ToolCalls()
        steps.hear(since)
        for span in self.spans:
            if call := self._all.get(span.id):
                steps.hear(call.since)
                steps.hear(call.output, new=True)
        if outer:
            steps.hear(_cut(read_messages(outer.output, "assistant"))[1])
        tools = {span.id: span for span in self.spans if span.kind == "tool"}
        for span in tools.values():
            if span.name != "(merged tools)" and not (span.parent in tools and tools[span.parent].name == span.name):
                steps.ran(span)
        return steps.turns()


def _of_log(spans: list[Span]) -> Iterator[Exchange]:
    """Cut an agent's log at each message of the user's."""
    spans = sorted(spans, key=lambda span: span.start) if all(span.start for span in spans) else spans
    made: list[Exchange] = []
    system, before = "", None
    for span in spans:
        for turn in span.output or ():
            if turn == before and not turn.get("tool_calls"):  # Sent, and then reported back.
                continue
            before = turn
            if turn["role"] == "system":
                system = system or text_of(turn)
            elif turn["role"] == "user" and not _FROM_THE_LOOP.match(text_of(turn)):
                earlier = made[-1] if made else Exchange([], [], [])
                cleared = bool(earlier.request) and text_of(earlier.request[-1]) == "/clear"
                unanswered = earlier.request[:-1] if _is_command(earlier) else earlier.request
                history = [] if cleared else unanswered + [t for t in earlier.followed[-1:] if t["role"] == "assistant"]
                made.append(Exchange([*history, turn], [], [], system=system))
            elif made:
                made[-1].followed.append(turn)
        if made:
            made[-1].spans.append(span)
            made[-1].error = span.error or ("" if span.output else made[-1].error)
    # A message that another followed before any reply is part of that one's request.
    yield from (each for each in made if each.followed or each.error or (each is made[-1] and not _is_command(each)))


def _is_command(exchange: Exchange) -> bool:
    """Whether the request was a command to the agent's own program, which no model saw."""
    return bool(exchange.request) and not exchange.followed and text_of(exchange.request[-1]).startswith("/")


def _messages(value: Any, role: str) -> Turns:
    """Read what a model call was given or gave. A value of no known form is the text of one message."""
    if value in UNSET or (role == "user" and parsed(value) in EMPTY):
        return []
    if turns := read_messages(value, role):
        return turns
    if role == "user" and (turns := request_in(value)[0]):
        return turns
    data = parsed(value)
    bare = isinstance(data, list | dict) and _ENVELOPE.search(str(data))
    return [] if bare else from_text(as_text(data if isinstance(data, str) else value), role)


def _cut(turns: Turns) -> tuple[Turns, Turns]:
    """Split messages after the user's last one, leaving out the system's."""
    turns = [turn for turn in turns if turn["role"] != "system"]
    users = [place for place, turn in enumerate(turns, 1) if turn["role"] == "user"]
    typed = [place for place in users if not _FROM_THE_LOOP.match(text_of(turns[place - 1]))]
    cut = typed[-1] if typed else users[0] if users else 0
    return turns[:cut], turns[cut:]


def _system(span: Span, turns: Turns) -> str:
    told = read_messages(span.system, "system", held=True) or [turn for turn in turns if turn["role"] == "system"]
    return "\n\n".join(map(text_of, told)) or word(mapping(span.output), "instructions")


def _is_root(span: Span) -> bool:
    """Whether a span has no parent. One that is known only from its feedback may have."""
    return not span.parent and bool(span.start)


def _has_history(call: _Call) -> bool:
    return any(turn["role"] == "assistant" for turn in call.request)


def _ancestors(span: Span, by_id: dict[str, Span]) -> set[str]:
    """Return the ids above a span. `trace`, the record of the whole trace, is above every other."""
    found, above = {"trace"}, by_id.get(span.parent)
    while above and above.id not in found:
        found.add(above.id)
        above = by_id.get(above.parent)
    return found - {span.id}
