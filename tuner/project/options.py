"""Defines and checks the arguments that `Project`'s methods take."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, TextIO, TypedDict

from pydantic import ValidationError

from tuner.core.config.document import explain
from tuner.core.config.settings import Settings
from tuner.core.errors import InputError
from tuner.loop.runs import Selection

Name = str | int
"""Names a version: `v03`, `v3`, 3, the start of its hash, or a tag."""

_PLACES = {
    "apply_at": ("prose", "apply_at"),
    "tries": ("", "tries"),
    "recheck": ("prose", "recheck"),
    "mem_tries": ("memory", "tries"),
    "merge_every": ("memory", "merge_every"),
}


class Overrides(TypedDict, total=False):
    """The options of `start` that replace a setting of `tuner.yaml`."""

    apply_at: int | None
    """Overrides the setting `prose.apply_at`."""
    tries: int | None
    """Overrides the setting `tries`."""
    recheck: int | None
    """Overrides the setting `prose.recheck`."""
    mem_tries: int | None
    """Overrides the setting `memory.tries`."""
    merge_every: int | None
    """Overrides the setting `memory.merge_every`."""


class StartOptions(Overrides, total=False):
    """The keywords of `Project.start` and `Project.estimate`. They match the flags of `tuner start`."""

    levers: Sequence[str]
    workers: int | None
    cluster: str | None
    """The address of a Dask scheduler."""
    classes: Sequence[str]
    ids: Sequence[str]
    limit: int | None
    seed: int | None
    max_calls: int | None
    max_tokens: int | None
    max_cost: float | None
    max_time: float | None
    """The time limit in seconds."""
    force: bool
    continuous: bool | None
    baseline: Name | None
    margin: float | None
    """How big a drop in score you accept. 0.01 is one point."""
    goal: str | None
    """`cost` or `latency` searches `models` for a system that scores within `margin`. The default is `score`."""
    models: Sequence[str]
    """Names under `models:` in agents.yaml, or names such as `openai/gpt-4.1-mini`."""
    commit: bool | None
    approve: bool | None
    """Wait until `Project.approve` or `Project.reject` decides on each change."""
    unblock: bool
    webhook: str | None
    events: str | PathLike[str] | TextIO | None
    """A file to append the run's events to, as JSON lines."""


def overridden(settings: Settings, overrides: Overrides) -> Settings:
    """Return the settings with the values that were given for one command."""
    if unknown := overrides.keys() - _PLACES.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if not (given := {name: value for name, value in overrides.items() if value is not None}):
        return settings
    data: dict[str, Any] = settings.model_dump(exclude_unset=True)
    for name, value in given.items():
        section, key = _PLACES[name]
        (data.setdefault(section, {}) if section else data)[key] = value
    try:
        return Settings.model_validate(data)
    except ValidationError as error:
        raise InputError(explain(Settings, error)[0].cause) from None


def listed(names: Sequence[str]) -> list[str]:
    """Return the names as a list. One name will do for a list of them."""
    return [names] if isinstance(names, str) else list(names)


def require_positive(**numbers: int | None) -> None:
    """Refuse any of the numbers that is below 1."""
    for name, number in numbers.items():
        if number is not None and number < 1:
            raise InputError(f"`{name}` is {number}.", "Give 1 or more, or leave it out.")


def select(classes: Sequence[str], ids: Sequence[str], limit: int | None) -> Selection | None:
    """Return the train cases that a run is limited to, or None for all of them."""
    require_positive(limit=limit)
    return Selection(classes=listed(classes), ids=listed(ids), limit=limit) if classes or ids or limit else None
