"""Models that run in this process, on torch and transformers. Importing this package imports neither."""

from tuner.core.config.models import Route
from tuner.models.backend import Backend
from tuner.models.local.backend import LocalBackend


def connect(route: Route) -> Backend:
    return LocalBackend(route)
