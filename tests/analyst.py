"""A scripted analyst for the routing task, on the same endpoint as its agent."""

import json
import re
from collections import defaultdict

from tests import routing

PROMPT = "agents/main.md"
SETTINGS = "levers: [prose]\nanalyst: {provider: default, name: analyst}\n"


def cases(train=3, topics=("invoice", "parcel", "password", "refund")):
    """For each topic `train` train cases and 2 dev cases; and test cases, up to the 40 that allow a gate."""
    labels = {word: label for label, words in routing.TOPICS.items() for word in words}
    splits = ["train"] * train + ["dev"] * 2 + ["test"] * (40 // len(topics) - train - 2)
    return [
        {"id": f"{topic}-{n}", "input": f"{topic} question n{n}", "expected": labels[topic], "split": split}
        for topic in topics
        for n, split in enumerate(splits)
    ]


def failures(shown):
    """The numbers of the failures, by their topic and expected answer."""
    groups = defaultdict(list)
    pattern = r'<failure number="(\d+)">\s*<input>(\w+).*?<expected>(\w+)'
    for number, topic, label in re.findall(pattern, shown, re.DOTALL):
        groups[topic, label].append(int(number))
    return dict(sorted(groups.items()))


def edit(numbers, replace, search="", place=PROMPT, summary="a rule"):
    return {
        "summary": summary,
        "failures": numbers,
        "changes": [{"place": place, "search": search, "replace": replace}],
    }


def rules(shown):
    return [edit(ns, f"{topic}={label}", summary=f"route {topic}") for (topic, label), ns in failures(shown).items()]


def finding(shown):
    return {"cause": "No rule covers the topic.", "kind": "missing_rule", "edit": "Add one."}


def script(edits=rules, analyse=finding, agent=routing.learner):
    def reply(body):
        if body["model"] != "analyst":
            return agent(body)
        shown = body["messages"][1]["content"]
        return json.dumps({"edits": edits(shown)} if "<failure number=" in shown else analyse(shown))

    return reply


def project(tuner, endpoint, rows=None, settings="", folder=".", **parts):
    root = routing.make_project(tuner, endpoint, rows or cases(), SETTINGS + settings, folder)
    endpoint.script = script(**parts)
    return root


def shown(endpoint):
    return [body["messages"][1]["content"] for body in endpoint.requests if body["model"] == "analyst"]


def held_out_calls(endpoint, train=3):
    """The prompts under which dev cases were run."""
    asked = (body["messages"] for body in endpoint.requests if body["model"] != "analyst")
    return {
        messages[0]["content"] for messages in asked if messages[-1]["content"][-2:] in (f"n{train}", f"n{train + 1}")
    }
