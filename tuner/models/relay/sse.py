"""Reads and writes server-sent events."""

import json
import re
from collections.abc import Iterable, Iterator

from tuner.models.wire.chat import Body

MEDIA_TYPE = "text/event-stream"
DONE = b"data: [DONE]\n\n"
_END = re.compile(rb"(?<=\n\n)|(?<=\n\r\n)")


def split(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Regroup a stream's bytes into whole events, losing none."""
    rest = b""
    for chunk in chunks:
        *events, rest = _END.split(rest + chunk)
        yield from events
    if rest:
        yield rest


def read(event: bytes) -> Body:
    """Return an event's data, which is empty for a comment and for `[DONE]`."""
    data = b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:")).strip()
    return dict(json.loads(data.decode(errors="replace"))) if data not in (b"", b"[DONE]") else {}


def write(data: Body) -> bytes:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()
