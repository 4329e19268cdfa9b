"""Keeping keys out of what a run tells of itself."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from tuner.core.config.models import Route
from tuner.core.config.variables import secrets
from tuner.core.errors import TunerError
from tuner.loop.engine import Engine
from tuner.models.backend import masked

_KEY_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|BEARER", re.IGNORECASE)
_SHORTEST = 8


def known_keys(engine: Engine, webhook: str, headers: Sequence[str]) -> list[str]:
    """The longest first. A webhook's address is often all that it takes to use it, so that is one too."""
    routes: list[Route] = list(engine.roles.values())
    with suppress(TunerError):  # `start` reports a broken system, and then calls nothing.
        routes += engine.workspace.versions.working(engine.roots).config.routes.values()
    names = {*filter(_KEY_NAME.search, os.environ), *(route.provider.api_key_env or "" for route in routes)}
    values = {os.environ.get(name, "").strip() for name in names}
    values = {value for value in values if not (value.startswith("/") and os.access(value, os.F_OK))}
    values |= {value for route in routes for value in secrets(route)}
    values |= {webhook, urlsplit(webhook).query, *(header.rpartition(" ")[2] for header in headers)}
    return sorted((value for value in values if len(value) >= _SHORTEST), key=len, reverse=True)


def without_keys(value: Any, keys: Sequence[str]) -> Any:
    """Of JSON data."""
    if isinstance(value, dict):
        return {name: without_keys(item, keys) for name, item in value.items()}
    if isinstance(value, list):
        return [without_keys(item, keys) for item in value]
    return masked(value, keys) if isinstance(value, str) else value
