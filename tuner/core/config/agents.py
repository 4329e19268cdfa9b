"""The schema of `agents.yaml`."""

from collections.abc import Collection, Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from tuner.core.config.document import Problem
from tuner.core.config.models import EmbeddingSpec, ModelSpec, Provider, Route, with_built_in
from tuner.core.config.programs import App, Tool
from tuner.core.config.programs import Examples as Examples
from tuner.core.config.programs import SystemPath as SystemPath
from tuner.core.errors import suggest
from tuner.core.record import Record

Label = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]


class Memory(Record):
    """The notes that an agent can recall and add to."""

    file: SystemPath = "agents/memory.jsonl"
    """The notes. Each line is a JSON object with `text`.

    The file doesn't have to exist yet.
    """
    tokens: int = Field(400, ge=0)
    """The token budget for recalled notes.

    A token counts as four bytes.
    """
    remember: bool = True
    """Offer the `remember` tool."""


class Cascade(Record):
    """A second agent that answers when the first isn't sure."""

    to: str
    """The second agent's name.

    It answers with its own model, prompt, examples and adapter.
    """
    threshold: float | None = Field(None, ge=0, le=1)
    """The confidence that the first agent must exceed. `tuner cascade` fits it."""


class Agent(Record):
    """A model with its prompt, tools and examples."""

    model: str
    """A name under `models`."""
    prompt: SystemPath | None = None
    """The system prompt's file. In it, `{{input}}` stands for the case's text, and `{{name}}` for one of its `vars`."""
    examples: Examples | None = None
    """The agent's few-shot examples."""
    adapter: SystemPath | None = None
    """A LoRA adapter's folder.

    It lies under adapters/, in peft's format, and needs a local model.
    """
    labels: SystemPath | list[Label] | None = None
    """A local model's only allowed replies. Give a list, or a file with one label on each line."""
    memory: Memory | None = None
    """Notes that the agent can recall."""
    tools: list[str] = []
    """Names under `tools`."""
    skills: list[str] | Literal["all"] = []
    """Names under `agents/skills/`, or `all`."""
    handoffs: list[str] = []
    """Agents that it may hand over to."""
    cascade: Cascade | None = None
    """A second agent answers when this one is unsure. Only the agent that cases go to can have one."""
    description: str = ""
    """What other agents are told about it."""
    max_turns: int = Field(8, gt=0)
    """The most model calls per user message. The first agent's value holds across hand-offs."""


class AgentsConfig(Record):
    """The providers, models, tools and agents of a system."""

    providers: dict[str, Provider] = {}
    """A service that serves models."""
    models: dict[str, ModelSpec] = {}
    """A model, as a name or these keys."""
    tools: dict[str, Tool] = {}
    """A tool needs `python`, `command` or `mcp`."""
    agents: dict[str, Agent] = {}
    """Cases go to `main`, or else the first agent."""
    app: App | None = None
    """Your application, in place of `agents`. It needs one of `python`, `command` and `url`."""

    @property
    def entry(self) -> str:
        """The agent that a case goes to: `main`, or else the first. An application has none."""
        return "main" if "main" in self.agents else next(iter(self.agents), "")

    @property
    def cascade(self) -> Cascade | None:
        return self.agents[self.entry].cascade if self.entry else None

    @property
    def routes(self) -> dict[str, Route]:
        providers, models = with_built_in(self.providers), self.models | self.embedders
        return {name: Route(providers[model.provider], model) for name, model in models.items()}

    @property
    def embedders(self) -> dict[str, EmbeddingSpec]:
        """The models that choose examples, by their keys in `routes`."""
        shown = (owner.examples for owner in ([self.app] if self.app else self.agents.values()))
        return {each.embeddings.key: each.embeddings for each in shown if each and each.embeddings}

    @property
    def called(self) -> list[str]:
        """The keys in `routes` of the models that a try may call."""
        return [*(dict.fromkeys(agent.model for agent in self.agents.values()) or self.models), *self.embedders]

    def problems(self, files: Collection[str]) -> Iterator[Problem]:
        """Yield a problem for each name that leads nowhere."""
        for name, model in self.models.items():
            yield from unknown(("models", name, "provider"), "provider", model.provider, with_built_in(self.providers))
        for name, agent in self.agents.items():
            yield from self._agent_problems(("agents", name), agent, files)
            if agent.cascade:
                yield from self._cascade_problems(name, agent, agent.cascade)
        if self.app:
            yield from self._app_problems(self.app, files)
        elif not self.agents:
            yield Problem(("agents",), "`agents` is missing.", "Add an agent, or your own application under `app`.")

    def _agent_problems(self, at: tuple[str, ...], agent: Agent, files: Collection[str]) -> Iterator[Problem]:
        yield from unknown((*at, "model"), "model", agent.model, self.models)
        if agent.prompt:
            yield from unknown((*at, "prompt"), "tracked file", agent.prompt, files)
        if agent.examples:
            yield from self._examples_problems((*at, "examples"), agent.examples, files)
        if agent.adapter:
            yield from unknown((*at, "adapter"), "tracked file", f"{agent.adapter}/adapter_config.json", files)
        if isinstance(agent.labels, str):
            yield from unknown((*at, "labels"), "tracked file", agent.labels, files)
        if agent.labels is not None and (agent.tools or agent.skills or agent.handoffs):
            hint = "Remove `labels`, or move them to a second agent and hand off to it."
            yield Problem((*at, "labels"), "an agent with `labels` cannot call tools.", hint)
        if agent.memory and not agent.memory.file.startswith("agents/"):
            yield from unknown((*at, "memory", "file"), "tracked file", agent.memory.file, files)
        for number, tool in enumerate(agent.tools):
            yield from unknown((*at, "tools", number), "tool", tool, self.tools)
        for number, other in enumerate(agent.handoffs):
            yield from unknown((*at, "handoffs", number), "other agent", other, self.agents.keys() - {at[-1]})

    def _cascade_problems(self, name: str, agent: Agent, cascade: Cascade) -> Iterator[Problem]:
        at, model = ("agents", name, "cascade"), self.models.get(agent.model)
        yield from unknown((*at, "to"), "other agent", cascade.to, self.agents.keys() - {name})
        if name != self.entry:
            yield Problem(
                at, "only the agent that receives the cases can have a cascade.", f"Move it to `{self.entry}`."
            )
        if agent.tools or agent.skills or agent.handoffs:
            cause = "a cascade's first agent cannot call tools, since its answer may be thrown away."
            yield Problem(at, cause, "Give them to the second agent alone.")
        if model and (provider := with_built_in(self.providers).get(model.provider)) and provider.type == "anthropic":
            cause = f"{model.name} gives no confidence, since Anthropic's API has no logprobs."
            yield Problem(at, cause, "Put another model first. This one can be the second.")

    def _examples_problems(self, at: tuple[str, ...], examples: Examples, files: Collection[str]) -> Iterator[Problem]:
        yield from unknown((*at, "file"), "tracked file", examples.file, files)
        if model := examples.embeddings:
            yield from unknown((*at, "embeddings"), "provider", model.provider, with_built_in(self.providers))

    def _app_problems(self, app: App, files: Collection[str]) -> Iterator[Problem]:
        if self.agents:
            yield Problem(("app",), "both `app` and `agents` would answer the cases.", "Keep one of them.")
        if app.model:
            yield from unknown(("app", "model"), "model", app.model, self.models)
        if app.examples:
            yield from self._examples_problems(("app", "examples"), app.examples, files)
            yield from unknown(("app", "examples", "into"), "tracked file", app.examples.into, files)


def unknown(at: tuple[str | int, ...], noun: str, name: str, known: Collection[str]) -> Iterator[Problem]:
    if name not in known:
        yield Problem(at, f"there is no {noun} '{name}'.", suggest(name, known))
