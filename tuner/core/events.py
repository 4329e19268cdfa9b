"""What a run tells whoever is watching. Views subscribe; nothing below them prints."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["notice", "warning", "progress", "cases", "candidate", "approval", "decision", "version", "phase"]


@dataclass(frozen=True)
class Event:
    """One piece of news from a run. `text` is a sentence for people, and `data` holds the figures.

    `progress` has `done` and `total`, and `cases` counts by class. The text of a `phase` is one word: what the run
    does from now on, `idle`, or `waiting` for a person to decide on the candidate of an `approval` event.
    """

    kind: Kind
    text: str = ""
    data: dict[str, Any] = field(default_factory=dict)


Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """Drop an event, as the listener of a run that nobody watches."""
