"""Lists a trace's tool calls once each, though model calls and the tools' own spans all report them."""

import re

from tuner.core.case import as_text
from tuner.dataset.chat import Turns
from tuner.dataset.traces.messages import result_text, text_of
from tuner.dataset.traces.record import EMPTY, Data, Span, parsed

_TOOL_NOISE = re.compile(r"^(?:execute_tool|running tool:|tool[:.]|Function:) ?|\.tool$", re.IGNORECASE)
_EVENT = re.compile(r"tool\.(?:\w+\.)*(\w+)\.(start|success|error|retry|finish)-\d+")
"""BeeAI makes a span of each event of a call."""


class ToolCalls:
    """Joins the reports of one tool call: by its id, or else by the tool's name and the order of calls."""

    def __init__(self) -> None:
        self._calls: list[Data] = []

    def hear(self, turns: Turns, *, new: bool = False) -> None:
        """Take in messages. Unless they are `new`, they may repeat what was heard before."""
        met: list[Data] = []
        waiting: list[tuple[str, Data]] = []
        for turn in turns:
            for place, call in enumerate(turn.get("tool_calls", ())):
                known = self._find(call, [] if new and not call["id"] else self._calls, met, by_name=not new)
                if known is None:
                    self._calls.append(known := call | {"said": "" if place else text_of(turn)})
                met.append(known)
                waiting.append((call["id"], known))
            if turn["role"] == "tool":
                id = turn.get("tool_call_id")
                among = [*waiting, *((known["id"], known) for known in self._calls)]
                if pair := next((pair for pair in among if id and pair[0] == id), waiting[0] if waiting else None):
                    pair[1]["result"] = turn["content"]
                    waiting = [other for other in waiting if other is not pair]

    def ran(self, span: Span) -> None:
        name, event = found.groups() if (found := _EVENT.fullmatch(span.name)) else (span.name, "start")
        if event != "start":
            own = [known for known in self._calls if known["name"] == name]
            if own and (result := result_text(span.output) or span.error):
                own[-1].setdefault("result", result)
            return
        arguments = span.input if span.input not in EMPTY else next((e[2].get("content") for e in span.events), None)
        call = {"id": span.call, "name": _TOOL_NOISE.sub("", name), "arguments": as_text(parsed(arguments) or {})}
        free = [known for known in self._calls if "ran" not in known]
        same = [known for known in free if parsed(known["arguments"]) == parsed(call["arguments"])]
        known = self._find(call, free, [], by_name=True) or next(iter(same if arguments else ()), None)
        if known is None and not (self._calls and call["name"].startswith("handoff")):
            self._calls.append(known := call | {"said": ""})
        if known is not None:
            known["ran"] = True
            if result := result_text(span.output) or span.error:
                known.setdefault("result", result)

    def _find(self, call: Data, among: list[Data], taken: list[Data], *, by_name: bool) -> Data | None:
        free = [known for known in among if known["name"] == call["name"] and not any(known is t for t in taken)]
        found = next((known for known in free if call["id"] and known["id"] == call["id"]), None)
        if found or not by_name:
            return found
        # The Responses API gives one call two ids.
        same = (known for known in free if parsed(known["arguments"]) == parsed(call["arguments"]))
        return next(same, None) or next((known for known in free if not (known["id"] and call["id"])), None)

    def turns(self) -> Turns:
        turns: Turns = []
        for number, call in enumerate(self._calls, 1):
            made = {"id": call["id"] or f"call_{number}", "name": call["name"], "arguments": call["arguments"]}
            turns.append({"role": "assistant", "content": call["said"], "tool_calls": [made]})
            if "result" in call:
                turns.append({"role": "tool", "content": call["result"], "tool_call_id": made["id"]})
        return turns
