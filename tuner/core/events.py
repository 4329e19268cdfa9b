"""What a run tells whoever is watching. Views subscribe; nothing below them prints."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["notice", "warning", "progress", "cases", "candidate", "approval", "decision", "version", "phase"]


@dataclass(frozen=True)
class Event:
    """A progress update, as `on_event` receives it. `text` is a sentence for people, and `data` holds the numbers.

    `kind` is `notice`, `warning`, `progress`, `cases`, `candidate`, `approval`, `decision`, `version` or `phase`. A
    `progress` event has `done` and `total`, and a `cases` event has counts by class. A `phase` event's text is one word
    for what the run does next. It's `waiting` while a person has to decide on the candidate of an `approval` event.
    """

    kind: Kind
    text: str = ""
    data: dict[str, Any] = field(default_factory=dict)


Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """Drop an event, as the listener of a run that nobody watches."""
