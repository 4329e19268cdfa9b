"""A provider on loopback that sends prepared answers in any API, and keeps each request byte for byte."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.endpoint import Raw


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    data: bytes

    @property
    def body(self):
        return json.loads(self.data)


class Provider:
    """`script(seen)` returns a JSON body, a `Raw` response, or an iterable of events, each sent as it is yielded."""

    def __init__(self):
        self.script = None
        self.seen = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider, self._server.block_on_close = self, False
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.command, self.path, headers, self.rfile.read(int(headers.get("content-length", 0))))
        self.server.provider.seen.append(seen)
        answer = self.server.provider.script(seen)
        answer = Raw(200, answer) if isinstance(answer, dict) else answer
        whole = isinstance(answer, Raw)
        self.send_response(answer.status if whole else 200)
        self.send_header("Content-Type", "application/json" if whole else "text/event-stream")
        self.send_header("X-Request-Id", "req_7")
        self.end_headers()
        for part in [json.dumps(answer.body, indent=1)] if whole else map(_event, answer):
            self.wfile.write(part.encode())

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


def _event(data):
    if isinstance(data, str):
        return f"data: {data}\n\n"
    return (f"event: {data['type']}\n" if "type" in data else "") + f"data: {json.dumps(data)}\n\n"


def completion(message, finish="stop"):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    usage = {"prompt_tokens": 11, "completion_tokens": 5, "total_tokens": 16}
    return {"id": "c1", "object": "chat.completion", "created": 1, "model": "m-1", "choices": [choice], "usage": usage}


def chunks(seen, deltas, finish="stop"):
    """Stream a completion. Like OpenAI, it reports its usage only on request."""
    frame = completion({}) | {"object": "chat.completion.chunk", "usage": None}
    yield frame | {"choices": [{"index": 0, "delta": {"role": "assistant"}}]}
    for delta in deltas:
        yield frame | {"choices": [{"index": 0, "delta": {"content": delta} if isinstance(delta, str) else delta}]}
    yield frame | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
    if seen.body.get("stream_options"):
        yield frame | {"choices": [], "usage": completion({})["usage"]}
    yield "[DONE]"


def message(*blocks, stop="end_turn"):
    frame = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m-1", "stop_sequence": None}
    return frame | {"content": list(blocks), "stop_reason": stop, "usage": {"input_tokens": 11, "output_tokens": 5}}


def message_events(pieces):
    yield {"type": "message_start", "message": message(stop=None) | {"usage": {"input_tokens": 11, "output_tokens": 1}}}
    yield {"type": "ping"}
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    for piece in pieces:
        yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}}
    yield {"type": "message_stop"}


def response(*items):
    usage = {"input_tokens": 11, "output_tokens": 5, "total_tokens": 16}
    frame = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m-1", "status": "completed"}
    return frame | {"output": list(items), "usage": usage}


def said(text):
    part = {"type": "output_text", "text": text, "annotations": []}
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}


def response_events(pieces):
    yield {"type": "response.created", "response": response() | {"status": "in_progress"}}
    text = ""
    for piece in pieces:
        text += piece
        yield {"type": "response.output_text.delta", "item_id": "msg_1", "delta": piece}
    yield {"type": "response.completed", "response": response(said(text))}


def candidate(*parts, finish="STOP"):
    first = {"content": {"role": "model", "parts": list(parts)}} | ({"finishReason": finish} if finish else {})
    usage = {"promptTokenCount": 11, "candidatesTokenCount": 3, "thoughtsTokenCount": 2}
    return {"candidates": [first], "usageMetadata": usage, "modelVersion": "m-1"}


def candidate_events(pieces):
    yield from (candidate({"text": piece}, finish=None) for piece in pieces)
    yield candidate({"text": ""})


def paced(heard):
    """Yield `Hel`, and `lo` only once the client has heard the first piece."""
    yield "Hel"
    yield "lo" if heard.wait(30) else " and nobody heard"
