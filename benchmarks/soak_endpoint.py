"""An endpoint for the soak, in a process of its own. It spoils a share of its replies, and counts what it sent.

Which request is spoilt follows from its ticket and from how often that has been asked, so timing decides nothing.
"""

import asyncio
import json
import random
import re
import sys
from collections import Counter
from contextlib import suppress

TEAMS = ("billing", "shipping", "returns", "accounts")
STALL = "no answer"
_TICKET = re.compile(rb"Ticket (\d+):")
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


def is_missed(ticket: int) -> bool:
    """The model gets it wrong."""
    return ticket % 100 == 7


def is_doomed(ticket: int) -> bool:
    """Every request for it is spoilt, until the endpoint is healed."""
    return ticket % 2000 == 1013


def _http(status: str, body: object, *fields: str, promised: int | None = None) -> bytes:
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = "\r\n".join([f"HTTP/1.1 {status}", *fields, f"Content-Length: {promised or len(data)}"])
    return f"{head}\r\n\r\n".encode() + data


def _error(message: str, **more: object) -> object:
    return {"error": {"message": message, **more}}


# Each with its weight, what is sent, and whether the connection is then closed.
FAULTS = {
    "429": (100, _http("429 Too Many Requests", _error("Slow down.")), False),
    "429 with Retry-After": (100, _http("429 Too Many Requests", _error("Slow down."), "Retry-After-Ms: 5"), False),
    "500": (200, _http("500 Internal Server Error", _error("It broke.")), False),
    "502 as HTML": (100, _http("502 Bad Gateway", b"<html><h1>Bad Gateway</h1></html>", "Connection: close"), True),
    "503": (50, _http("503 Service Unavailable", b""), False),
    "closed without a word": (100, b"", True),
    "closed within the body": (100, _http("200 OK", b'{"choices": [{"mess', promised=400), True),
    "not HTTP": (50, b"\x00\xff\x16\x03 nonsense\r\n\r\n", True),
    "200 with broken JSON": (50, _http("200 OK", b'{"choices": [{"message": {"content": "bil'), False),
    "200 with broken gzip": (25, _http("200 OK", b"plain", "Content-Encoding: gzip"), False),
    "200 with HTML": (50, _http("200 OK", b"<html>Sign in to the network</html>", "Content-Type: text/html"), False),
    "200 with no body": (25, _http("200 OK", b""), False),
    "200 with no choices": (25, _http("200 OK", {"choices": None}), False),
    "200 with an error inside": (24, _http("200 OK", _error("Upstream broke.", code=502)), False),
    STALL: (1, b"", False),
}
_NAMES, _WEIGHTS = list(FAULTS), [weight for weight, _, _ in FAULTS.values()]


class _Server:
    def __init__(self, share: float) -> None:
        self._share = share
        self._asked: Counter[int] = Counter()
        self._answered: Counter[int] = Counter()
        self._faults: Counter[str] = Counter()

    async def listen(self) -> None:
        server = await asyncio.start_server(self._talk, "127.0.0.1", 0, backlog=1024)
        print(server.sockets[0].getsockname()[1], flush=True)
        await server.serve_forever()

    async def _talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        closes = False
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while not closes:
                head = await reader.readuntil(b"\r\n\r\n")
                sent = await reader.readexactly(int(length[1]) if (length := _LENGTH.search(head)) else 0)
                ticket = _TICKET.search(sent)
                data, closes = self._reply(int(ticket[1])) if ticket else (self._tell(head.split()[1]), True)
                writer.write(data)
        writer.close()

    def _reply(self, ticket: int) -> tuple[bytes, bool]:
        self._asked[ticket] += 1
        luck = random.Random(ticket * 1000 + self._asked[ticket])
        if luck.random() < self._share or (self._share and is_doomed(ticket)):
            (fault,) = luck.choices(_NAMES, _WEIGHTS)
            self._faults[fault] += 1
            return FAULTS[fault][1:]
        self._answered[ticket] += 1
        message = {"role": "assistant", "content": TEAMS[(ticket + is_missed(ticket)) % len(TEAMS)]}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        usage = {"prompt_tokens": 50, "completion_tokens": 2}
        return _http("200 OK", {"model": "soak", "choices": [choice], "usage": usage}), False

    def _tell(self, path: bytes) -> bytes:
        if path == b"/heal":
            self._share = 0
        if path == b"/tally":
            return _http("200 OK", {"answered": self._answered, "faults": self._faults})
        return _http("200 OK", len(self._asked))


if __name__ == "__main__":
    asyncio.run(_Server(float(sys.argv[1])).listen())
