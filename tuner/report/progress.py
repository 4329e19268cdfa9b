"""Shows a run as it goes: a live panel on a terminal, and plain lines in a pipe."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from tuner.core.events import Event
from tuner.core.text import clip
from tuner.loop.watch.activity import WAITING, Activity, Tracker
from tuner.models.ledger import Spent
from tuner.report.money import spend
from tuner.report.status import STATES
from tuner.report.terminal import Terminal, duration, styled

DRAINING = "Finishing the calls in flight. Ctrl-C again quits at once."
_QUIET_SECONDS = 20.0
_CLASSES = 10
_STATE_STYLES = {"completed": "green", "difficult": "yellow", "failed": "red", "pending": ""}


class Progress:
    """Hears a command's events, and shows how far it is and what it has spent."""

    def __init__(self, terminal: Terminal, clock: Callable[[], float] = time.monotonic) -> None:
        self._terminal = terminal
        self._clock = clock
        self._began = self._last_line = clock()
        self._tracker = Tracker(self._began)
        self._usage = Spent()
        self._classes: dict[str, dict[str, Any]] = {}
        self.stopping = False
        self.live = terminal.is_live
        self._live: Live | None = None

    @contextmanager
    def shown(self) -> Iterator[None]:
        if not self.live:
            yield
            return
        self._show_panel(True)
        try:
            yield
        finally:
            self._show_panel(False)

    def _show_panel(self, wanted: bool) -> None:
        if wanted and not self._live:
            console = self._terminal.console
            self._live = Live(console=console, get_renderable=self._panel, transient=True, redirect_stdout=False)
            self._live.start(refresh=True)
        elif self._live and not wanted:
            self._live.stop()
            self._live = None

    def hear(self, event: Event) -> None:
        now = self._clock()
        self._tracker.hear(event, now)
        if event.kind == "cases":
            self._classes = event.data
        elif event.kind == "progress":
            self._usage = Spent(**event.data.get("usage", {}))
            if not self.live and now - self._last_line >= _QUIET_SECONDS:
                self._terminal.line(f"{event.text} {_position(self._tracker.activity(now))}; {spend(self._usage)}")
                self._last_line = now
        elif event.kind != "phase":
            self._terminal.event(event)
            self._last_line = now
        elif self.live:  # The panel would draw over the question that a waiting run asks.
            self._show_panel(event.text != WAITING)

    def _panel(self) -> RenderableType:
        bar, activity = Table.grid(padding=(0, 2)), self._tracker.activity(self._clock())
        meter = ProgressBar(total=activity.total or None, completed=activity.done, width=24)
        bar.add_row(styled((activity.task or activity.phase, "bold")), meter, styled(_position(activity)))
        advice = (DRAINING, "yellow") if self.stopping else ("Ctrl-C stops.", "dim")
        spent = styled((f"{spend(self._usage)}, {duration(self._clock() - self._began)}. ", "dim"), advice)
        return Group("", self._table(), "", bar, spent) if self._classes else Group(bar, spent)

    def _table(self) -> Table:
        table = Table(box=None, pad_edge=False, header_style="dim")
        table.add_column("class", no_wrap=True)
        for state in STATES:
            table.add_column(state, justify="right")
        rows = list(self._classes.items())
        if len(rows) > _CLASSES:
            rest = rows[_CLASSES - 1 :]
            rows[_CLASSES - 1 :] = [(f"{len(rest)} more", {s: sum(counts[s] for _, counts in rest) for s in STATES})]
        for name, counts in rows:
            cells = (styled((f"{counts[s]:,}", _STATE_STYLES[s] if counts[s] else "dim")) for s in STATES)
            table.add_row(styled(clip(name, 32) or "(none)"), *cells)
        return table


def _position(activity: Activity) -> str:
    left = f", about {duration(activity.seconds_left)} left" if activity.seconds_left else ""
    return f"{activity.done:,}/{activity.total:,}{left}" if activity.total else ""
