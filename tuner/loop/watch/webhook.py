"""Posts to a webhook from a thread of its own. Whatever the other side does, the run goes on."""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from tuner.core.config.runs import WatchSettings
from tuner.core.config.variables import expand
from tuner.core.errors import InputError

Message = Mapping[str, Any]

_TIMEOUT = 10.0
_BACKLOG = 32
_DRAINING, _LAST_WORD = 1.0, 2.0
"""The seconds that the end of a run waits for earlier messages, and then for its own."""


def destination(settings: WatchSettings, given: str | None) -> tuple[str, dict[str, str]]:
    """Return the address, or an empty one, and the headers. Those of tuner.yaml go only to the address it names."""
    if not (url := expand(settings.webhook or "" if given is None else given).strip()):
        return "", {}
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not (usable and url.isprintable()) or " " in url:
        raise InputError(
            "The webhook must be an http or https address.", "Check --webhook, or `watch.webhook` in tuner.yaml."
        )
    is_theirs = given is None or expand(settings.webhook or "", strict=False).strip() in ("", url)
    return url, {name: expand(value) for name, value in settings.headers.items() if is_theirs}


class Webhook:
    """Posts messages in order. `warn` is called at the first failure, and told neither address nor headers."""

    def __init__(self, url: str, headers: Mapping[str, str], warn: Callable[[str], None]) -> None:
        import httpx2  # Here and not in the thread, which might import it at the same moment as a model's client.

        self._stream = httpx2.stream
        self._url, self._headers = url, dict(headers)
        self._warn: Callable[[str], None] | None = warn
        self._waiting: deque[Message] = deque(maxlen=_BACKLOG)
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._work, name="tuner-webhook", daemon=True)
        self._thread.start()

    def send(self, message: Message, *, spare: bool = False) -> None:
        """Queue a message. A `spare` one is left out while others are waiting. Of too many, the oldest go."""
        with self._changed:
            if not (spare and self._waiting):
                self._waiting.append(message)
                self._changed.notify()

    def close(self, last: Message) -> None:
        """Send `last` and stop. It has its own thread, so that it goes out even if an earlier request hangs."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(_DRAINING)
        with self._changed:
            self._waiting.clear()
        thread = threading.Thread(target=self._post, args=(last,), name="tuner-webhook", daemon=True)
        thread.start()
        thread.join(_LAST_WORD)
        if thread.is_alive():
            self._fail("no answer in time")
        self._warn = None

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if not self._waiting:
                    return
                message = self._waiting.popleft()
            self._post(message)

    def _post(self, message: Message) -> None:
        """Post one message. The answer's body is never read, and a redirect is not followed."""
        try:
            with self._stream("POST", self._url, json=message, headers=self._headers, timeout=_TIMEOUT) as answer:
                status = answer.status_code
        except Exception as error:  # Its text may quote the address or a header.
            self._fail(type(error).__name__)
        else:
            if status >= 300:
                self._fail(f"HTTP {status}")

    def _fail(self, cause: str) -> None:
        warn, self._warn = self._warn, None
        if warn:
            warn(f"The webhook failed ({cause}). The run is not affected, and later messages are still sent.")
