"""A scripted analyst for the routing task, on the same endpoint as its agent."""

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


def cases_in(shown, kinds="miss"):
    """The number, the first word of the input and the expected answer of each case of those kinds."""
    found = []
    for group in re.findall(r"<group>.*?</group>", shown, re.DOTALL):
        for number, body in re.findall(rf'<(?:{kinds})(?: n="(\d+)")?[^>]*>(.*?)</(?:{kinds})>', group, re.DOTALL):
            topic = re.search(r"(?:<input>|input: |user: |\A)\s*(\w+)", body)
            if topic and (label := re.search(r"<expected>(\w+)", body) or re.search(r"<expected>(\w+)", group)):
                found.append((int(number or 0), topic[1], label[1]))
    return found


def failures(shown):
    """The numbers of the misses, by their topic and expected answer."""
    groups = defaultdict(list)
    for number, topic, label in cases_in(shown):
        groups[topic, label].append(number)
    return dict(sorted(groups.items()))


def first_place(shown):
    return re.search(r'<place name="([^"]+)"', shown)[1]


def edit(replace, search="", place=PROMPT):
    return f'<edit place="{place}"><search>{search}</search><replace>{replace}</replace></edit>'


def whole(text, place=PROMPT):
    return f'<whole place="{place}">\n{text}\n</whole>'


def draft(*changes, kind="patch", summary="a rule"):
    return f'<draft kind="{kind}" summary="{summary}">\n{"".join(changes)}\n</draft>\n'


def cause(numbers, text="No rule covers the topic.", kind="missing_rule"):
    return f'<cause misses="{", ".join(map(str, numbers))}" kind="{kind}">{text}</cause>\n'


def rules(shown):
    """One draft, which adds a `topic=label` line to the first place for each topic that was missed."""
    missed = failures(shown)
    added = "\n".join(f"{topic}={label}" for topic, label in missed)
    causes = "".join(map(cause, missed.values()))
    return causes + draft(edit(added, place=first_place(shown)), summary="route by topic") if missed else "<no_draft/>"


def script(write=rules, agent=routing.learner):
    """`write` makes the analyst's reply from what it is shown."""
    return lambda body: write(body["messages"][1]["content"]) if body["model"] == "analyst" else agent(body)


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
