"""Ends a run that was asked to stop and cannot, because it makes no progress. A kill costs only the calls in flight."""

import os
from contextlib import suppress
from pathlib import Path

from tuner.core.layout import Layout
from tuner.loop.watch.activity import read_heartbeat, utc_now

GRACE = 3.0
"""Seconds that a stalled run gets to stop by itself."""
PATIENCE = 55.0
"""Seconds without progress, since it was asked to stop, after which any run is ended."""


def end_if_stuck(layout: Layout, waited: float) -> None:
    """Kill the run's process if it is stalled, or has not moved in all the time that it has had to stop."""
    heartbeat, now = read_heartbeat(layout), utc_now()
    if waited < GRACE or heartbeat is None or heartbeat.pid == os.getpid():
        return
    if heartbeat.state(now) == "stalled" or min(waited, (now - heartbeat.moved).total_seconds()) >= PATIENCE:
        import psutil

        with suppress(psutil.Error, OSError):
            process = psutil.Process(heartbeat.pid)
            # From another machine or container, the same number is some other program's.
            if layout.heartbeat_lock.resolve() in {Path(file.path) for file in process.open_files()}:
                process.kill()
