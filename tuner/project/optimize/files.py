"""The files of the project that `optimize` works in."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from io import StringIO
from typing import Any

from ruamel.yaml import YAML

from tuner.core.errors import InputError
from tuner.core.text import clip

Prompt = str | dict[str, str]

METRIC = {"type": "python", "function": "metric.py:grade", "checks_answer": True}

_AGENTS = """\
# Made by tuner.optimize(). The prompts are in prompts/, and task.py runs them.
app:
  python: task.py:answer
  proxy: false
"""
_TASK = '''\
"""Runs the prompts on one input."""

from pathlib import Path

raise SystemExit("tuner.optimize() could not save your task. Define it in task.py in place of this line.")


def answer(input{parameters}):
    def read(path):
        return (Path(__file__).parent / path).read_text(encoding="utf-8")

    return task({prompt}, input{keywords})
'''
_METRIC = '''\
"""Scores one reply."""

raise SystemExit("tuner.optimize() could not save your metric. Define it in metric.py in place of this line.")


def grade(case, trajectory):
    return metric(case, trajectory.text)
'''


@dataclass(frozen=True)
class Prompts:
    """The user's prompt, or named prompts, each in a file of its own."""

    given: Prompt
    paths: dict[str, str]

    @classmethod
    def of(cls, prompt: object) -> "Prompts":
        named = {"prompt": prompt} if isinstance(prompt, str) else prompt
        if not (isinstance(named, Mapping) and named and all(isinstance(x, str) for x in (*named, *named.values()))):
            raise InputError(f"The prompt is {clip(repr(prompt), 60)}.", "Give a string, or a dict of named strings.")
        paths: dict[str, str] = {}
        for number, name in enumerate(named, 1):
            stem = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:60]
            is_free = stem and f"prompts/{stem}.md" not in paths.values()
            paths[name] = f"prompts/{stem}.md" if is_free else f"prompts/{stem or 'prompt'}--{number}.md"
        return cls(prompt if isinstance(prompt, str) else dict(named), paths)

    def read(self, read: Callable[[str], bytes]) -> Prompt:
        """Read the prompts from a version's files, in the shape that the user gave them."""
        texts = {name: read(path).decode(errors="replace") for name, path in self.paths.items()}
        return texts["prompt"] if isinstance(self.given, str) else texts


def project_files(prompts: Prompts, settings: Mapping[str, Any], keywords: list[str]) -> dict[str, bytes]:
    """Make the project's files. A function cannot be saved, so task.py and metric.py stop and say what they lack."""
    texts = {"prompt": prompts.given} if isinstance(prompts.given, str) else prompts.given
    reads = {name: f"read({path!r})" for name, path in prompts.paths.items()}
    named = "{" + ", ".join(f"{name!r}: {read}" for name, read in reads.items()) + "}"
    task = _TASK.format(
        prompt=reads["prompt"] if isinstance(prompts.given, str) else named,
        parameters="".join(f", {name}" for name in keywords),
        keywords="".join(f", {name}={name}" for name in keywords),
    )
    yaml, written = YAML(), StringIO()
    yaml.dump(dict(settings), written)
    files = {"agents.yaml": _AGENTS, "tuner.yaml": written.getvalue(), "task.py": task}
    files |= {"metric.py": _METRIC} if METRIC in settings.get("graders", ()) else {}
    files |= {prompts.paths[name]: text for name, text in texts.items()}
    return {path: text.encode(errors="replace") for path, text in files.items()}
