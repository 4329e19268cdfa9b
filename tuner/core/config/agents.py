"""The schema of `agents.yaml`."""

from collections.abc import Collection, Iterator
from posixpath import normpath
from typing import Annotated

from pydantic import AfterValidator, Field

from tuner.core.config.document import Problem
from tuner.core.config.models import ModelSpec, Provider, Route
from tuner.core.errors import suggest
from tuner.core.record import Record

SystemPath = Annotated[str, AfterValidator(lambda path: normpath(path.replace("\\", "/")))]
"""A path from the project's folder, spelt as a version spells it."""


class Examples(Record):
    file: SystemPath
    nearest: int | None = Field(None, gt=0)
    """How many to show, chosen for each input. Without it, all are shown."""


class Agent(Record):
    model: str
    prompt: SystemPath | None = None
    examples: Examples | None = None
    adapter: SystemPath | None = None


class AgentsConfig(Record):
    providers: dict[str, Provider] = {}
    models: dict[str, ModelSpec] = {}
    agents: dict[str, Agent] = Field(min_length=1)

    @property
    def entry(self) -> str:
        """The agent that a case goes to: `main`, or else the first."""
        return "main" if "main" in self.agents else next(iter(self.agents))

    @property
    def routes(self) -> dict[str, Route]:
        return {name: Route(self.providers[model.provider], model) for name, model in self.models.items()}

    def problems(self, files: Collection[str]) -> Iterator[Problem]:
        """Names that lead nowhere."""
        for name, model in self.models.items():
            yield from unknown(("models", name, "provider"), "provider", model.provider, self.providers)
        for name, agent in self.agents.items():
            at = ("agents", name)
            yield from unknown((*at, "model"), "model", agent.model, self.models)
            if agent.prompt:
                yield from unknown((*at, "prompt"), "tracked file", agent.prompt, files)
            if agent.examples:
                yield from unknown((*at, "examples", "file"), "tracked file", agent.examples.file, files)
            if agent.adapter:
                yield from unknown((*at, "adapter"), "tracked file", f"{agent.adapter}/adapter_config.json", files)


def unknown(at: tuple[str | int, ...], noun: str, name: str, known: Collection[str]) -> Iterator[Problem]:
    if name not in known:
        yield Problem(at, f"there is no {noun} '{name}'.", suggest(name, known))
