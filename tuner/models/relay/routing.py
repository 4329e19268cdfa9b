"""Decides whether an application's request passes through to a provider as it is, or is translated."""

from urllib.parse import urlsplit

from tuner.core.config.models import ModelSpec, Provider, Route
from tuner.core.config.variables import expand
from tuner.core.errors import InputError
from tuner.core.messages import Request
from tuner.core.raw import RawRequest
from tuner.models.presets import PRESETS

GEMINI_URL = "https://generativelanguage.googleapis.com"
OWN_PROVIDER = "(the application's)"
"""Stands for a provider's name in a route whose key comes with each request."""
_PATIENCE = 600
"""The seconds that the makers' SDKs allow a call."""
_WHOLE_RESPONSES = ("openai", "azure")
"""Other servers have only a part of the Responses API, and some ignore `previous_response_id` in silence."""


def speaks(provider: Provider, raw: RawRequest) -> bool:
    """Whether the provider takes this request as it is."""
    if provider.type not in PRESETS or (provider.type == "anthropic") != (raw.api == "anthropic"):
        return False
    if raw.api == "gemini":
        return urlsplit(expand(provider.base_url or "", strict=False)).netloc == urlsplit(GEMINI_URL).netloc
    if raw.kind != "generate" or raw.api == "anthropic":
        return True
    auto = provider.api == "auto" and (raw.api == "chat" or provider.type in _WHOLE_RESPONSES)
    return auto or provider.api == raw.api


def own_route(raw: RawRequest) -> Route:
    """Build the route to the provider that the application itself calls."""
    kind = "anthropic" if raw.api == "anthropic" else "openai"
    provider = Provider(type=kind, base_url=raw.origin, timeout=_PATIENCE)
    return Route(provider, ModelSpec(provider=OWN_PROVIDER, name=raw.model))


def routed(request: Request, raw: RawRequest, route: Route) -> tuple[Request, Route]:
    """Fit a request to a configured route. It loses its `raw` form if it has to be translated."""
    if raw.kind == "generate" and not speaks(route.provider, raw):
        require_translatable(raw, route)
        return request.model_copy(update={"raw": None}), route
    if not raw.is_for_chat_model:
        return request, Route(route.provider, ModelSpec(provider=route.model.provider, name=raw.model))
    added = {key: value for key, value in route.model.extra.items() if key not in request.params.extra}
    return request.model_copy(update={"raw": raw.model_copy(update={"added": added})}), route


def require_translatable(raw: RawRequest, route: Route) -> None:
    if raw.untranslatable:
        raise InputError(
            f"The application's request cannot be translated for {route.model.name}: {raw.untranslatable}.",
            "Use a model with the application's own API, or remove `models` from agents.yaml to keep its provider.",
        )
