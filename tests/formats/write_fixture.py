"""Writes the fixture of today's format: `python -m tests.formats.write_fixture`. The cases are model-written.

Until that format is released, `--again` replaces it. What the project answered is kept beside it, for its tests.
"""

import csv
import json
import os
import shutil
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

from tests import analyst, routing
from tests.dataset.trace_samples import langfuse
from tests.endpoint import Endpoint, Raw
from tests.formats.frozen import HOME, URL, answers, freeze, identity, thaw
from tests.tiny_encoder import build_tiny_encoder
from tests.tiny_model import build_tiny_model
from tuner import Project
from tuner.cli.main import main
from tuner.storage.formats import FORMAT

SETTINGS = """\
analyst: {provider: default, name: analyst}
examples: {nearest: 0, steps: 1}
weights: {rank: 1, alpha: 4, among_labels: true, epochs: 20, learning_rate: 0.02, steps: 1, trim: false}
workers: 1
budget: {prices: {scripted: {input: 2, output: 2}, cheap: {input: 1, output: 1}}}
"""
LOCAL = """\
providers: {default: {type: local, device: cpu, dtype: float32}}
models: {main: {provider: default, name: ../tiny, temperature: 0, max_tokens: 12}}
agents: {main: {model: main, prompt: agents/main.md, labels: [billing, shipping]}}
"""
ENCODER = """\
providers: {default: {type: local, device: cpu}}
models: {main: {provider: default, name: ../encoder}}
agents: {main: {model: main}}
"""


def tuner(*arguments, code=0):
    assert main(arguments) == code, arguments


def add_cases():
    topics = [("invoice", "billing"), ("parcel", "shipping")]
    rows = [f"t{n},{topics[n % 2][0]} {n},{topics[n % 2][1]}\n" for n in range(41)]
    Path("tickets.csv").write_text("".join(["id,input,expected\n", *rows]))
    tuner("dataset", "add", "tickets.csv")
    tuner("dataset", "update", "t0", "--input", "invoice für Zoë", "--tag", "pinned")
    tuner("dataset", "note", "t0", "Finance confirmed this label.")
    tuner("dataset", "retire", "t1", "-m", "A test message.")
    private = {"id": "private", "input": "invoice of a named customer", "expected": "billing", "split": "train"}
    tuner("dataset", "add", routing.write_cases("private.jsonl", [private]))
    tuner("dataset", "drift", "--forget", "private.jsonl")
    Path("private.jsonl").unlink()


def make_history():
    """A version of examples that a purge then spoils, an adapter, and restores of the first version."""
    tuner("tag", "first")
    tuner("start", "--lever", "examples", "--id", "private")
    tuner("tag", "gone")
    tuner("tag", "gone", "--delete")
    tuner("restore")
    tuner("dataset", "purge", "private", "--yes")
    build_tiny_model(Path("../tiny"), hidden_size=32, intermediate_size=32, num_hidden_layers=1, head_dim=8)
    Path("agents.yaml").write_text(LOCAL)
    tuner("snapshot", "-m", "Try a small model")
    tuner("start", "--lever", "weights")
    tuner("tag", "small", "v05")
    tuner("compare", "first", "small", "--split", "test")
    audit("first", "small")
    build_tiny_encoder(Path("../encoder"), known="invoice parcel")
    Path("agents.yaml").write_text(ENCODER)
    tuner("start", "--lever", "weights")
    tuner("restore", "first")
    tuner("start", "--goal", "cost", "--models", "cheap")
    tuner("restore", "first")
    Path("app.py").write_text('GREETING = ("Say hello "\n            "first.")  # A prompt inside source.\n')
    Path("tuner.yaml").write_text(f"{SETTINGS}track: [app.py#GREETING]\n")
    tuner("snapshot", "-m", "Track a prompt inside source")


def audit(*versions):
    tuner("audit", *versions, "--size", "6", "--out", "../sheet.csv")
    with Path("../sheet.csv").open(encoding="utf-8-sig", newline="") as sheet:
        rows = [[row["input"], row["reply"], row["reply"] in ("billing", "shipping")] for row in csv.DictReader(sheet)]
    with Path("../sheet.csv").open("w", encoding="utf-8", newline="") as sheet:
        csv.writer(sheet).writerows([["input", "reply", "verdict"], *rows])
    tuner("audit", *versions, "--ratings", "../sheet.csv", "--rater", "script")


def review_a_trace():
    """A logged reply that is rated and still needs review, an edit that is undone, and a kind of failure."""
    with Project(Path.cwd()) as project:
        project.dataset.add([langfuse()], split="train")
        (case,) = [case.id for case in project.dataset.cases() if case.logged]
        review = project.review("script")
        review.rate(case, review.cases([case])[0]["replies"][0]["id"], False, "It gives no date.")
        review.undo(review.edit(case, "expected", "shipping"))
        project.rename_mode(project.modes().kinds[0].id, "A kind that was named", by="script")


def leave_a_run_open(endpoint):
    """In a fresh clone, so that state.db stays small. The key is refused half way through the candidate's gate."""
    shutil.rmtree(".tuner")
    answer, changed = endpoint.script, []

    def until_refused(body):
        if body["model"] != "analyst" and "=" in body["messages"][0]["content"]:
            changed.append(body)
        return Raw(401, "The key has expired.") if len(changed) > 5 else answer(body)

    endpoint.script = analyst.script(lambda shown: analyst.cause([1], "It is a slip.", "slip"))
    tuner("start", "--lever", "prose", "--limit", "1")  # Without a draft, the case ends `difficult`.
    endpoint.script = until_refused
    tuner("retry", "--difficult", "--yes")
    tuner("start", "--lever", "prose", "--class", "shipping", "--limit", "2", code=1)


def write(fixture):
    with closing(Endpoint(analyst.script())) as endpoint, tempfile.TemporaryDirectory() as folder:
        os.environ[URL] = endpoint.url
        (project := Path(folder, "project")).mkdir()
        with chdir(project):
            tuner("init", "--model", "scripted", "--base-url", f"${{{URL}}}")
            Path("tuner.yaml").write_text(SETTINGS)
            add_cases()
            make_history()
            review_a_trace()
            leave_a_run_open(endpoint)
        shutil.rmtree(fixture, ignore_errors=True)
        freeze(project, fixture)
        thaw(fixture, copy := Path(folder, "copy"))
        endpoint.script = analyst.script()
        expected = {"identity": identity(fixture), **answers(copy, endpoint)}
        fixture.with_suffix(".json").write_text(json.dumps(expected, indent=1, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    if (fixture := HOME / f"format{FORMAT}").exists() and sys.argv[1:] != ["--again"]:
        sys.exit(f"{fixture} is frozen. A change that cannot read it needs a new format number.")
    write(fixture)
