"""Writes to a terminal or a pipe. Users' and models' text stays text: no markup, no control codes."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TextIO

from tuner.core.events import Event

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

Span = str | tuple[str, str]
"""Text, or text with a rich style."""

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_EVENT_STYLES = {"warning": "yellow", "version": "green", "candidate": "cyan"}
_PIPE_WIDTH = 200
_TITLE = 11


def printable(text: str) -> str:
    """Spell out control characters as escapes."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def styled(*spans: Span) -> "Text":
    from rich.text import Text

    return Text.assemble(*((printable(s), "") if isinstance(s, str) else (printable(s[0]), s[1]) for s in spans))


def percent(score: float | None) -> str:
    return "-" if score is None else f"{score:.1%}"


def points(change: float) -> str:
    """Write a change of score in signed points, such as +1.5."""
    return f"{change * 100:+.1f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


class Terminal:
    """Prints lines, titled fields and tables to one stream."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console

        width = None if self._stream.isatty() else _PIPE_WIDTH
        return Console(file=self._stream, markup=False, emoji=False, highlight=False, width=width)

    @property
    def is_live(self) -> bool:
        """Whether a panel can be drawn again in place."""
        return self.console.is_terminal and not self.console.is_dumb_terminal

    def line(self, *spans: Span) -> None:
        self.console.print(styled(*spans), soft_wrap=True)

    def field(self, title: str, *spans: Span) -> None:
        """Print text beside a title, wrapped so that it stays in its column."""
        for number, line in enumerate(styled(*spans).wrap(self.console, max(self.console.width - _TITLE, 20))):
            line.rstrip()
            self.console.print(styled((("" if number else title).ljust(_TITLE), "dim")) + line, soft_wrap=True)

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Span]], *, right: Sequence[str] = ()) -> None:
        """Print a table, with numbers in the columns named in `right`. Only the last gives way when it is too wide."""
        from rich.table import Table

        table = Table(box=None, pad_edge=False, header_style="dim")
        for number, header in enumerate(headers, 1):
            table.add_column(
                styled(header),
                justify="right" if header in right else "left",
                no_wrap=number < len(headers),
                overflow="fold",
            )
        for row in rows:
            table.add_row(*map(styled, row))
        for segments in self.console.render_lines(table, pad=False):
            line = styled(*((segment.text, str(segment.style or "")) for segment in segments))
            line.rstrip()
            self.console.print(line, soft_wrap=True)

    def more(self, number: int, things: str = "") -> None:
        """Say how many rows a list left out, if it left out any."""
        if number > 0:
            rest = f"and {number:,} more {things if number > 1 else ''}".rstrip()
            self.line((f"{rest}; --json lists them", "dim"))

    def event(self, event: Event) -> None:
        if event.text and event.kind not in ("progress", "phase"):
            self.line((event.text, _EVENT_STYLES.get(event.kind, "")))
