"""Sends a run's news to the event stream, a copy of that, and the webhook. None of them can harm the run."""

import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import urlsplit

from pydantic_core import to_jsonable_python

from tuner.core.config.variables import secrets
from tuner.core.errors import InputError, TunerError
from tuner.core.events import Event
from tuner.core.keys import Mask, named_like_keys
from tuner.loop.engine import Engine
from tuner.loop.watch.activity import utc_now
from tuner.loop.watch.webhook import Webhook, destination
from tuner.storage.formats import FORMAT
from tuner.storage.volatile import RotatingLog

EventsTarget = str | os.PathLike[str] | TextIO

_LOG_BYTES = 10 << 20


class Outlets:
    """Writes and posts a run's events, with every key masked."""

    def __init__(self, engine: Engine, webhook: str | None, events: EventsTarget | None) -> None:
        self._name, self._emit = engine.layout.root.name, engine.emit
        url, headers = destination(engine.settings.watch, webhook)
        self.mask = _mask(engine, url, list(headers.values()))
        self._files = ExitStack()
        log = RotatingLog(engine.layout.events, _LOG_BYTES)
        self._writers: list[Callable[[str], object]] = [lambda line: log.append(line.encode())]
        if events is not None:
            copy = self._open(Path(events)) if isinstance(events, str | os.PathLike) else events
            self._writers.append(lambda line: print(line, file=copy, flush=True))
        self._webhook = Webhook(url, headers, self._warn) if url else None
        self._numbers, self._lock = count(1), threading.RLock()

    def write(self, kind: str, text: str, data: Mapping[str, Any]) -> None:
        line = json.dumps(self._plain({"format": FORMAT, "at": utc_now(), "kind": kind, "text": text, "data": data}))
        with self._lock:
            for writer in list(self._writers):
                try:
                    writer(line)
                except (OSError, ValueError) as error:
                    self._writers = [other for other in self._writers if other is not writer]
                    self._warn(f"Events can no longer be written ({error}). The run is not affected.")

    def post(self, kind: str, text: str, data: Mapping[str, Any]) -> None:
        """Send an event to the webhook, if there is one. Nothing is posted after `end`."""
        if webhook := self._webhook:
            head = {
                "format": FORMAT,
                "event": kind,
                "number": next(self._numbers),
                "at": utc_now(),
                "project": self._name,
            }
            # Slack shows `text` and Discord `content`. Both would take `<…>` for a link or a mention.
            shown = f"{self._name}: {text}".replace("<", "‹").replace(">", "›")
            message = self._plain({**head, "text": shown, "content": shown, **data})
            if kind == "end":
                self._webhook = None
                webhook.close(message)
            else:
                webhook.send(message, spare=kind == "heartbeat")

    def close(self) -> None:
        with self._lock, suppress(OSError):
            self._writers = []
            self._files.close()

    def _open(self, path: Path) -> TextIO:
        try:
            return self._files.enter_context(path.open("a", encoding="utf-8"))
        except OSError as error:
            raise InputError(f"Events cannot be written to {path}: {error.strerror}.", "Name another file.") from None

    def _plain(self, value: Mapping[str, Any]) -> dict[str, Any]:
        return dict(self.mask.all(to_jsonable_python(value, inf_nan_mode="null", fallback=str)))

    def _warn(self, text: str) -> None:
        self._emit(Event("warning", text))


def _mask(engine: Engine, webhook: str, headers: Sequence[str]) -> Mask:
    """Return a mask for every key that the run knows. A webhook's address is often all it takes, so that is one too."""
    routes = list(engine.roles.values())
    with suppress(TunerError):  # `start` reports a broken system, and then calls nothing.
        routes += engine.versions.working(engine.roots).config.routes.values()
    values = named_like_keys(os.environ.items())
    values |= {os.environ.get(route.provider.api_key_env or "", "").strip() for route in routes}
    values |= {value for route in routes for value in secrets(route)}
    return Mask(values | {webhook, urlsplit(webhook).query, *(header.rpartition(" ")[2] for header in headers)})
