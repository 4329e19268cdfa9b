"""The APIs that tuner serves, and what it needs to know of each."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from tuner.core.messages import Reply
from tuner.core.raw import Api
from tuner.models.relay import anthropic, chat, gemini, responses
from tuner.models.wire.chat import Body


class Dialect(Protocol):
    """The module of one API. Chat Completions is the form through which the others are translated."""

    PROBE: Body
    """The least request that makes a model say which one it is."""
    SAMPLING: dict[str, str]
    """What it calls each of tuner's sampling settings."""

    def as_chat(self, body: Body, past: Mapping[str, list[Body]]) -> Body:
        """Turn a request into a chat request. A tool or a part that chat lacks keeps a `type` of its own."""

    def shows_thinking(self, asked: Body) -> bool:
        """Whether the request wants the model's thinking ahead of its answer."""

    def read_reply(self, answer: Body) -> Reply: ...

    def write_reply(self, name: str, model: str, replies: Sequence[Reply], asked: Body) -> Body: ...

    def events(self, whole: Body, asked: Body) -> Iterator[Body]:
        """Write an answer as a stream, with its text in one event of its own."""

    def text_of(self, event: Body) -> str:
        """Return the piece of the answer's text that an event brings."""

    def ends(self, event: Body) -> bool:
        """Whether an event tells the client that the reply is complete."""

    def assemble(self, events: Sequence[Body]) -> Body:
        """Put a stream together as the answer that it stands for. Raises `ValueError` if it was cut short."""


DIALECTS: dict[Api, Dialect] = {"chat": chat, "responses": responses, "anthropic": anthropic, "gemini": gemini}
