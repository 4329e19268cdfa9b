"""The choice of model: makes the same system with another model, for a search to race and tune."""

import re
from contextlib import suppress
from functools import lru_cache
from itertools import product
from pathlib import Path

from tuner.agent.app.upstream import FAMILIES, exported_origins
from tuner.core.config.agents import AgentsConfig
from tuner.core.config.edit import with_key
from tuner.core.config.models import ModelSpec, Provider, named_model, split_name
from tuner.core.errors import InputError, suggest
from tuner.core.system import System
from tuner.levers.cascade import apart
from tuner.levers.entries import free_name, with_entry, with_provider
from tuner.levers.without_examples import apart_from_examples
from tuner.models.encoder.detect import runs_on_encoder
from tuner.models.providers import traits

LEVER, CASCADE = "model", "cascade"
"""The levers that only a search has."""
_INHERITED = ("temperature", "top_p", "max_tokens", "stop")
"""What a model that agents.yaml does not define takes over from the one that it replaces."""


def model_in_place(config: AgentsConfig) -> str | None:
    """Return the key under `models:` of the model that answers first. An application may have no single one."""
    if config.app:
        return config.app.model or (next(iter(config.models)) if len(config.models) == 1 else None)
    return config.agents[config.entry].model


@lru_cache(maxsize=1)  # A command asks for them more than once, and editing YAML is slow.
def starting_points(system: System, names: tuple[str, ...], root: Path) -> dict[str, list[System]]:
    """Return the system with each model: as it stands, and then without the examples that tuner made, if it has any."""
    found: dict[str, list[System]] = {}
    for name in names:
        changed = with_model(system, name, root)
        bare = apart_from_examples(changed)[0]
        if all(bare.hash != earlier[-1].hash for earlier in found.values()):
            found[name] = [bare] if bare.hash == changed.hash or runs_on_encoder(bare, root) else [changed, bare]
    return found


def with_model(system: System, name: str, root: Path) -> System:
    """Return the system with that model in place of its own, less what only the old model could use."""
    old = model_in_place(system.config)
    system, key = _with_named(apart(system), name)
    config = system.config
    if key == old:
        return system
    if config.app:
        return system.with_key(("app", "model"), key)
    takes_labels = traits(config.routes[key].provider, root).trainable
    replaced = {name: agent for name, agent in config.agents.items() if agent.model == old}
    changes = {"adapter": None, "model": key} | ({} if takes_labels else {"labels": None})
    document = system.document
    for agent, (setting, value) in product(replaced, changes.items()):
        document = with_key(document, ("agents", agent, setting), value)
    system = system.changed({document.name: document.raw})
    unused = {agent.adapter for agent in replaced.values()} - {agent.adapter for agent in system.config.agents.values()}
    return system.changed({path: None for folder in unused if folder for path in system.under(folder)})


def _with_named(system: System, name: str) -> tuple[System, str]:
    """Return the system with the model under `models:`, and its key there."""
    config = system.config
    if name in config.models:
        return system, name
    if key := next((key for key, model in config.models.items() if model.name == name), None):
        return system, key
    system, spec = _place(system, name)
    same = (key for key, model in config.models.items() if (model.provider, model.name) == (spec.provider, spec.name))
    if key := next(same, None):
        return system, key
    short = re.sub(r"[^\w.-]+", "-", spec.name.rstrip("/").rpartition("/")[2])
    key = free_name(short, lambda key: key not in config.models)
    old = config.models[in_place].compact() if (in_place := model_in_place(config)) else {}
    entry = {"provider": spec.provider, "name": spec.name} | {each: old[each] for each in _INHERITED if each in old}
    return with_entry(system, "models", key, entry), key


def _place(system: System, name: str) -> tuple[System, ModelSpec]:
    """Work out who serves a model. A name that does not say goes to the provider of the model in place."""
    config = system.config
    prefix, _, rest = name.partition("/")
    if rest and prefix in config.providers:
        return system, ModelSpec(provider=prefix, name=rest)
    named = None
    with suppress(InputError):
        named = named_model(name)
    kind, bare = split_name(name)
    if route := config.routes.get(model_in_place(config) or next(iter(config.models), "")):
        same_kind = named.provider == route.provider.type if named else route.provider.type != "local"
        if same_kind and (bare == name or kind == "local"):
            return system, ModelSpec(provider=route.model.provider, name=bare)
    elif config.app and bare == name:
        for family, url in exported_origins(config.app).items():
            if family != "gemini" and (named is None or named.provider == family):
                return _with_own_provider(system, family, url, name)
    if named is None:
        raise InputError(
            f"'{name}' is not under `models:` in {system.document.name}, and does not say who serves it.",
            f"Put the provider in front, as in openai/{name}. {suggest(name, config.models)}",
        )
    return system, named


def _with_own_provider(system: System, family: str, url: str, name: str) -> tuple[System, ModelSpec]:
    """Send the model to the address that the application uses. One from the environment stays out of the version."""
    config, variables = system.config, FAMILIES[family].addresses
    if not (config.app and config.app.env.keys() & variables.keys()):
        return system, ModelSpec(provider=family, name=name)
    provider = Provider(type=family, base_url=url, api_key_env=FAMILIES[family].keys[0])
    system, key = with_provider(system, "app", provider)
    return system, ModelSpec(provider=key, name=name)
