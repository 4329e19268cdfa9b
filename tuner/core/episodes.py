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
    """An environment's response to an action. An episode's `reward` and `parts` are summed over its steps."""

    observation: str = ""
    reward: float = 0.0
    done: bool = False
    parts: Mapping[str, float] = field(default_factory=dict)
    feedback: str = ""
    """A remark for you and the analyst. The agent doesn't see it."""


class Environment(Protocol):
    """The methods of your own environment. Each episode gets its own instance, used by one thread."""

    def reset(self) -> Step:
        """Return the first observation, or a `Step`.

        If it takes a `seed`, it gets one that depends only on the case's id.
        """

    def step(self, action: str) -> Step:
        """Take the agent's reply. Return a `Step`, `(observation, reward, done)`, one of Gym's tuples, or a dict."""

    def close(self) -> None:
        """Clean up. This is optional, and is called however the episode ends."""


class EnvironmentSpec(Record):
    """The keys of a case's `setup.environment`. A plain string stands for `python` or `url`."""

    python: str | None = None
    """Your class, as `file.py:Class`."""
    url: str | None = Field(None, pattern=r"^(https?|wss?)://[^/\s]+\S*$")
    """The address of an OpenEnv server."""
    options: dict[str, JsonValue] = {}
    """Keyword arguments for your class, or for the server's `reset`."""
    action: str | None = None
    """The field of the server's action that takes the reply's text. Without it, the agent replies in JSON."""
    steps: int = Field(8, gt=0, le=1000)
    """The most actions in an episode (8)."""
    timeout: float = Field(60, gt=0)
    """Seconds to wait for the server (60)."""
    revision: str = ""
    """Any text. Change it to discard the case's earlier scores."""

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
