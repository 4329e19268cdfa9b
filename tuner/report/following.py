"""`status --watch` for people: one panel that is drawn again on a terminal, and a line for each change in a pipe."""

import time
from collections.abc import Iterable
from io import StringIO

from tuner.loop.status import Status
from tuner.report.health import show_health
from tuner.report.runs import show_status
from tuner.report.terminal import Terminal

_QUIET_SECONDS = 20.0


def follow(terminal: Terminal, statuses: Iterable[Status]) -> Status | None:
    """Returns the last, which is left in full on the screen."""
    is_live = terminal.console.is_terminal and not terminal.console.is_dumb_terminal
    last = _redrawing(terminal, statuses) if is_live else _line_by_line(terminal, statuses)
    if last:
        show_status(terminal, last)
    return last


def _redrawing(terminal: Terminal, statuses: Iterable[Status]) -> Status | None:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    status = None
    with Live(console=terminal.console, transient=True, auto_refresh=False) as live:
        for status in statuses:
            page = Terminal(text := StringIO())
            page.console = Console(file=text, force_terminal=True, width=terminal.console.width, highlight=False)
            show_status(page, status)
            live.update(Text.from_ansi(text.getvalue()), refresh=True)
    return status


def _line_by_line(terminal: Terminal, statuses: Iterable[Status]) -> Status | None:
    status, shown, then = None, None, 0.0
    for status in statuses:
        doing = status.state, status.version, status.pulse and (status.pulse.phase, status.pulse.task)
        is_due = status.state == "running" and time.monotonic() - then >= _QUIET_SECONDS
        if status.running and (doing != shown or is_due):
            show_health(terminal, status)
            shown, then = doing, time.monotonic()
    return status
