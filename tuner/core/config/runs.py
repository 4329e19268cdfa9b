"""The settings for what a run must retain, how it is watched, and how it uses a cluster."""

from pydantic import Field

from tuner.core.config.programs import SystemPath
from tuner.core.record import Record

PINNED = "pinned"
"""The tag of a case that must not be lost."""


class RetentionSettings(Record):
    """The cases that must not get worse: those with one of the tags, classes or ids, but never test cases."""

    tags: list[str] = ["retain"]
    classes: list[str] = []
    ids: list[str] = []
    """Ids, or globs of them."""
    max_drop: float = Field(0.03, ge=0, le=1)
    """How far the suite's mean score may fall below the parent's."""


class WatchSettings(Record):
    """The webhook and the heartbeat by which a run is watched."""

    webhook: str | None = None
    """An address that is sent the run's state as JSON. Write a secret one as `${VAR}`."""
    headers: dict[str, str] = {}
    """More HTTP headers for the webhook. Write a secret as `${VAR}`."""
    every: float = Field(60, ge=0.1, le=86_400)
    """Seconds between two heartbeats, to the webhook and in the event stream."""
    stall_after: float = Field(600, ge=1, allow_inf_nan=False)
    """Seconds without progress after which a run is called stalled."""


class ClusterSettings(Record):
    """The settings that hold under `--cluster`."""

    files: list[SystemPath] = []
    """More files, folders or globs of the project that its tools, graders and environments read."""
    wait: float = Field(30, gt=0, le=86_400)
    """Seconds to go without a worker that can do the work, before giving up."""
