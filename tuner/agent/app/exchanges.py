"""The model calls that an application made, as its try records them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tuner.core.hashing import digest
from tuner.core.messages import Message, Reply, Request
from tuner.core.raw import RawRequest
from tuner.core.text import strings_in
from tuner.models.relay.chat import as_object


@dataclass(frozen=True)
class Exchange:
    """One model call that the application made."""

    request: Request
    reply: Reply
    raw: RawRequest
    name: str
    """The model that it went to."""
    error: str = ""
    """The provider's refusal, which the application got in place of a reply."""
    unordered: bool = False
    """Its place among the calls follows from its content, and not from its time."""

    @property
    def generates(self) -> bool:
        return self.raw.kind == "generate"

    def record(self) -> dict[str, Any]:
        """Return the call as an entry of the trajectory's `calls`."""
        request, reply = self.request, self.reply
        known = {
            "base_url": self.raw.origin,
            "path": not self.generates and self.raw.path.partition("?")[0],
            "tools": [tool.compact() for tool in request.tools],
            "response_format": request.params.extra.get("response_format"),
            "thinking": reply.thinking,
            "reply": self.generates and not self.error and reply.message.portable().compact(),
            "finish": reply.finish == "length" and reply.finish,
            "error": self.error,
            "unordered": self.unordered,
        }
        messages = [message.portable().compact() for message in request.messages]
        always = {"model": request.model, "name": self.name, "api": self.raw.api, "messages": messages}
        return always | {key: value for key, value in known.items() if value}


def in_fixed_order(exchanges: Sequence[Exchange]) -> list[Exchange]:
    """Order calls that overlapped by their content alone, since which came first was chance.

    A call stands later the more of the others' replies it quotes, which keeps each conversation in order.
    """
    quotes = [[e.reply.answer.strip(), *(call.id for call in e.reply.tool_calls)] for e in exchanges]

    def place(exchange: Exchange) -> tuple[int, int, str, int]:
        request = exchange.request
        sent = "\n".join(strings_in([message.compact() for message in request.messages]))
        others = (texts for other, texts in zip(exchanges, quotes, strict=True) if other is not exchange)
        quoted = sum(any(text and text in sent for text in texts) for texts in others)
        return quoted, len(request.messages), digest(sent, request.model, exchange.raw.digest), request.seed

    return [replace(exchange, unordered=True) for exchange in sorted(exchanges, key=place)]


def with_provider_fields(request: Request, earlier: Sequence[Exchange]) -> Request:
    """Give each translated reply in a conversation its provider's own fields back, such as a tool call's signature.

    The application's API had no place for them.
    """
    replies = {_gist(e.reply.message): e.reply for e in earlier if e.generates and not (e.reply.raw or e.error)}

    def restored(message: Message) -> Message:
        if (reply := replies.get(_gist(message))) is None:
            return message
        pairs = zip(message.tool_calls, reply.tool_calls, strict=True)
        calls = [call.model_copy(update={"extra": own.extra}) for call, own in pairs]
        named = {key: value for key, value in message.extra.items() if key == "name"}
        return message.model_copy(update={"extra": reply.extra | named, "tool_calls": calls})

    return request.model_copy(update={"messages": list(map(restored, request.messages))})


def _gist(message: Message) -> str:
    calls = [(call.name, as_object(call.arguments)) for call in message.tool_calls]
    return json.dumps([message.role, message.text.strip(), calls], sort_keys=True)
