"""The settings of the `examples`, `prose` and `memory` levers."""

from typing import Literal

from pydantic import Field, field_validator

from tuner.core.config.programs import SystemPath, words
from tuner.core.record import Record

Syntax = Literal["plain", "format", "jinja", "dollar", "percent", "template"]


class ExamplesSettings(Record):
    """The settings of the `examples` lever."""

    fixed: int = Field(16, ge=0)
    """How many examples the fixed set starts with; 0 never proposes one."""
    nearest: int = Field(4, ge=0)
    """How many of the nearest examples an input starts with; 0 never proposes that."""
    max_chars: int = Field(24_000, gt=0)
    """The most that examples may add to one request."""
    pool: int = Field(2000, gt=0)
    """The most examples that are stored to choose the nearest from."""
    steps: int = Field(2, gt=0)
    into: SystemPath | None = None
    """For an application: the tracked file to write them into. Without it, the one that its model sees most of."""
    syntax: Syntax | None = None
    """How the application fills in that file, so that braces in an example stay text. Without it, as the file looks."""


class ProseSettings(Record):
    """The settings of the `prose` lever."""

    agent: str | list[str] | None = None
    """A coding agent's command, which proposes in place of the analyst. It gets its task on standard input."""
    timeout: float = Field(1800, gt=0)
    """The most seconds that the command may take for a draft."""
    lock: list[str] = []
    """Passages, or whole files, that no lever may change."""
    apply_at: int | None = Field(None, gt=0)
    """How many parked cases a step waits for, while others have yet to run. Without it 24, or 8 for a first draft."""
    batch: int = Field(40, gt=0)
    """The most misses that the analyst is shown at once."""
    max_chars: int = Field(48_000, ge=2000)
    """The most characters of cases that it is shown at once."""
    recheck: int = Field(24, ge=0)
    """The most completed cases that a draft is raced on."""
    patience: int | None = Field(None, gt=0)
    """How many steps in a row may keep nothing, once every miss has had its turn. Without it 2, or 4 if many miss."""
    prune: Literal["added", "all", "none"] = "added"
    """What the last pass may condense: what levers wrote, or the user's own long texts too."""

    @field_validator("agent")
    @classmethod
    def _is_command(cls, command: str | list[str] | None) -> str | list[str] | None:
        if command is not None and not words(command):
            raise ValueError("must name a program")
        return command

    @field_validator("lock", mode="before")
    @classmethod
    def _as_list(cls, lock: object) -> object:
        return [lock] if isinstance(lock, str) else lock


class MemorySettings(Record):
    """The settings of the `memory` lever."""

    tries: int = Field(3, gt=0)
    """How often a parked case is run with memory in one step."""
    merge_every: int = Field(3, gt=0)
    """How many cases' notes are collected before they are merged, and later tries can recall them."""
