"""Making a cascade of two systems, and taking it apart again."""

from typing import Any

from tuner.core.config.agents import Agent
from tuner.core.config.models import ModelSpec, with_built_in
from tuner.core.errors import InputError
from tuner.core.system import System
from tuner.levers.entries import free_name, with_entry, with_provider

NO_APPLICATION = "A cascade is made of two agents, and an application chooses its own models."


def joined(cheap: System, dear: System) -> System:
    """Return `cheap` with a cascade to the agent of `dear`, which brings copies of its files. It has no threshold yet.

    Raises `InputError`, with the reason, if these two cannot make a cascade.
    """
    if cheap.config.app or dear.config.app:
        raise InputError(NO_APPLICATION, "Make each model an agent under `agents`, or let the application hand on.")
    system, config = apart(cheap), dear.config
    agent = config.agents[config.cascade.to if config.cascade else config.entry]
    name = free_name("fallback", lambda name: name not in system.config.agents and not _has_files(system, name))
    entry, files = _renamed(dear, agent, name)
    system, model = _with_provider_of(system, dear, config.models[agent.model])
    models = system.config.models
    entry["model"] = next(
        (key for key in models if models[key] == model), free_name(name, lambda key: key not in models)
    )
    if entry["model"] not in models:
        system = with_entry(system, "models", str(entry["model"]), model.compact())
    if agent.examples and agent.examples.embeddings:
        system, model = _with_provider_of(system, dear, agent.examples.embeddings)
        entry["examples"]["embeddings"] = model.compact()
    first = system.config.entry
    system = with_entry(system.changed(files), "agents", name, entry).with_key(
        ("agents", first, "cascade"), {"to": name}
    )
    for problem in system.document.validate(type(config), context=system.files).problems(system.files):
        raise InputError(problem.cause[:1].upper() + problem.cause[1:], problem.hint)
    return system


def apart(system: System) -> System:
    """Return the system without its cascade, its second agent, and the files that only that agent uses."""
    config = system.config
    if not config.cascade:
        return system
    name, alone = config.cascade.to, system.with_key(("agents", config.entry, "cascade"), None)
    others = [agent for key, agent in config.agents.items() if key != name]
    if any(name in agent.handoffs for agent in others):
        return alone
    own = _files(system, config.agents[name]).difference(*(_files(system, agent) for agent in others))
    return alone.with_key(("agents", name), None).changed(dict.fromkeys(own))


def _has_files(system: System, name: str) -> bool:
    return any(path.startswith((f"agents/{name}.", f"adapters/{name}/")) for path in system.files)


def _files(system: System, agent: Agent) -> set[str]:
    labels = agent.labels if isinstance(agent.labels, str) else None
    named = [agent.prompt, labels, agent.examples and agent.examples.file, agent.memory and agent.memory.file]
    return {path for path in system.files if path in named}.union(system.under(agent.adapter) if agent.adapter else ())


def _renamed(system: System, agent: Agent, name: str) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return the agent's entry in `agents.yaml` and its files, with each file named after `name`."""
    entry, files = agent.compact(), {}

    def copied(path: str, suffix: str) -> str:
        if path in system.files:
            files[f"agents/{name}{suffix}"] = system.read(path)
        return f"agents/{name}{suffix}"

    if agent.prompt:
        entry["prompt"] = copied(agent.prompt, ".md")
    if isinstance(agent.labels, str):
        entry["labels"] = copied(agent.labels, ".labels.txt")
    if agent.examples:
        entry["examples"]["file"] = copied(agent.examples.file, ".examples.jsonl")
    if agent.memory:
        entry["memory"]["file"] = copied(agent.memory.file, ".memory.jsonl")
    if agent.adapter:
        folder, entry["adapter"] = agent.adapter.rstrip("/"), f"adapters/{name}"
        files |= {entry["adapter"] + path.removeprefix(folder): system.read(path) for path in system.under(folder)}
    return entry, files


def _with_provider_of(system: System, other: System, model: ModelSpec) -> tuple[System, ModelSpec]:
    """Bring in the provider that a model of another system needs, and return the model as it is named here."""
    system, name = with_provider(system, model.provider, with_built_in(other.config.providers)[model.provider])
    return system, model.model_copy(update={"provider": name})
