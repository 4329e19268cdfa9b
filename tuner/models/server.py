"""An HTTP server on loopback whose answers may be streams. It loads uvicorn and Starlette, so import it late."""

import asyncio
import hmac
import os
import re
import socket
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from tuner.core.errors import InputError
from tuner.models.relay.outlet import Piece, as_json
from tuner.models.wire.chat import ApiError

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_TIMEOUT = 60
"""The seconds that a body may take to arrive, and that a connection may be idle."""


@dataclass(frozen=True)
class HttpRequest:
    """A request that has been read to its end."""

    method: str
    path: str
    target: str
    """The path and the query, as they were sent."""
    headers: Mapping[str, str]
    body: bytes | None
    """None if it was over the server's limit."""

    def check_caller(self, key: str | None, *, own_pages: bool = False) -> None:
        """Refuse web pages, unless they are this server's `own_pages`, and any caller that does not send the `key`."""
        # A page whose name was pointed at this machine sends that name. Any other page's POST has an Origin.
        if not _LOOPBACK.fullmatch(self.headers.get("host", "")):
            raise ApiError(403, "host_not_allowed", "Address this endpoint as 127.0.0.1 or localhost.")
        if "origin" in self.headers and not (own_pages and self.headers["origin"] == f"http://{self.headers['host']}"):
            raise ApiError(403, "origin_not_allowed", "Web pages may not use this endpoint. Call it from a server.")
        given = self.headers.get("authorization", "").partition(" ")[2].strip()
        if key and not hmac.compare_digest(given.encode("latin-1"), key.encode()):
            raise ApiError(401, "invalid_api_key", "The API key is missing or wrong.")


class HttpServer:
    """Listens in a thread of its own until it is closed, and hands each request to `submit`.

    `submit` must not block. It returns the future of an answer's first piece, or raises `ApiError`.
    """

    def __init__(self, submit: Callable[[HttpRequest], Future[Piece]], max_body: int, port: int = 0) -> None:
        self._submit = submit
        self._max_body = max_body
        try:
            listener = socket.create_server(("127.0.0.1", port), backlog=2048)
        except (OSError, OverflowError) as error:
            cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
            hint = "Give another with --port, or 0 for any free one."
            raise InputError(f"Port {port} cannot be used: {cause}.", hint) from None
        # Connections inherit this. Without it, each body would wait some 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(
            self._respond,
            interface="asgi3",
            loop="asyncio",
            http="h11",
            ws="none",
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_TIMEOUT,
            log_config=None,  # The application that loaded tuner may log through uvicorn too.
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True, name="http")
        self._thread.start()

    def close(self) -> None:
        """Take no more requests, and return when those under way are answered."""
        self._server.should_exit = True
        self._thread.join()

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            target = b"?".join(filter(None, [scope["raw_path"], scope["query_string"]])).decode("latin-1")
            path, body = scope["path"].rstrip("/"), await self._read(request)
            first = await asyncio.wrap_future(
                self._submit(HttpRequest(request.method, path, target, request.headers, body))
            )
        except ApiError as error:
            first = Piece(as_json(error.body, error.status), None)
        head = first.part.status, first.part.headers
        response = StreamingResponse(_parts(first), *head) if first.rest else Response(first.part.body, *head)
        await response(scope, receive, send)

    async def _read(self, request: Request) -> bytes | None:
        """Read the body, dropping one that is too long. Closing on unread bytes would lose the client its answer."""
        parts, size = [], 0
        try:
            async with asyncio.timeout(_TIMEOUT):
                async for part in request.stream():
                    if (size := size + len(part)) <= self._max_body:
                        parts.append(part)
        except (ClientDisconnect, TimeoutError):
            raise ApiError(408, "bad_http", "The request's body did not arrive.") from None
        return b"".join(parts) if size <= self._max_body else None


async def _parts(piece: Piece) -> AsyncIterator[bytes]:
    yield piece.part.body
    while piece.rest:
        piece = await asyncio.wrap_future(piece.rest)
        yield piece.part.body
