"""The settings that hold under `--cluster`."""

from pydantic import Field

from tuner.core.config.programs import SystemPath
from tuner.core.record import Record


class ClusterSettings(Record):
    files: list[SystemPath] = []
    """More files, folders or globs of the project that its tools, graders and environments read."""
    wait: float = Field(30, gt=0, le=86_400)
    """Seconds to go without a worker that can do the work, before giving up."""
