"""A Python function as a model, so that its calls are counted, retried and stored like any other's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from tuner.core.config.models import ModelSpec, Provider, Route
from tuner.core.errors import OutsideError, TunerError
from tuner.core.hashing import digest
from tuner.core.messages import Reply, Request
from tuner.core.text import clip
from tuner.core.usercode import describe
from tuner.models.backend import RetryableError
from tuner.models.connection import Connection, open_connection

_MISTAKES = (AssertionError, AttributeError, ImportError, LookupError, NameError, TypeError)
"""Errors that another attempt would only repeat."""


@dataclass
class Function:
    """A `Remote` that calls `answer`. Its replies are stored under `state`, a hash of what decides them."""

    name: str
    answer: Callable[[Request], str]
    state: str
    error: Exception | None = None
    """The last one that it raised."""

    @property
    def route(self) -> Route:
        # tuner knows as little of a function as of a command, so it takes that provider's traits.
        provider = Provider(type="command", command=[f"<function {self.name}>"], retries=2)
        return Route(provider, ModelSpec(provider="function", name=self.name))

    @property
    def identity(self) -> dict[str, str]:
        return {"function": self.name, "state": self.state}

    def check(self) -> None:
        pass

    def send(self, request: Request, seconds: float, quirks: frozenset[str]) -> Reply:
        began = monotonic()
        try:
            text = self.answer(request)
        except TunerError:
            raise
        except Exception as error:
            self.error, kind = error, OutsideError if isinstance(error, _MISTAKES) else RetryableError
            raise kind(f"The {self.name} raised {clip(describe(error), 300)}.") from error
        return Reply(text=text.encode(errors="replace").decode(), seconds=round(monotonic() - began, 3))


def connect(functions: Mapping[str, Function], root: Path, route: Route) -> Connection:
    """Connect to the function whose route this is, or else to the provider that it names."""
    function = functions.get(route.model.name)
    if function is None or function.route != route:
        return open_connection(route, root)
    return Connection(digest(function.identity), function.identity, route, remote=function)
