"""Reading the body of an HTTP request, up to a limit."""

from http.server import BaseHTTPRequestHandler

_LINE = 80


def read_body(handler: BaseHTTPRequestHandler, limit: int) -> bytes | None:
    """None if it is longer than `limit`, which is found without reading it. Empty if its framing is broken."""
    stream, length = handler.rfile, handler.headers.get("Content-Length", "")
    try:
        if handler.headers.get("Transfer-Encoding", "").lower() != "chunked":
            size = int(length) if length.isdecimal() else 0
            return stream.read(size) if size <= limit else None
        body = bytearray()
        while (size := int(stream.readline(_LINE).partition(b";")[0], 16)) > 0:
            if len(body) + size > limit:
                return None
            body += stream.read(size + 2)[:-2]
        stream.readline(_LINE)
    except ValueError:
        return b""
    return bytes(body)
