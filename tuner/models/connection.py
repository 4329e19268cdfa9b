"""A route once it is connected. Connecting expands its variables, and neither calls nor starts anything."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tuner.core.config.models import Route
from tuner.core.config.variables import expanded, secrets, steering
from tuner.core.errors import InputError, TunerError
from tuner.core.fingerprints import known_part
from tuner.core.hashing import digest
from tuner.core.keys import Mask
from tuner.core.usercode import source_hash
from tuner.models.backend import Backend, Remote
from tuner.models.command import Program
from tuner.models.local.backend import LocalBackend
from tuner.models.local.embedder import LocalEmbedder
from tuner.models.plugins import Plugin
from tuner.models.providers import provider_class, traits

FIRST_CAP = 4096
ANALYST_CAP = 16_384
"""The analyst writes whole prompts, and a reply that a cap cuts off is paid for in vain."""


@dataclass(eq=False)
class Connection:
    """A route's back end, with what this command has learnt about it."""

    name: str
    """A hash of `identity`, under which its replies are stored."""
    identity: dict[str, str]
    route: Route
    remote: Remote | None = None
    batched: Backend | None = None
    longest: int | None = None
    """Where the back end itself ends a reply without `max_tokens`, if that is known."""
    cap: int = FIRST_CAP
    """What a reply without `max_tokens` is held to under a token or cost limit. It grows when replies need more."""
    ends_early: bool = False
    """The server's own default length has cut off the analyst, which from now on is sent a `max_tokens`."""
    analyst_most: int | None = None
    """What the analyst's `max_tokens` was lowered to, after the server refused more."""
    surplus: int = 0
    """The most tokens that a call has been billed beyond what could be foreseen, as for a server's own prompt."""
    markup: float = 1.0
    """The most that a call has cost, as the provider reported it, as a multiple of what its price comes to."""
    former: str = ""
    """The name that format 1 gave the back end, while the replies stored under that are still its own."""
    fatal: TunerError | None = None
    failing: dict[str, str] = field(default_factory=dict)
    """The requests that have failed since the last reply, each with the cause."""


def open_connection(written: Route, root: Path) -> Connection:
    """Expand a route's variables, and make its provider's class. `root` is where its files are found."""
    route, hidden = expanded(written), secrets(written)
    if route.embeds:
        return _open_embedder(route, written, root)
    # The hash comes first, so that the class which is loaded is the one that was hashed.
    beside = _plugin_identity(route, hidden, root) if route.provider.is_plugin else {}
    provider, declared = provider_class(route.provider, root), traits(route.provider, root)
    if declared.trainable and not (isinstance(provider, type) and issubclass(provider, LocalBackend)):
        cause = f"The provider {route.provider.type} is `trainable`, but tuner trains only models that it runs itself."
        raise InputError(cause, "Derive it from tuner.models.local.backend.LocalBackend, or remove `trainable`.")
    guarded = route.provider.is_plugin and not declared.trainable
    backend: Any = Plugin(provider, route, hidden, root) if guarded else provider(route, hidden, root)
    identity = backend.identity | beside
    if declared.batches:
        longest = backend.longest if declared.trainable else None
        return Connection(digest(identity), identity, route, batched=backend, longest=longest)
    former = digest(identity)
    if more := steering(written) | (backend.imports() if isinstance(backend, Program) else {}):
        identity["hash of variables and imports"] = digest(more)
    return Connection(digest(identity), identity, route, remote=backend, former=former)


def _open_embedder(route: Route, written: Route, root: Path) -> Connection:
    if route.provider.type == "local":
        local = LocalEmbedder(route, root)
        return Connection(digest(local.identity), local.identity, route, batched=local)
    if route.provider.type in ("anthropic", "command") or route.provider.is_plugin:
        hint = "Name a local encoder, or a model of OpenAI, Ollama, LiteLLM or any server with /embeddings."
        raise InputError(f"A provider of type {route.provider.type} gives no embeddings.", hint)
    remote = provider_class(route.provider, root)(route, secrets(written), root)
    identity = remote.identity | {"embeds": digest(route.model.context, steering(written))}
    return Connection(digest(identity), identity, route, remote=remote)


def _plugin_identity(route: Route, hidden: list[str], root: Path) -> dict[str, str]:
    """Name what decides a plug-in's replies even if its own `identity` leaves it out. A new key changes none of it."""
    provider, model = route.provider, route.model
    settings = [provider.type, provider.base_url, provider.options, model.name, model.revision]
    # What a provider reaches can never be known in full, and its replies must still outlast a command.
    code = known_part(source_hash(root, provider.type))
    return {"code": code, "hash of settings": digest(Mask.exact(hidden).all(settings))}
