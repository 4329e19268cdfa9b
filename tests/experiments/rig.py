"""The routing task, with a scripted model that ignores what it has learnt when it is told to be forgetful."""

import json
from pathlib import Path

from tests import routing

TOPICS = {words[0]: label for label, words in routing.TOPICS.items()}
FRAMES = "seeds: 2\nframes:\n  calm: You are calm.\n  forgetful: You are forgetful.\n"
SHOWN = "conditions:\n  shown:\n    lever: examples\n"
FILE = FRAMES + SHOWN


def cases(train=1, dev=1):
    """So many for each of four topics."""
    return [
        {"id": f"{topic}-{n}", "input": f"{topic} question n{n}", "expected": label, "class": label, "split": split}
        for topic, label in TOPICS.items()
        for n, split in enumerate(["train"] * train + ["dev"] * dev)
    ]


def agent(body):
    return "unknown" if "forgetful" in body["messages"][0]["content"] else routing.learner(body)


def project(tuner, endpoint, text=FILE, rows=None, settings=""):
    root = routing.make_project(tuner, endpoint, rows or cases(), settings)
    endpoint.script = agent
    Path("study.yaml").write_text(text)
    return root


def run(tuner, *options, code=0):
    return tuner("experiment", "study.yaml", "--json", *options, code=code).json


def means(report):
    return {(row["condition"], row["frame"]): row["score"] and row["score"]["mean"] for row in report["rows"]}


def cells(report, condition):
    return [cell for cell in report["cells"] if cell["condition"] == condition]


def plan(number=1):
    return json.loads(Path(f"experiments/study/plan-{number}.json").read_text())
