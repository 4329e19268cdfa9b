"""Points an application's clients at the proxy, and chooses where each of their requests goes from there."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tuner.core.config.agents import AgentsConfig
from tuner.core.config.programs import App
from tuner.core.errors import InputError, suggest
from tuner.core.raw import RawRequest
from tuner.core.text import clip
from tuner.models.presets import PRESETS, checked_url
from tuner.models.relay.routing import GEMINI_URL, speaks

NO_KEY = "tuner"
"""What an application gets for a key that it does not need, since its client will not start without one."""
_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key")
_OTHERS = ("sk-or-", "sk-ant-", "AIza", "gsk_", "xai-", "pplx-", "nvapi-", "hf_")


@dataclass(frozen=True)
class Family:
    """One maker's APIs, and the variables in which clients look for their address and key."""

    prefix: str
    """Its place on the proxy."""
    url: str
    addresses: Mapping[str, str]
    """Each variable, with what its readers expect at the end of the address."""
    keys: tuple[str, ...]
    signs: tuple[str, ...]
    """How the keys begin that only this maker issues."""


FAMILIES = {
    "openai": Family(
        "/v1",
        PRESETS["openai"].url,
        {"OPENAI_BASE_URL": "", "OPENAI_API_BASE": ""},
        ("OPENAI_API_KEY",),
        ("sk-proj-", "sk-svcacct-"),
    ),
    "anthropic": Family(
        "/anthropic",
        PRESETS["anthropic"].url,
        {"ANTHROPIC_BASE_URL": "", "ANTHROPIC_API_BASE": "", "ANTHROPIC_API_URL": ""},
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        ("sk-ant-",),
    ),
    "gemini": Family(
        "/gemini",
        GEMINI_URL,
        {"GOOGLE_GEMINI_BASE_URL": "", "GEMINI_API_BASE": "/v1beta"},
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ("AIza",),
    ),
}


def redirects(base: str, env: Mapping[str, str], *, needs_keys: bool) -> dict[str, str]:
    """Return the variables that send every client to the proxy at `base`. Unless it `needs_keys`, any will do."""
    direct = ",".join(filter(None, ["127.0.0.1", env.get("no_proxy") or env.get("NO_PROXY")]))
    found = {"NO_PROXY": direct, "no_proxy": direct}
    for family in FAMILIES.values():
        found |= {name: base + family.prefix + end for name, end in family.addresses.items()}
        found |= {} if needs_keys or any(map(env.get, family.keys)) else {family.keys[0]: NO_KEY}
    return found


def exported_origins(app: App) -> dict[str, str]:
    """Return, by family, the address that the environment would give the application without tuner."""
    env, origins = {**os.environ, **app.env}, {}
    for name, family in FAMILIES.items():
        for variable, end in reversed(list(family.addresses.items())):
            if url := env.get(variable, "").strip():
                origins[name] = url.rstrip("/").removesuffix(end)
    return origins


def destination(config: AgentsConfig, app: App, family: str, raw: RawRequest) -> tuple[str, RawRequest]:
    """Choose the configured model that gets a request, or else address it to the application's own provider."""
    origin = exported_origins(app).get(family)
    keyless = raw.model_copy(update={"headers": {n: v for n, v in raw.headers.items() if n not in _KEY_HEADERS}})
    if config.models and raw.is_for_chat_model:
        return _model_for(config, app, raw), keyless
    able = {key: route for key, route in config.routes.items() if not route.embeds and speaks(route.provider, raw)}
    makers = [] if origin else [key for key, route in able.items() if route.provider.type in (family, "azure")]
    if keys := [key for key, route in able.items() if route.model.name == raw.model] or makers:
        return keys[0], keyless
    maker, env = FAMILIES[family], {**os.environ, **app.env}
    known = [key for name in maker.keys for key in (env.get(name), os.environ.get(name)) if key and key != NO_KEY]
    blank = {name: value for name, value in raw.headers.items() if value in (NO_KEY, f"Bearer {NO_KEY}") and known}
    headers = raw.headers | {name: value.replace(NO_KEY, known[0]) for name, value in blank.items()}
    if not origin:
        _require_makers_key(maker, headers, known)
    url = checked_url(origin or maker.url, next(iter(maker.addresses)))
    return raw.model, raw.model_copy(update={"origin": url, "headers": headers})


def _model_for(config: AgentsConfig, app: App, raw: RawRequest) -> str:
    models = config.models
    names = {model.name: key for key, model in models.items()} | {key: key for key in models}
    only = next(iter(models)) if len(models) == 1 or raw.kind == "free" else None
    if found := app.model or names.get(raw.model) or only:
        return found
    raise InputError(
        f"The application asks for the model '{clip(raw.model, 80)}', which agents.yaml does not name.",
        f"Add it under `models`, or set `app.model`. {suggest(raw.model, names)}",
    )


def _require_makers_key(maker: Family, headers: Mapping[str, str], known: Sequence[str]) -> None:
    """Send a maker no key that may be another's. The application may know an address of its own that tuner hides."""
    sent = [headers[name].removeprefix("Bearer ") for name in _KEY_HEADERS if name in headers]
    if sent and all(key.startswith(maker.signs) or (key in known and not key.startswith(_OTHERS)) for key in sent):
        return
    address = next(iter(maker.addresses))
    if set(sent) <= {NO_KEY}:
        cause = f"The application calls {maker.url}, but no API key is set for it."
        raise InputError(cause, f"Put {maker.keys[0]} in .env, or set {address} to another provider.")
    cause = "tuner cannot tell which provider the application's API key is for, so it didn't send it."
    raise InputError(cause, f"Put the provider's address in .env, such as {address}={maker.url}.")
