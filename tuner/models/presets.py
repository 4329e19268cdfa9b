"""Where each type of provider is found, and which key may go there."""

import os
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from urllib.parse import quote, urlsplit

from tuner.core.config.models import Route
from tuner.core.errors import InputError


@dataclass(frozen=True)
class Preset:
    """The defaults of one type of provider."""

    url: str = ""
    variable: str = ""
    hosts: tuple[str, ...] = ()
    """The only hosts that get the key in `variable` without being told to."""
    context: int | None = None
    """The size at which it cuts a prompt without saying so."""
    url_variable: str = ""
    """The variable in which the maker's SDK looks for another address. The usual key goes there too."""


PRESETS = {
    "openai": Preset(
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        ("api.openai.com", "*.api.openai.com"),
        url_variable="OPENAI_BASE_URL",
    ),
    "anthropic": Preset(
        "https://api.anthropic.com", "ANTHROPIC_API_KEY", ("api.anthropic.com",), url_variable="ANTHROPIC_BASE_URL"
    ),
    "azure": Preset(
        "", "AZURE_OPENAI_API_KEY", ("*.openai.azure.com", "*.services.ai.azure.com", "*.cognitiveservices.azure.com")
    ),
    "openrouter": Preset("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", ("openrouter.ai",)),
    "ollama": Preset("http://localhost:11434/v1", context=4096),
    "vllm": Preset("http://localhost:8000/v1"),
    "llamacpp": Preset("http://localhost:8080/v1"),
}
TOKEN_VARIABLE = "ANTHROPIC_AUTH_TOKEN"
"""Anthropic's SDK takes a bearer token from here in place of a key, as gateways often want."""


@dataclass(frozen=True)
class Address:
    """Where a route's requests go, and which key goes with them."""

    url: str
    variable: str
    """The one that holds the key, if a key is to be sent."""
    is_openai: bool
    is_makers: bool
    """It is the service of the SDK's maker, which gets the account that the environment names."""
    query: dict[str, str] = field(default_factory=dict)


def address(route: Route) -> Address:
    """Work out the address of a route whose variables have been expanded."""
    provider, preset = route.provider, PRESETS[route.provider.type]
    if exported := provider.base_url is None and os.environ.get(preset.url_variable, "").strip():
        url = checked_url(exported, preset.url_variable)
    else:
        url = checked_url(preset.url if provider.base_url is None else provider.base_url, "`base_url`")
    owner = owner_of(url)
    own_key = preset.variable if owner == provider.type or (exported and os.environ.get(preset.variable)) else ""
    if provider.type == "anthropic" and (own_key or exported) and _has_only_token():
        own_key = TOKEN_VARIABLE
    query = {}
    if provider.type == "azure":
        url = url.partition("/openai/")[0].removesuffix("/openai") + "/openai"
        url += f"/deployments/{quote(route.model.name, safe='')}" if provider.api_version else "/v1"
        query = {"api-version": provider.api_version} if provider.api_version else {}
    elif provider.type == "anthropic":
        url = url.removesuffix("/v1/messages").removesuffix("/v1") + "/v1"
    elif provider.type != "openai" and not urlsplit(url).path:
        url += urlsplit(preset.url).path
    maker = "anthropic" if provider.type == "anthropic" else "openai"
    return Address(url, provider.api_key_env or own_key, owner == "openai", owner == maker, query)


def _has_only_token() -> bool:
    return bool(os.environ.get(TOKEN_VARIABLE)) and not os.environ.get(PRESETS["anthropic"].variable)


def owner_of(url: str) -> str | None:
    """Return the type of provider whose own service is at this URL, if any."""
    parts = urlsplit(url)
    host = (parts.hostname or "") if parts.scheme == "https" else ""
    return next((name for name, preset in PRESETS.items() if any(fnmatchcase(host, h) for h in preset.hosts)), None)


def checked_url(url: str, what: str) -> str:
    """Return the base of a plain http or https address. The error does not quote it, since it may hold a key."""
    try:
        parts = urlsplit(url)
        plain = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        plain = False
    if not plain or parts.username or parts.query or parts.fragment or " " in url:
        raise InputError(f"{what} must be a plain http or https address.", "For example: http://localhost:11434/v1")
    return url.rstrip("/").removesuffix("/chat/completions")
