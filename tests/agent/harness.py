"""A system in a folder and a scripted model, for tests of one try."""

import json
from pathlib import Path
from textwrap import dedent

from tuner.core.case import Case
from tuner.core.config.settings import Settings
from tuner.core.messages import Reply, ToolCall
from tuner.core.protocols import Context
from tuner.core.system import System
from tuner.storage.objects import ObjectStore

MODELS = """\
providers: {api: {base_url: "http://127.0.0.1:1/v1"}}
models: {small: {provider: api, name: small}}
"""


def write(root: Path, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(dedent(text))


def system_of(root: Path, config: str, files=None) -> System:
    files = {"agents.yaml": MODELS + dedent(config), **{name: dedent(text) for name, text in (files or {}).items()}}
    write(root, files)
    objects = ObjectStore(root / "systems" / "objects")
    return System({}, objects).changed({name: text.encode() for name, text in files.items()})


def context_of(root: Path, **settings) -> Context:
    return Context(root, Settings(**settings))


def case(text="hello", id="k1", **setup) -> Case:
    return Case(id=id, input=text, setup=setup)


def call(name, /, **arguments) -> Reply:
    return Reply(
        tool_calls=[ToolCall(id=f"id-{name}", name=name, arguments=json.dumps(arguments))], finish="tool_calls"
    )


def results(trajectory):
    return [message.text for message in trajectory.turns if message.role == "tool"]


class Scripted:
    """Gives its replies in turn, and then the last one again. One that is an exception is raised."""

    def __init__(self, *replies):
        self.replies = replies
        self.requests = []

    def complete(self, request, usable=None):
        reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
        self.requests.append(request)
        if isinstance(reply, Exception):
            raise reply
        return Reply(text=reply) if isinstance(reply, str) else reply
