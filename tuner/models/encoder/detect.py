"""Tells an encoder from a model that writes text, by its config alone."""

from functools import lru_cache
from pathlib import Path

from tuner.core.config.models import Route
from tuner.core.config.variables import expand
from tuner.core.errors import TunerError
from tuner.core.system import System
from tuner.models.local.source import holds_encoder, locate
from tuner.models.providers import traits


def is_encoder(route: Route, root: Path) -> bool:
    """Whether the route leads to a text encoder that runs here. This loads no weights, and does not import torch."""
    if not traits(route.provider, root).trainable:
        return False
    try:
        return _holds_encoder(expand(route.model.name), route.model.revision, root)
    except (TunerError, ImportError):  # Connecting to it says what is wrong.
        return False


def runs_on_encoder(system: System, root: Path) -> bool:
    """Whether the agent that cases go to has an encoder as its model."""
    config = system.config
    return bool(config.entry) and is_encoder(config.routes[config.agents[config.entry].model], root)


@lru_cache
def _holds_encoder(name: str, revision: str | None, root: Path) -> bool:
    return holds_encoder(locate(str(root / name) if (root / name).is_dir() else name, revision, weights=False))
