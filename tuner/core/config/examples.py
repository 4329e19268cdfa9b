"""The settings of the `examples` lever."""

from typing import Literal

from pydantic import Field

from tuner.core.config.programs import SystemPath
from tuner.core.record import Record

Syntax = Literal["plain", "format", "jinja", "dollar"]


class ExamplesSettings(Record):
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
