"""How a run is watched."""

from pydantic import Field

from tuner.core.record import Record


class WatchSettings(Record):
    webhook: str | None = None
    """An address that is sent the run's state as JSON. Write a secret one as `${VAR}`."""
    headers: dict[str, str] = {}
    """More HTTP headers for the webhook. Write a secret as `${VAR}`."""
    every: float = Field(60, ge=0.1, le=86_400)
    """Seconds between two heartbeats, to the webhook and in the event stream."""
    stall_after: float = Field(600, ge=1, allow_inf_nan=False)
    """Seconds without progress after which a run is called stalled."""
