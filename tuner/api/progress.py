"""Shows a run of `optimize` as it goes: on stderr as `tuner start` does, or as one output of a notebook's cell."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from typing import Any

from tuner.api.result import Optimized
from tuner.core.events import Event
from tuner.core.text import count
from tuner.report.progress import Progress
from tuner.report.terminal import Terminal, duration, printable

_REDRAW = 0.25
_LINES = 8


class TerminalView(Progress):
    """The command line's progress, and the outcome below it."""

    def __init__(self) -> None:
        super().__init__(Terminal(sys.stderr))

    def end(self, result: Optimized) -> None:
        for title, text in result.facts():
            self._terminal.field(title, text)


class NotebookView:
    """A bar and the latest news, redrawn in place. At the end the news folds away under the verdict."""

    def __init__(self, display: Any) -> None:
        self._output = display({"text/plain": "Starting."}, raw=True, display_id=True)
        self._lines: list[Event] = []
        self._progress = Event("progress", "starting", {"done": 0, "total": 0})
        self._began = self._drawn = time.monotonic()

    @contextmanager
    def shown(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._fold("Stopped before the proof.")

    def hear(self, event: Event) -> None:
        if event.kind == "progress":
            self._progress = event
        elif event.text and event.kind != "phase":
            self._lines.append(event)
        if event.kind != "progress" or not event.data["done"] or time.monotonic() - self._drawn >= _REDRAW:
            self._draw()

    def end(self, result: Optimized) -> None:
        self._fold(result.headline)

    def _draw(self) -> None:
        self._drawn, data = time.monotonic(), self._progress.data
        calls, took = count(data.get("usage", {}).get("calls", 0), "call"), duration(self._drawn - self._began)
        position = f" {data['done']:,}/{data['total']:,}" if data["total"] else ""
        state = f"{self._progress.text}{position}; {calls}, {took}"
        bar = f'<progress value="{data["done"]}" max="{data["total"] or 1}"></progress>'
        self._show(state, f"{_news(self._lines[-_LINES:])}<div>{bar} {escape(state)}</div>")

    def _fold(self, headline: str) -> None:
        warnings = _news([event for event in self._lines if event.kind == "warning"])
        self._show(headline, f"{warnings}<details><summary>{escape(headline)}</summary>{_news(self._lines)}</details>")

    def _show(self, text: str, html: str) -> None:
        self._output.update({"text/plain": text, "text/html": f'<div class="tex2jax_ignore">{html}</div>'}, raw=True)


def progress_view() -> TerminalView | NotebookView:
    ipython: Any = sys.modules.get("IPython")
    in_kernel = ipython and hasattr(ipython.get_ipython(), "kernel")
    return NotebookView(sys.modules["IPython.display"].display) if in_kernel else TerminalView()


def _news(events: list[Event]) -> str:
    styles = {"warning": "color:#c77c02", "version": "color:#2da44e"}
    return "".join(f'<div style="{styles.get(e.kind, "")}">{escape(printable(e.text))}</div>' for e in events)
