"""The settings of the `prose` and `memory` levers."""

from typing import Literal

from pydantic import Field

from tuner.core.record import Record


class ProseSettings(Record):
    apply_at: int = Field(4, gt=0)
    """How many parked cases a step waits for, while others have yet to run."""
    batch: int = Field(16, gt=0)
    """How many parked cases the analyst reads before it is asked for edits."""
    edits: int = Field(6, gt=0)
    """The most edits to ask for at once."""
    ahead: int = Field(3, ge=0)
    """How many more waves a step may run on its merged edits, to add to them before it pays for the gate."""
    support: int = Field(2, gt=0)
    """How many cases a new rule needs behind it."""
    recheck: int = Field(3, ge=0)
    """How many completed cases an edit must still pass before it reaches the gate."""
    step_bytes: int = Field(1500, gt=0)
    """The most that one step may add."""
    growth: float = Field(100, ge=0)
    """The most that all steps may add, in per cent of the prose as the user last wrote it."""
    least_room: int = Field(4000, ge=0)
    """The bytes that may be added in all, however short that prose is."""
    skill_bytes: int = Field(8000, gt=0)
    max_skills: int = Field(20, ge=0)
    prune: Literal["added", "all", "none"] = "added"
    """What pruning may drop: what this lever added, or the user's own paragraphs too."""


class MemorySettings(Record):
    tries: int = Field(3, gt=0)
    """How often a parked case is run with memory in one step."""
    merge_every: int = Field(3, gt=0)
    """How many cases' notes are collected before they are merged, and later tries can recall them."""
