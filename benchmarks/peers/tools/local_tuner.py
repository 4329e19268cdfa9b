"""tuner on work.json: python local_tuner.py generate DTYPE, or sft, or grpo.

Generation is a whole `eval`, and GRPO the train phase of a `start`, so both store every reply. Supervised training is
the function that this phase calls.
"""

import importlib
import json
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from task import WARM_UP, WORK, conversation, report

from tuner import Case, Project
from tuner.core.config.models import ModelSpec, Provider, Route
from tuner.core.config.weights import WeightsSettings
from tuner.core.events import Event, Listener, ignore
from tuner.core.messages import Message, Params, Request
from tuner.models.local.backend import LocalBackend

GRADER = """
from task import likeness

def grade(case, trajectory):
    return likeness(trajectory.text, case.expected)
"""
method, dtype, *_ = *sys.argv[1:], "float32"
provider = Provider(type="local", device="cpu", dtype=dtype)
model = ModelSpec(provider="here", name=WORK["model"], max_tokens=WORK.get("max_tokens"))
backend = LocalBackend(Route(provider, model))
list(backend.generate([Request(model="", messages=WARM_UP, params=Params(max_tokens=2))]))
importlib.import_module("peft")


def project(settings: object, listener: Listener = ignore) -> Project:
    agent = {"model": "small", "prompt": "agents/main.md"}
    agent |= {"examples": {"file": "agents/examples.jsonl"}} if WORK["examples"] else {}
    agents = {
        "providers": {"here": provider.compact()},
        "models": {"small": model.compact()},
        "agents": {"main": agent},
    }
    files = {
        "tuner.yaml": json.dumps(settings),
        "agents.yaml": json.dumps(agents),
        "agents/main.md": WORK["prompt"],
        "agents/examples.jsonl": "".join(json.dumps({"input": q, "reply": a}) + "\n" for q, a in WORK["examples"]),
        "grader.py": GRADER,
    }
    Path("agents").mkdir()
    for name, text in files.items():
        Path(name).write_text(text)
    opened = Project(on_event=listener)
    opened.dataset.add(Case(id=f"c{n}", input=q, expected=a, split="train") for n, (q, a) in enumerate(WORK["cases"]))
    return opened


def generate() -> None:
    texts, answer = {}, LocalBackend.generate

    def noting(self: LocalBackend, requests: Sequence[Request]) -> Iterator[list]:
        for batch in answer(self, requests):
            texts.update({requests[index].messages[-1].text: reply.text for index, reply in batch})
            yield batch

    LocalBackend.generate = noting
    # Under `exact`, tuner would stop a reply that can no longer pass, and so write less than its peers.
    opened, began = project({"graders": [{"type": "contains"}]}), time.perf_counter()
    opened.eval(split="all")
    report(began, texts=[texts[question] for question, _ in WORK["cases"]])


def sft() -> None:
    from tuner.models.training.records import Demonstration
    from tuner.models.training.sft import train_adapter

    began, folder = time.perf_counter(), Path("adapter")
    demonstrations = [
        Demonstration(messages=[*conversation(q), Message(role="assistant", content=a)]) for q, a in WORK["cases"]
    ]
    options = {"seed": 0, "start": None, "checkpoints": folder, "progress": lambda *_: None}
    for name, data in train_adapter(backend.route, demonstrations, WeightsSettings(epochs=1), **options).files.items():
        (folder / name).write_bytes(data)
    report(began)


def grpo() -> None:
    phases = {}

    def listen(event: Event) -> None:
        if event.kind == "phase":
            phases[event.text] = time.perf_counter()
        if "candidate" in phases:
            steps = json.loads(next(Path(".tuner/levers/weights").rglob("train.json")).read_text())["body"]["steps"]
            rewards, groups = [step["reward"] for step in steps], sum(step.get("mixed", 0) for step in steps)
            report(phases["train"], rewards=rewards, groups=groups)
            sys.exit()

    weights = {"method": "grpo", "grpo": {"steps": WORK["steps"]}}
    graders = [{"type": "python", "function": "grader.py:grade"}]
    project({"levers": ["weights"], "weights": weights, "graders": graders}, listen).start()


{"generate": generate, "sft": sft, "grpo": grpo}[method]()
