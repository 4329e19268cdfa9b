"""Reads an application's HTTP request: which API it speaks, what it asks for, and how tuner records that."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote, urlencode

from tuner.core.hashing import hash_bytes
from tuner.core.messages import Message, Params, Request
from tuner.core.raw import Api, RawReply, RawRequest
from tuner.core.text import clip
from tuner.core.usercode import describe
from tuner.models.relay.apis import DIALECTS
from tuner.models.relay.chat import as_object, write_model
from tuner.models.relay.outlet import as_json
from tuner.models.relay.receiving import HOP_HEADERS
from tuner.models.sizes import likely_tokens
from tuner.models.wire import chat
from tuner.models.wire.chat import ApiError, Body

_GENERATES = re.compile(r"/chat/completions|/responses|/messages|.*:(generate|streamGenerate)Content")
_EMBEDS = re.compile(r"/embeddings|.*:(embedContent|batchEmbedContents)")
_FREE = re.compile(r"/messages/count_tokens|/responses/input_tokens|.*:countTokens|/moderations")
_GEMINI_MODEL = re.compile(r"/models/(.+):\w+$")
_UNSENT = HOP_HEADERS | {"host", "accept-encoding", "expect", "proxy-authorization", "proxy-connection"}
_STEERING = re.compile(r"-(beta|version|config|provider|model|revision)$")
"""Headers that may decide a reply. Most others differ from call to call, as a trace's id does."""
_BOOKKEEPING = {"user", "metadata", "client_metadata", "safety_identifier", "prompt_cache_key", "labels"}
"""These decide no reply, and one that differs from call to call would keep a stored reply from being found."""
_PARTS = {"text", "image_url", "file", "input_audio", "refusal"}


@dataclass(frozen=True)
class Incoming:
    """One request of an application."""

    raw: RawRequest
    asked: Body
    """Its JSON body, with `stream` set if it wants one."""
    request: Request
    """The same in tuner's own form, to be recorded, and to be translated where it cannot pass through."""
    choices: int = 1


def read_incoming(
    family: str, method: str, target: str, headers: Mapping[str, str], body: bytes, past: Mapping[str, list[Body]]
) -> Incoming:
    """Read a request to `family`, which is `openai`, `anthropic` or `gemini`. `target` is its path with the query."""
    path, _, query = target.partition("?")
    sent = {name.lower(): value for name, value in headers.items() if name.lower() not in _UNSENT}
    pairs = parse_qsl(query, keep_blank_values=True)
    if family == "gemini" and (key := dict(pairs).get("key")):
        sent["x-goog-api-key"], query = key, urlencode([pair for pair in pairs if pair[0] != "key"])
    asked, api = as_object(body), _api(family, path)
    kind = _kind(method, unquote(path), asked)
    named = _GEMINI_MODEL.search(unquote(path)) if api == "gemini" else None
    model = named[1] if named else str(asked.get("model") or "")
    request, choices, fault = _as_request(api, kind, asked, past)
    decisive = {key: value for key, value in asked.items() if key not in _BOOKKEEPING} or hash_bytes(body)
    steering = {n: v for n, v in sorted(sent.items()) if _STEERING.search(n) and not n.startswith("x-stainless-")}
    raw = RawRequest(
        api=api,
        kind=kind,
        method=method,
        path=f"{path}?{query}" if query else path,
        digest=hash_bytes(json.dumps([decisive, steering]).encode()),
        body=body,
        headers=sent,
        model=model,
        untranslatable=fault,
    )
    return Incoming(raw, asked | ({"stream": True} if "streamGenerate" in path else {}), request, choices)


def translated(api: Api, asked: Body, past: Mapping[str, list[Body]]) -> tuple[Request, int, list[str]]:
    """Return a request in tuner's form, its number of choices, and what in it only its own API has."""
    body = DIALECTS[api].as_chat(asked, past)
    hosted = [tool for tool in body["tools"] if "function" not in tool]
    named = [{"function": {"name": t.get("name") or t["type"], "description": f"({t['type']})"}} for t in hosted]
    request = chat.read_request(body | {"tools": [*(tool for tool in body["tools"] if tool not in hosted), *named]})
    parts = (part for m in request.messages if isinstance(m.content, list) for part in m.content)
    foreign = [f"the tool `{tool['type']}`" for tool in hosted]
    foreign += [f"`{part['type']}`" for part in parts if part["type"] not in _PARTS and api != "chat"]
    return request, max(int(body.get("n") or 1), 1), foreign


def local_answer(incoming: Incoming, models: Sequence[str]) -> RawReply | Body:
    """Answer a request for a list of models or a count of tokens, where the configured provider cannot."""
    raw, path = incoming.raw, incoming.raw.path.partition("?")[0]
    if raw.method == "POST" and path.lower().endswith("tokens"):
        return {"totalTokens" if raw.api == "gemini" else "input_tokens": estimated_tokens(incoming.request)}
    if raw.method == "GET" and (found := re.search(r"/models(?:/(.+))?$", unquote(path))):
        listed = [_model_entry(name) for name in ([found[1]] if found[1] else models)]
        return listed[0] if found[1] else {"object": "list", "data": listed, "has_more": False, "models": listed}
    return as_json(ApiError(404, "unknown_url", f"The configured model has no {clip(path, 80)}.").body, 404)


def estimated_tokens(request: Request) -> int:
    return likely_tokens(request.messages) + sum(len(tool.model_dump_json()) // 4 for tool in request.tools)


def _model_entry(name: str) -> Body:
    """Describe a model in the words of all three makers at once."""
    theirs = {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z", "name": f"models/{name}"}
    return write_model(name) | theirs


def _as_request(api: Api, kind: str, asked: Body, past: Mapping[str, list[Body]]) -> tuple[Request, int, str]:
    # Half of a surrogate pair could not be stored.
    asked = json.loads(json.dumps(asked, ensure_ascii=False).encode(errors="replace"))
    if kind == "embed":
        texts = [Message(role="user", content=text) for text in _inputs(asked)]
        return Request(model="", messages=texts, params=Params(max_tokens=1)), 1, "it asks for embeddings"
    try:
        request, choices, foreign = translated(api, asked, past)
    except chat.UNREADABLE as error:  # The provider may know better.
        whole = [Message(role="user", content=json.dumps(asked))] if asked else []
        return Request(model="", messages=whole), 1, f"it cannot be read ({clip(describe(error), 200)})"
    return request, choices if kind == "generate" else 1, f"only its own API has {foreign[0]}" if foreign else ""


def _inputs(value: Any) -> Iterator[str]:
    """Yield the texts of an embedding request. One that is sent as tokens is given as their numbers."""
    if isinstance(value, dict):
        keys = ("input", "requests", "content", "parts", "text")
        yield from (text for key in keys if key in value for text in _inputs(value[key]))
    elif isinstance(value, list) and not all(isinstance(item, int) for item in value):
        yield from (text for item in value for text in _inputs(item))
    else:
        yield str(value)


def _api(family: str, path: str) -> Api:
    if family == "openai":
        return "responses" if path.startswith("/responses") else "chat"
    return "anthropic" if family == "anthropic" else "gemini"


def _kind(method: str, path: str, asked: Body) -> Literal["generate", "embed", "free", "other"]:
    if method != "POST" or _FREE.fullmatch(path):
        return "free"
    if _GENERATES.fullmatch(path) and not asked.get("background"):
        return "generate"
    return "embed" if _EMBEDS.fullmatch(path) else "other"
