"""How many tokens a request holds, without the model's tokenizer."""

import json
import re
from collections.abc import Iterable

from tuner.core.messages import Message, Request

_IMAGE = 4000
_MARKUP = 4
_BYTES_A_TOKEN = 4
_TEMPLATE = 64
_SLACK = 1
_DENSE, _NOT_LATIN, _MARKS = r"\u2e80-\u9fff", r"\u0370-\u1dff", r"!-/:-@\[-`{-~"
_WORD = rf"[{_NOT_LATIN}]{{1,7}}|[^\s0-9{_MARKS}{_DENSE}{_NOT_LATIN}]{{1,16}}"
_PIECE = re.compile(rf"[{_DENSE}]{{1,3}}|[0-9]{{1,3}}|[{_MARKS}]?(?:{_WORD})|[{_MARKS}]+")
"""What takes at least a token: a word or a long stretch of one, three digits or Chinese signs, or a run of marks."""


def likely_tokens(messages: Iterable[Message]) -> int:
    return sum(
        len(" ".join(_written(m).split()).encode(errors="replace")) // _BYTES_A_TOKEN + _MARKUP for m in messages
    )


def least_tokens(messages: Iterable[Message]) -> int:
    """Bound the tokens from below, in any script. Bytes are no guide: a token may hold two of them, or ten."""
    return int(sum(len(_PIECE.findall(_written(message))) for message in messages) * 0.9)


def most_tokens(request: Request) -> int:
    """Bound a request's tokens from above. A token is at least a byte, and an image gets an allowance."""
    said = [*map(_written, request.messages), *(tool.model_dump_json() for tool in request.tools), *request.embed]
    fields = [extra for m in request.messages for extra in (m.extra, *(call.extra for call in m.tool_calls))]
    said += [json.dumps(value) for value in (request.shape, request.params.extra, *fields) if value]
    parts = [part for message in request.messages if isinstance(message.content, list) for part in message.content]
    images = sum("text" not in part for part in parts)
    return sum(len(text.encode(errors="replace")) + 2 * _MARKUP for text in said) + images * _IMAGE + _TEMPLATE


def was_cut(request: Request, read: int, context: int) -> bool:
    """Whether a server that says it read `read` tokens dropped part of the prompt. Its real context may be larger."""
    if context - _SLACK <= read <= context:
        return True
    # A server that caches may count only what is new, so a low count means a cut only if the prompt may not fit.
    return 0 < read < least_tokens(request.messages) and likely_tokens(request.messages) > context


def _written(message: Message) -> str:
    return message.text + "".join(call.model_dump_json(exclude={"extra"}) for call in message.tool_calls)
