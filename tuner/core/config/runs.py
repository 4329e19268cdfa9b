"""The settings for what a run must retain, how it is watched, and how it uses a cluster."""

from pydantic import Field

from tuner.core.config.programs import SystemPath
from tuner.core.record import Record

PINNED = "pinned"
"""The tag of a case that must not be lost."""


class RetentionSettings(Record):
    """The cases that must not get worse: those with one of the tags, classes or ids, but never test cases."""

    tags: list[str] = ["retain"]
    """Their tags."""
    classes: list[str] = []
    """Their classes."""
    ids: list[str] = []
    """Their ids, or globs."""
    max_drop: float = Field(0.03, ge=0, le=1)
    """How far their mean score may fall. 0.03 is three points, measured against the version before."""


class WatchSettings(Record):
    """The webhook and the heartbeat by which a run is watched."""

    webhook: str | None = None
    """A URL that receives the run's state. Write a secret one as `${VAR}`."""
    headers: dict[str, str] = {}
    """Its extra HTTP headers. Write a secret as `${VAR}`."""
    every: float = Field(60, ge=0.1, le=86_400)
    """Seconds between heartbeats.

    They go to the webhook and to the event stream.
    """
    stall_after: float = Field(600, ge=1, allow_inf_nan=False)
    """Seconds without progress that mean a stall."""


class ClusterSettings(Record):
    """The settings that hold under `--cluster`."""

    files: list[SystemPath] = []
    """More paths to send to the workers.

    Name the files, folders or globs that your tools, graders and environments read.
    """
    wait: float = Field(30, gt=0, le=86_400)
    """Seconds to wait for a suitable worker."""
