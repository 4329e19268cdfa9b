"""The settings of the `examples`, `prose` and `memory` levers."""

from typing import Literal

from pydantic import Field, field_validator

from tuner.core.config.programs import SystemPath, words
from tuner.core.record import Record

Syntax = Literal["plain", "format", "jinja", "dollar", "percent", "template"]


class ExamplesSettings(Record):
    """The settings of the `examples` lever."""

    fixed: int = Field(16, ge=0)
    """The initial size of a fixed set. With 0, no fixed set is proposed."""
    nearest: int = Field(4, ge=0)
    """The initial number of similar examples. With 0, examples are never chosen by similarity."""
    max_chars: int = Field(24_000, gt=0)
    """The most characters added per request."""
    pool: int = Field(2000, gt=0)
    """The most examples to choose from."""
    steps: int = Field(2, gt=0)
    """The most steps per run."""
    into: SystemPath | None = None
    """The application's prompt file to write into. The default is the one that its model sees most of."""
    syntax: Syntax | None = None
    """Its templating: `plain`, `format`, `jinja`, `dollar`, `percent` or `template`.

    Set it if tuner guesses wrong. `template` is JavaScript's.
    """


class ProseSettings(Record):
    """The settings of the `prose` lever."""

    agent: str | list[str] | None = None
    """A coding agent's command, replacing the analyst.

    It gets its task on standard input.
    """
    timeout: float = Field(1800, gt=0)
    """That command's seconds per draft."""
    lock: list[str] = []
    """Passages or files that must not change. This binds every lever."""
    apply_at: int | None = Field(None, gt=0)
    """Misses to collect before a step (usually 24).

    A first draft waits for 8. Once every case has run, nothing waits.
    """
    batch: int = Field(40, gt=0)
    """The most misses shown at once."""
    max_chars: int = Field(48_000, ge=2000)
    """The most characters shown at once.

    It is halved if the analyst's context is too small.
    """
    recheck: int = Field(24, ge=0)
    """Passing cases to recheck for each draft."""
    patience: int | None = Field(None, gt=0)
    """Fruitless steps before giving up (usually 2). It is 4 while over a third of the train cases miss."""
    prune: Literal["added", "all", "none"] = "added"
    """What to shorten afterwards: `added`, `all` or `none`.

    `added` is what levers wrote, and `all` includes your own long texts.
    """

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
    """Attempts at each missed case per step."""
    merge_every: int = Field(3, gt=0)
    """Cases to run between merges of notes.

    Later cases can recall the merged notes.
    """
