"""HTTP clients for calls from many threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from ssl import SSLContext

    from httpx2 import Client


class Connections:
    """A client for each call in flight. A shared one looks over all of its connections, under a lock, at every call."""

    def __init__(self, url: str) -> None:
        self._is_plain = urlsplit(url).scheme == "http"
        self._idle: list[Client] = []
        self._trust: SSLContext | None = None
        self._lock = threading.Lock()

    @contextmanager
    def client(self) -> Iterator["Client"]:
        with self._lock:
            client = self._idle.pop() if self._idle else self._open()
        try:
            yield client
        finally:
            self._idle.append(client)

    def _open(self) -> "Client":
        import ssl

        import httpx2

        if self._trust is None:  # Reading the certificates is slow, so plain HTTP gets a context that trusts nobody.
            self._trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if self._is_plain else httpx2.create_ssl_context()
        return httpx2.Client(verify=self._trust, follow_redirects=False)
