"""Reads a provider's response, which may be a stream, and hands on each event as it arrives."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from tuner.core.keys import Mask
from tuner.core.raw import RawReply
from tuner.core.text import clip
from tuner.models.backend import LostError
from tuner.models.relay import sse
from tuner.models.relay.apis import Dialect
from tuner.models.wire.chat import UNREADABLE, Body

HOP_HEADERS = {"connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "content-length"}
"""These are about one connection, so a proxy does not pass them on."""
_UNKEPT = HOP_HEADERS | {"content-encoding", "date", "set-cookie", "alt-svc"}
_STATUS = {"rate_limit": 429, "overloaded": 529, "context_length_exceeded": 400, "invalid_request": 400}

Listener = Callable[[Body, RawReply], None]


@dataclass(frozen=True)
class Received:
    """A response that was read to its end, with every key masked."""

    raw: RawReply
    events: list[Body] | None = None
    """If it was a stream."""

    @property
    def text(self) -> str:
        return json.dumps(self.events[-1]) if self.events else self.raw.body.decode(errors="replace")

    def no_reply(self, place: str) -> LostError:
        if self.events is not None:
            return LostError(f"{place} broke off its stream.")
        return LostError(f"{place} sent something other than a reply: {clip(self.text, 300)!r}")

    def answer(self, dialect: Dialect) -> tuple[int, Body]:
        """Return the status of any error, even of one that came inside a 200, or else 0 and the answer."""
        if self.raw.status != 200:
            return self.raw.status, {}
        found = json.loads(self.text) if self.events is None else self.events
        last = found[-1] if isinstance(found, list) else found  # Gemini streams a list, unless it is asked for events.
        if status := _status_inside(last):
            return status, {}
        return 0, dialect.assemble(found) if isinstance(found, list) else found


def receive(
    status: int,
    headers: Mapping[str, str],
    chunks: Iterable[bytes],
    mask: Mask,
    listen: Listener | None = None,
    hidden: Callable[[Body], bool] = lambda event: False,
) -> Received:
    """Read a response. A stream ends at its first error, which `listen` does not get, so that a retry may follow.

    Events that are `hidden` are read, but are neither handed on nor kept.
    """
    head = RawReply(status=status, headers={n.lower(): mask(v) for n, v in headers.items() if n.lower() not in _UNKEPT})
    if status != 200 or sse.MEDIA_TYPE not in head.headers.get("content-type", ""):
        return Received(head.model_copy(update={"body": _masked(b"".join(chunks), mask)}))
    events, kept = [], []
    for written in (_masked(written, mask) for written in sse.split(chunks)):
        if (event := sse.read(written)) or sse.DONE.strip() == written.strip():
            events.append(event)
        if not hidden(event):
            kept.append(written)
            with suppress(*UNREADABLE):  # Putting the events together will show if one of another shape mattered.
                if _status_inside(event):
                    break
                if listen:
                    listen(event, head.model_copy(update={"body": written}))
    return Received(head.model_copy(update={"body": b"".join(kept)}), events)


def chunk_listener(dialect: Dialect, on_chunk: Callable[[RawReply], None]) -> Listener:
    """Make a listener that hands on a stream up to its ending, which has to wait until the reply is stored."""
    ended = False

    def listen(event: Body, part: RawReply) -> None:
        nonlocal ended
        if not (ended := ended or dialect.ends(event) or sse.DONE.strip() == part.body.strip()):
            on_chunk(part)

    return listen


def text_listener(dialect: Dialect, on_text: Callable[[str], None]) -> Listener:
    """Make a listener that hands on the pieces of the answer, but not those of a Responses `commentary`."""
    phase = None

    def listen(event: Body, part: RawReply) -> None:
        nonlocal phase
        phase = event["item"].get("phase") if "item" in event else phase
        if phase != "commentary" and (piece := dialect.text_of(event)):
            on_text(piece)

    return listen


def _masked(data: bytes, mask: Mask) -> bytes:
    return mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _status_inside(answer: Body) -> int:
    """Return the status of an error that came inside a 200, or else 0."""
    choice = (answer.get("choices") or [{}])[0]
    error = answer.get("error") or choice.get("error") or (answer.get("response") or {}).get("error")
    error = error or (answer if answer.get("type") == "error" else choice.get("finish_reason") == "error")
    code = str(error.get("code") or error.get("type")) if isinstance(error, dict) else ""
    if code.isdecimal() and 400 <= int(code) < 600:
        return int(code)
    return next((status for name, status in _STATUS.items() if name in code), 500) if error else 0
