"""A scripted model for Chat Completions, Responses and Anthropic's Messages, with cases for it.

It calls the tool that it is offered, and then sorts a ticket by the examples or `topic=team` rules in its prompt.
"""

import json
import re

from tests import provider
from tuner.core.text import strings_in

TEAMS = {"invoice": "billing", "parcel": "shipping", "password": "account", "refund": "returns"}
_ARGUMENTS = {"customer": "Ada"}


def cases():
    """Five cases a topic. Each try starts a framework anew, so there are just enough for a proof."""
    splits = ["train", "train", "dev", "test", "test"]
    return [
        {"input": f"{topic} question n{number}", "expected": team, "split": split}
        for topic, team in TEAMS.items()
        for number, split in enumerate(splits)
    ]


def reply(seen):
    body = seen.body
    text = None if body.get("tools") and "call_1" not in json.dumps(body) else _team(body)
    if seen.path.endswith("/messages"):
        call = {"type": "tool_use", "id": "call_1", "name": "plan_of", "input": _ARGUMENTS}
        return provider.message({"type": "text", "text": text}) if text else provider.message(call, stop="tool_use")
    function = {"name": "plan_of", "arguments": json.dumps(_ARGUMENTS)}
    if seen.path.endswith("/responses"):
        call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "status": "completed", **function}
        return provider.response(provider.said(text) if text else call)
    calls = [{"id": "call_1", "type": "function", "function": function}]
    return provider.completion({"content": text}) if text else provider.completion({"tool_calls": calls}, "tool_calls")


def _team(body):
    shown = "\n".join(strings_in([body.get(key) for key in ("system", "instructions", "messages", "input")]))
    rules = dict(re.findall(r"Input: (\w+) .*\n *Reply: (\w+)", shown) + re.findall(r"(\w+)=(\w+)", shown))
    topics = re.findall(r"(\w+) question n\d", shown)
    return rules.get(topics[-1] if topics else "", "unknown")
