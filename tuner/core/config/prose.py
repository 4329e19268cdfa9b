"""The settings of the `prose` and `memory` levers."""

from pydantic import Field

from tuner.core.record import Record


class ProseSettings(Record):
    apply_at: int = Field(4, gt=0)
    recheck: int = Field(3, ge=0)


class MemorySettings(Record):
    tries: int = Field(3, gt=0)
    merge_every: int = Field(3, gt=0)
