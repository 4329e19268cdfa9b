"""Follows what a run is doing, and holds the heartbeat by which it shows that it is alive."""

from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from tuner.core.events import Event
from tuner.core.layout import Layout
from tuner.core.record import Record
from tuner.models.ledger import Spent

STARTING, IDLE, WAITING = "starting", "idle", "waiting"
_MARKS = 60
_LEAST_SECONDS = 2


class Activity(Record):
    """The phase that a run is in, and how far its present task is."""

    phase: str = STARTING
    task: str = ""
    """What `done` and `total` count."""
    done: int = 0
    total: int = 0
    seconds_left: float | None = None
    """Of the task."""

    @property
    def at_work(self) -> bool:
        """Whether the run has begun its work, and is not waiting for cases or for a person."""
        return self.phase not in (STARTING, IDLE, WAITING)

    @property
    def where(self) -> str:
        task = self.task if self.task.startswith(self.phase) else ", ".join(filter(None, [self.phase, self.task]))
        return f"{task} {self.done:,}/{self.total:,}" if self.total else task


class Tracker:
    """Works out a run's activity and time left from its events."""

    def __init__(self, now: float) -> None:
        self.phase, self.task, self.done, self.total = STARTING, "", 0, 0
        self.moved = now
        self._named = False
        # Each is the last result of its second, since workers that began together finish together.
        self._marks: deque[tuple[float, int]] = deque(maxlen=_MARKS)
        self._second_began = now

    def hear(self, event: Event, now: float) -> None:
        """Take in an event. A named phase lasts until the loop comes round; otherwise the task names the phase."""
        if event.kind == "phase":
            self.phase, self.task, self.done, self.total = event.text, "", 0, 0
            self._named = event.text != IDLE
        elif event.kind == "cases":
            self._named = False
        elif event.kind == "progress":
            self._advance(event.text, event.data["done"], event.data["total"], now)
        if event.kind not in ("notice", "warning"):  # Those may say only that the run is waiting.
            self.moved = now

    def activity(self, now: float) -> Activity:
        left = self._seconds_left(now)
        return Activity(phase=self.phase, task=self.task, done=self.done, total=self.total, seconds_left=left)

    def _advance(self, task: str, done: int, total: int, now: float) -> None:
        if (task, total) != (self.task, self.total) or done < self.done:
            self._marks.clear()
        self.task, self.done, self.total = task, done, total
        self.phase = self.phase if self._named else task.partition(":")[0]
        if not self._marks or now - self._second_began >= 1:
            self._second_began = now
            self._marks.append((now, done))
        else:
            self._marks[-1] = (now, done)

    def _seconds_left(self, now: float) -> float | None:
        marks = self._marks.copy()  # The live panel asks from another thread.
        if len(marks) < 3 or self.done >= self.total:
            return None
        # A task begins with stored results, and with loading or connecting. Neither says what its pace will be.
        (began, before), (then, done) = marks[1], marks[-1]
        if done == before or then - began < _LEAST_SECONDS:
            return None
        each = (then - began) / (done - before)
        # A result that is overdue brings the end no nearer.
        return round(max(each * (self.total - done) - (now - then), each * (self.total - self.done - 1), 1), 1)


_SILENT = 60.0
"""Seconds without a heartbeat after which the process is taken to be frozen."""


class Heartbeat(Activity):
    """What a live run writes to pulse.json every second."""

    pid: int
    heartbeat: datetime
    moved: datetime
    """When a result or a reply last came in."""
    stall_after: float
    seconds: float
    """Since the command began. `usage` is the command's too."""
    usage: Spent
    memory_mb: int | None = None
    """The most that the process has held."""

    def state(self, now: datetime) -> Literal["running", "idle", "waiting", "stalled"]:
        if (now - self.heartbeat).total_seconds() > _SILENT or (now - self.moved).total_seconds() > self.stall_after:
            return "stalled"
        return "idle" if self.phase == IDLE else "waiting" if self.phase == WAITING else "running"


def utc_now() -> datetime:
    return datetime.now(UTC)


def read_heartbeat(layout: Layout) -> Heartbeat | None:
    with suppress(OSError, ValueError):  # A power cut may have left it empty.
        return Heartbeat.model_validate_json(layout.pulse.read_bytes())
    return None
