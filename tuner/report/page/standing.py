"""Puts what `tuner status` says of the run into the page, in the words of the code that prints it."""

from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Any

from tuner.project.status import Status
from tuner.report.status import next_step, show_health
from tuner.report.terminal import Span, Terminal


class _Fields(Terminal):
    """Keeps the titled lines that a terminal would print."""

    def __init__(self) -> None:
        super().__init__(StringIO())
        self.lines: list[tuple[str, str]] = []

    def field(self, title: str, *spans: Span) -> None:
        self.lines.append((title, "".join(span if isinstance(span, str) else span[0] for span in spans)))


def standing(status: Mapping[str, Any], root: Path) -> dict[str, Any]:
    """Return what the page shows of a status. A report is passed on, so it does not say where the project lies."""
    read, fields = Status.model_validate(status), _Fields()
    show_health(fields, read)
    fields.field("Next", next_step(read))
    return {
        "lines": [
            (title, text.replace(f"{root}/", "").replace(f"{Path.home()}/", "~/")) for title, text in fields.lines
        ],
        "troubled": bool(read.message or read.death),
        "edited": read.edited and not read.running,
        "train": read.cases.model_dump(),
    }
