"""A small task for whole runs: route a message by its topic, with a scripted model that learns only from examples."""

import json
from itertools import pairwise
from pathlib import Path

TOPICS = {
    "billing": ["invoice", "charge", "receipt"],
    "shipping": ["parcel", "courier", "tracking"],
    "account": ["password", "login", "username"],
    "returns": ["refund", "exchange", "broken"],
}


def cases(per_class=25, hard=0):
    """`hard` more train cases have a topic of their own, which no example can teach."""
    rows = [
        {"id": f"{label}-{n:02}", "input": f"{words[n % 3]} question {label[0]}{n}", "expected": label, "class": label}
        for label, words in TOPICS.items()
        for n in range(per_class)
    ]
    for n, label in zip(range(hard), list(TOPICS) * hard, strict=False):
        rows.append({"id": f"hard-{n}", "input": f"riddle{n} x", "expected": label, "class": label, "split": "train"})
    return rows


def learner(body):
    """The answer of an example on the same topic, or of a `topic=label` rule in the prompt."""
    messages = body["messages"]
    topic = messages[-1]["content"].split()[0]
    for asked, answered in pairwise(messages):
        if answered["role"] == "assistant" and asked["content"].split()[0] == topic:
            return answered["content"]
    rules = dict(word.split("=") for word in messages[0]["content"].split() if word.count("=") == 1)
    return rules.get(topic, "unknown")


def write_cases(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def make_project(tuner, endpoint, rows=None, settings="", folder="."):
    """Endpoint faults are not retried, so that no test waits."""
    endpoint.script = learner
    tuner("init", folder, "--model", "scripted", "--base-url", endpoint.url)
    agents = Path(folder, "agents.yaml")
    agents.write_text(agents.read_text().replace("type: openai\n", "type: openai\n    retries: 0\n"))
    Path(folder, "tuner.yaml").write_text(settings)
    Path(folder, "systems", "systems.jsonl").unlink()
    tuner("-C", folder, "snapshot")
    tuner("-C", folder, "dataset", "add", write_cases(Path(folder, "cases.jsonl").resolve(), rows or cases()))
    return Path(folder).resolve()
