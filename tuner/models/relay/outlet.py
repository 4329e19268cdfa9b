"""Carries an answer, whole or piece by piece, from the thread that makes it to the HTTP server."""

import json
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import count

from tuner.core.errors import OutsideError
from tuner.core.messages import Reply
from tuner.core.raw import Api, RawReply
from tuner.models.relay import sse
from tuner.models.relay.apis import DIALECTS
from tuner.models.wire.chat import ApiError, Body

_STREAM = {"content-type": sse.MEDIA_TYPE, "cache-control": "no-cache"}


@dataclass(frozen=True)
class Piece:
    """Part of an answer. The first piece's status and headers are the answer's."""

    part: RawReply
    rest: "Future[Piece] | None"


class Outlet:
    """One request's answer. Writing never waits for the client, and goes on if the client has left."""

    def __init__(self) -> None:
        self.first = self._next = _future()
        self._sent: list[bytes] = []

    def write(self, part: RawReply) -> None:
        """Send a part of a stream."""
        following = _future()
        self._sent.append(part.body)
        self._next.set_result(Piece(part, following))
        self._next = following

    def finish(self, answer: RawReply | Body) -> None:
        """Send the answer, less what has been written of it."""
        whole, sent = answer if isinstance(answer, RawReply) else as_json(answer), b"".join(self._sent)
        if not whole.body.startswith(sent):
            raise _broken()
        self.end(whole.model_copy(update={"body": whole.body[len(sent) :]}))

    def end(self, last: RawReply) -> None:
        self._next.set_result(Piece(last, None))

    def fail(self, error: ApiError, answer: RawReply | None = None) -> None:
        """Send an error, as the provider's own `answer` if there is one. In a stream it has to be an event."""
        if self._next.done():
            return
        if answer and answer.body.startswith(b"".join(self._sent)):
            self.finish(answer)
        elif self._sent:
            self.end(RawReply(body=sse.write(error.body | {"type": "error"})))
        else:
            self.end(as_json(error.body, error.status))


class ReplyWriter:
    """Writes a reply in an API's form: whole, or if the request asks for a stream, as the model writes its text."""

    def __init__(self, outlet: Outlet, api: Api, asked: Body, write: Callable[[list[Reply], Body], Body]) -> None:
        self._outlet, self._api, self._asked, self._write = outlet, api, asked, write
        self._dialect = DIALECTS[api]
        self._numbers = count()
        self.said = ""

    def whole_of(self, replies: list[Reply]) -> Body:
        return self._write(replies, self._asked)

    def text(self, piece: str) -> None:
        """Send the next piece of the text."""
        if piece:
            opening, delta, _ = self._around_text(self.whole_of([Reply(text=piece)]))
            self._outlet.write(self._encoded([*([] if self.said else opening), delta]))
            self.said += piece

    def finish(self, whole: Body) -> None:
        if not self._asked.get("stream"):
            self._outlet.finish(whole)
            return
        events = list(self._dialect.events(whole, self._asked))
        if self.said:
            _, delta, events = self._around_text(whole)
            if not (text := self._dialect.text_of(delta).lstrip()).startswith(self.said.strip()):
                raise _broken()
            self.text(text[len(self.said.lstrip()) :])
        self._outlet.end(self._encoded(events, sse.DONE if self._api == "chat" else b""))

    def _around_text(self, whole: Body) -> tuple[list[Body], Body, list[Body]]:
        """Split an answer's events at the one that has its text."""
        events = list(self._dialect.events(whole, self._asked))
        for place, event in enumerate(events):
            if self._dialect.text_of(event):
                return events[:place], event, events[place + 1 :]
        raise _broken()

    def _encoded(self, events: Iterable[Body], end: bytes = b"") -> RawReply:
        if self._api == "responses":
            events = (event | {"sequence_number": next(self._numbers)} for event in events)
        return RawReply(headers=_STREAM, body=b"".join(map(sse.write, events)) + end)


def as_json(body: Body, status: int = 200) -> RawReply:
    # A call that failed has had its retries, and OpenAI's clients would run the tools again.
    headers = {"x-should-retry": "false"} if status in (500, 502) else {}
    return RawReply(
        status=status, headers=headers | {"content-type": "application/json"}, body=json.dumps(body).encode()
    )


def _future() -> Future[Piece]:
    future: Future[Piece] = Future()
    future.set_running_or_notify_cancel()  # So that a server which stops waiting cannot cancel it.
    return future


def _broken() -> OutsideError:
    return OutsideError("The model's stream broke off, and its next attempt began with other words.")
