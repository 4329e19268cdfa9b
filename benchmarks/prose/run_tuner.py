"""tuner's `prose` lever on the simulation, in this process, with the settings that `tuner init` writes."""

import random
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import simulation

from tuner.core.case import Case
from tuner.core.events import Event
from tuner.core.messages import Reply, Request, Usage
from tuner.evaluation import runner
from tuner.models.openai import Endpoint
from tuner.project import Project
from tuner.project.start import Summary

Analyst = Callable[[str, random.Random], str]


def between(tag: str, text: str) -> str:
    found = re.search(rf"<{tag}\b[^>]*>(.*?)</{tag}>", text, re.DOTALL)
    return found[1].strip() if found else ""


def draft(kind: str, prompt: str) -> str:
    return f'<draft kind="{kind}" summary="new rules">\n<whole place="agents/main.md">\n{prompt}\n</whole>\n</draft>\n'


def analyst(shown: str, draw: random.Random) -> str:
    """It makes the same guess from a case as it does for gepa, and has no other way to know a rule.

    As for gepa, it passes over a case that its earlier guesses have mended. One draft takes the guesses in the order
    of how often they were made, and the other only those that were made twice, or else the first.
    """
    prompt, behind = between("place", shown), defaultdict(list)
    for group in re.findall(r"<group>.*?</group>", shown, re.DOTALL):
        for message in re.findall(r"<(?:miss|case)\b[^>]*>(.*?)</", group):
            if guess := simulation.guess(prompt, message, between("expected", group), draw):
                behind[guess].append((message, between("expected", group)))

    def applied(guesses: list[simulation.Guess]) -> str:
        text = prompt
        for guess in guesses:
            if any(simulation.intended(text, message) != expected for message, expected in behind[guess]):
                text = simulation.edited(text, guess)
        return text

    every = sorted(behind, key=lambda guess: -len(behind[guess]))
    surest = [guess for guess in every if len(behind[guess]) > 1] or every[:1]
    return draft("rewrite", applied(every)) + draft("patch", applied(surest)) if every else "<no_draft/>"


class Models:
    """Takes the place of the HTTP client. Every request that gets this far is counted."""

    def __init__(self, analyst: Analyst) -> None:
        self.analyst, self.made = analyst, []

    def send(self, request: Request, seconds: float, quirks: frozenset[str]) -> Reply:
        first, second = (message.text for message in request.messages[:2])
        draw = random.Random(request.seed)
        self.made.append(request.model)
        text = self.analyst(second, draw) if request.model == "analyst" else None
        text = text or simulation.answer(first, second, draw)
        return Reply(text=text, usage=Usage(calls=1, input_tokens=len(first + second) // 4, output_tokens=1))


def one_by_one(work: Callable, jobs: Iterator, workers: int, ahead: int) -> Iterator:
    """What one worker does, without the thread, which costs more than a simulated call."""
    yield from (work(job, None) for job in jobs)


@dataclass
class Result:
    bests: list[tuple[int, str]]
    """Each version's prompt, with the calls made until it was kept."""
    calls: int
    summary: Summary


def run(
    seed: int,
    splits: dict[str, list[dict]],
    analyst: Analyst = analyst,
    prompt: str = simulation.PROMPT,
) -> Result:
    models, bests = Models(analyst), [(0, prompt.strip())]
    scratch = tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None)

    def named(endpoint: Endpoint, *_: object) -> None:
        """A request's seed comes from the endpoint's identity, so each seed of the simulation gets its own draws."""
        endpoint.identity = {"simulation": str(seed)}

    connect = patch.multiple(Endpoint, __init__=named, check=lambda _: None, send=models.send)
    inline = patch.object(runner, "in_threads", one_by_one)
    with scratch as folder, connect, inline:
        root, first = Path(folder, "project"), Path(folder, "prompt.md")
        first.write_text(prompt)

        def hear(event: Event) -> None:
            if event.kind == "version":
                bests.append((len(models.made), (root / "agents/main.md").read_text().strip()))

        names = {"model": "agent", "analyst": "analyst", "base_url": "http://127.0.0.1/v1"}
        with Project.init(root, prompt=first, on_event=hear, **names) as project:
            project.dataset.add(Case(**case, split=split) for split, cases in splits.items() for case in cases)
            summary = project.start(levers=["prose"], seed=seed, workers=1)
    assert summary.ending == "proved", summary.message
    return Result(bests, len(models.made), summary)
