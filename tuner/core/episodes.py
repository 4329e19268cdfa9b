"""A case that is played against an environment, step by step."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from pydantic import ConfigDict, Field, JsonValue, ValidationError, model_validator

from tuner.core.case import Case
from tuner.core.config.document import explain
from tuner.core.config.programs import App
from tuner.core.errors import InputError
from tuner.core.record import Record


@dataclass(frozen=True)
class Step:
    """What an environment answers. An episode's reward is the sum over its steps, and so is each part."""

    observation: str = ""
    reward: float = 0.0
    done: bool = False
    parts: Mapping[str, float] = field(default_factory=dict)
    feedback: str = ""
    """For the user and the analyst. The agent does not see it."""


class Environment(Protocol):
    """Plays one episode. It is used by one thread, and `close` is called however the episode ends."""

    def reset(self) -> Step: ...

    def step(self, action: str) -> Step: ...

    def close(self) -> None: ...


class EnvironmentSpec(Record):
    """The environment that a case is played against: a Python class or an OpenEnv server."""

    python: str | None = None
    url: str | None = Field(None, pattern=r"^(https?|wss?)://[^/\s]+\S*$")
    options: dict[str, JsonValue] = {}
    """Keyword arguments: of the Python class, or of the server's `reset`."""
    action: str | None = None
    """The field of a server's action that takes the reply as it stands. Without it, the reply holds JSON."""
    steps: int = Field(8, gt=0, le=1000)
    timeout: float = Field(60, gt=0)
    revision: str = ""
    """Any text. Changing it makes the case a new one."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"url" if "://" in value else "python": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.python is None) == (self.url is None):
            raise ValueError("give either `python` (file.py:Class) or `url` (an OpenEnv server)")
        return self


class EpisodeSetup(Record):
    """The part of `Case.setup` that makes a case an episode."""

    model_config = ConfigDict(extra="ignore")

    repo: str | None = Field(None, min_length=1)
    environment: EnvironmentSpec | None = None


def is_episode(case: Case) -> bool:
    return any(case.setup.get(key) is not None for key in EpisodeSetup.model_fields)


def in_checkout(app: App | None, case: Case) -> bool:
    """Tell whether a coding agent edits this case's repo itself. Any other system answers with patches."""
    return bool(app and app.command and app.checkout and case.setup.get("repo"))


def episode_setup(case: Case) -> EpisodeSetup:
    try:
        setup = EpisodeSetup.model_validate(case.setup)
    except ValidationError as error:
        problem = explain(EpisodeSetup, error, ("setup",))[0]
        raise InputError(f"Case {case.id}: {problem.cause}", problem.hint) from None
    if setup.repo and setup.environment:
        raise InputError(f"Case {case.id} names both a repo and an environment.", "Keep one of them.")
    return setup
