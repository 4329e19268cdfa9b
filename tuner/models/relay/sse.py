"""Reads and writes server-sent events."""

import json
import re
from collections.abc import Iterable, Iterator

from tuner.models.relay.chat import as_object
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
    """Return an event's data, which is empty unless it is a JSON object."""
    data = b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:")).strip()
    return as_object(data.decode(errors="replace"))


def write(data: Body) -> bytes:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()
