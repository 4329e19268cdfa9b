"""Grading the tool calls that an agent made."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import JsonValue, model_validator

from tuner.core.case import Case
from tuner.core.messages import Message, ToolCall
from tuner.core.protocols import Context, Model
from tuner.core.record import Record
from tuner.core.text import clip
from tuner.core.tries import Score, Trajectory
from tuner.graders.base import BaseGrader
from tuner.graders.exact import comparable, same

_OPTIONAL = ""
_HOUSEKEEPING = re.compile(r"load_skill|read_skill_file|run_skill_script|remember|transfer_to_.+")
"""The tools that tuner gives an agent, which no case can know of."""
_UNIMPORTANT = re.compile(r"[ ,./\-_*^]")


class Wanted(Record):
    """A call that the agent should make."""

    name: str
    """The tool's name."""
    arguments: dict[str, JsonValue] | None = None
    """Values that the call must have. It may have others."""
    accepted: dict[str, list[JsonValue]] | None = None
    """Every argument that the call may have, with its accepted values, as in BFCL. `""` makes one optional."""

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if self.arguments is not None and self.accepted is not None:
            raise ValueError("give `arguments` or `accepted`, not both")
        return self

    def fault(self, call: ToolCall, schemas: Mapping[str, Any] | None) -> str:
        """Say what is wrong with a call's arguments. With the tools' `schemas`, so is an extra one, bar a default."""
        try:
            given = json.loads(call.arguments.strip() or "{}")
        except (ValueError, RecursionError):
            given = None
        if not isinstance(given, dict):
            return "its arguments are not a JSON object"
        if self.accepted is not None:
            return _unaccepted(given, self.accepted)
        for name, value in (self.arguments or {}).items():
            if name not in given or not same(given[name], value):
                return f"{name} should be {spell(value)}, but is {spell(given[name]) if name in given else 'missing'}"
        if schemas is None or self.arguments is None:
            return ""
        properties = schemas.get(call.name, {}).get("properties", {})
        for name, value in given.items():
            default = properties[name].get("default") if isinstance(properties.get(name), dict) else None
            if name not in self.arguments and value is not None and not same(value, default):
                return f"{clip(name, 60)} should be left out, but is {spell(value)}"
        return ""

    def why_unmet(self, fits: Sequence[bool], spare: Sequence[ToolCall], schemas: Mapping[str, Any] | None) -> str:
        """Say why no call stands for this one, given the `spare` calls that stand for no other."""
        for call in (call for call in spare if call.name == self.name):
            fault = self.fault(call, schemas)
            return f"In the call to {self.name}, {fault}." if fault else f"The call to {self.name} is out of order."
        return f"{self.name} was not called{' often enough' if any(fits) else ''}."


class ToolCalls(BaseGrader):
    """Checks the agent's tool calls. The score is the share of wanted calls that it made with the right arguments."""

    calls: list[Wanted]
    """The wanted calls. An empty list means that the agent must make none."""
    ordered: bool = False
    """Whether they must come in this order."""
    extra: bool | None = None
    """Whether other calls are allowed. By default they are, unless `calls` is empty or a call has `accepted`."""
    extra_arguments: bool | None = None
    """Whether a call may have arguments beyond `arguments`, other than with their default values."""

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        turns, known = trajectory.own_turns(case), {wanted.name for wanted in self.calls} | _offered(case)
        made = [c for m in turns for c in m.tool_calls if c.name in known or not _HOUSEKEEPING.fullmatch(c.name)]
        closed = (
            self._is_a_row(case) and bool(_offered(case)) if self.extra_arguments is None else not self.extra_arguments
        )
        schemas = {tool.name: tool.parameters for tool in trajectory.tools} if closed else None
        fits = [[call.name == w.name and not w.fault(call, schemas) for call in made] for w in self.calls]
        matched = _in_order(fits, len(made)) if self.ordered else _in_any_order(fits)
        spare = [call for number, call in enumerate(made) if number not in matched]
        faults = [w.why_unmet(fits[n], spare, schemas) for n, w in enumerate(self.calls) if n not in matched.values()]
        spare = self._unwanted(case, spare, turns)
        total = max(len(self.calls), len(matched) + len(spare))
        if total > len(self.calls):
            faults.append(f"Calls that were not asked for: {clip(', '.join(call.name for call in spare), 200)}.")
        value = len(matched) / total if total else 1
        return Score(value=value, feedback=" ".join(faults) or "The tool calls are right.")

    def _is_a_row(self, case: Case) -> bool:
        """Whether it has the form that the first release gave to the calls of a fine-tuning row."""
        bare = self.compact().keys() == {"type", "calls"} and all(call.arguments is not None for call in self.calls)
        return bare and case.source is not None

    def _unwanted(self, case: Case, spare: list[ToolCall], turns: Sequence[Message]) -> list[ToolCall]:
        """Pick those of the other calls that count against the reply."""
        if self.extra is not None:
            return [] if self.extra else spare
        if not self.calls or any(wanted.accepted is not None for wanted in self.calls):
            return spare
        names = {wanted.name for wanted in self.calls} | _offered(case) if self._is_a_row(case) else set()
        replies = [message.tool_calls for message in turns if any(call.name in names for call in message.tool_calls)]
        return [call for call in spare if any(call in reply for reply in replies)]


def _offered(case: Case) -> set[str]:
    """Name the tools that the case brings."""
    tools = case.setup.get("tools")
    return {str(tool.get("name")) for tool in tools if isinstance(tool, dict)} if isinstance(tools, list) else set()


def spell(value: Any) -> str:
    return clip(json.dumps(value, ensure_ascii=False), 120)


def _unaccepted(given: Mapping[str, Any], accepted: Mapping[str, Any]) -> str:
    for name in (name for name in given if name not in accepted):
        return f"{clip(name, 60)} is not one of its arguments"
    for name, listed in accepted.items():
        values = listed if isinstance(listed, list) else [listed]
        if not (any(_accepts(given[name], value) for value in values) if name in given else _OPTIONAL in values):
            options = " or ".join(spell(value) for value in values if value != _OPTIONAL) or "left out"
            return f"{name} should be {options}, but is {spell(given[name]) if name in given else 'missing'}"
    return ""


def _accepts(found: Any, value: Any) -> bool:
    """Compare as BFCL does: text without spaces and light punctuation, and an object's keys with their own lists."""
    if isinstance(found, str) and isinstance(value, str):
        return _bare(found) == _bare(value)
    if isinstance(found, dict) and isinstance(value, dict):
        return not _unaccepted(found, value)
    if isinstance(found, list) and isinstance(value, list):
        return len(found) == len(value) and all(map(_accepts, found, value))
    return same(found, value)


def _bare(text: str) -> str:
    return _UNIMPORTANT.sub("", comparable(text, False)).replace("'", '"')


def _in_any_order(fits: Sequence[Sequence[bool]]) -> dict[int, int]:
    """Find the largest matching, from each call made to the wanted call that it stands for."""
    matched: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        for made in (made for made, fit in enumerate(fits[wanted]) if fit and made not in tried):
            tried.add(made)
            if made not in matched or place(matched[made], tried):
                matched[made] = wanted
                return True
        return False

    for wanted in range(len(fits)):
        place(wanted, set())
    return matched


def _in_order(fits: Sequence[Sequence[bool]], made: int) -> dict[int, int]:
    """Match calls by their longest common subsequence."""
    best: list[dict[int, int]] = [{} for _ in range(made + 1)]
    for wanted, row in enumerate(fits):
        above, best = best, [{}]
        for n in range(made):
            best.append(max([above[n + 1], best[n], above[n] | {n: wanted} if row[n] else {}], key=len))
    return best[made]
