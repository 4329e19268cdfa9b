"""The types of provider, and what each declares about itself."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.core.config.models import Provider
from tuner.core.usercode import load_plugin
from tuner.models.presets import PRESETS

PROVIDERS = {
    **dict.fromkeys(PRESETS, "tuner.models.openai:Endpoint"),
    "anthropic": "tuner.models.anthropic:AnthropicEndpoint",
    "litellm": "tuner.models.litellm:LiteLLM",
    "command": "tuner.models.command:Program",
    "local": "tuner.models.local.backend:LocalBackend",
}


@dataclass(frozen=True)
class Traits:
    """What a provider's class declares, in attributes of these names. One that it leaves out is False."""

    batches: bool
    """It is a `Backend`, which takes many requests at once, and not a `Remote`."""
    trainable: bool
    """tuner runs its weights itself, so it takes adapters and labels, and repeats itself at temperature 0."""
    free: bool
    """Its calls cost nothing unless `budget.prices` says otherwise."""


def provider_class(provider: Provider, root: Path) -> Any:
    """Import the class that `type:` names. A user's own is looked for from `root`."""
    return load_plugin("provider", provider.type, PROVIDERS, root)


def traits(provider: Provider, root: Path) -> Traits:
    """Read what a provider declares, without connecting to it."""
    declared = provider_class(provider, root)
    return Traits(*(bool(getattr(declared, name, False)) for name in ("batches", "trainable", "free")))
