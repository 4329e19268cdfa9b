"""Calling an OpenAI-compatible endpoint, through the `openai` package."""

import os
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from tuner.core.config.models import Route
from tuner.core.config.variables import unset
from tuner.core.errors import InputError, OutsideError
from tuner.core.keys import Mask
from tuner.core.messages import Reply, Request
from tuner.models.backend import CutError, LostError, UnreachableError
from tuner.models.presets import PRESETS, address
from tuner.models.refusals import ErrorResponse, retry_after
from tuner.models.relay.apis import DIALECTS
from tuner.models.relay.receiving import receive, text_listener
from tuner.models.relay.remote import Relay
from tuner.models.relay.routing import OWN_PROVIDER
from tuner.models.sizes import likely_tokens, was_cut
from tuner.models.wire import chat, embeddings, responses
from tuner.models.wire.chat import Body

if TYPE_CHECKING:
    from httpx2 import Client, Response

MAX_BYTES = 32 << 20
_PLAIN_HEADERS = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "tuner"}
_ADDED_HEADERS = ("Authorization", "X-Stainless-Retry-Count", "X-Stainless-Read-Timeout", "X-Stainless-Timeout")
"""What an SDK adds to a request beyond its default headers."""
_KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
"""A router drops a connection that is silent for minutes, as it is while a model writes a long reply."""
_KEEP_ALIVE += [
    (socket.IPPROTO_TCP, n, 60) for name, n in vars(socket).items() if name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE")
]


class Endpoint:
    """Sends one attempt at a request, and turns the answer into a reply or an error with every key masked."""

    def __init__(self, route: Route, secrets: Sequence[str], root: Path = Path()) -> None:
        self._route = route
        self.address = address(route)
        self._key = os.environ.get(self.address.variable, "").strip()
        self.mask = Mask.exact([self._key, *secrets])
        self.place = self.mask(self.address.url)
        self._idle: list[_Client] = []
        self._trust: ssl.SSLContext | None = None
        self._lock = threading.Lock()
        self.identity = {"url": self.place, "model": route.model.name, "revision": route.model.revision or ""}

    def check(self) -> None:
        name = self.address.variable
        if name and not (name.isidentifier() and len(name) < 64):
            raise InputError("`api_key_env` is not a variable's name.", "Write the bare name, such as MY_API_KEY.")
        if name and not self._key and self._route.model.provider != OWN_PROVIDER:
            raise unset(name)
        _check_headers({f"The key in {name}": self._key, **self._route.provider.headers})

    def send(self, request: Request, seconds: float, quirks: frozenset[str]) -> Reply:
        self.check()
        if request.raw:
            return Relay(self._route, self, request.raw).send(request, seconds, quirks)
        if request.embed:
            return self._embed(request, seconds)
        wire, sent = self._write(request, quirks)
        url, query = self.address.url, self.address.query
        if wire is responses and query:
            url = url.rpartition("/deployments/")[0]
        dialect, listen = DIALECTS["chat" if wire is chat else "responses" if wire is responses else "anthropic"], None
        cuts_here = request.params.stop and not sent.keys() & {"stop", "stop_sequences"}
        if request.on_text and "no stream" not in quirks and not cuts_here:
            sent |= {"stream": True} | ({"stream_options": {"include_usage": True}} if wire is chat else {})
            listen = text_listener(dialect, request.on_text)
        with self._client(seconds) as client:
            began = time.monotonic()
            response, chunks = client.post(url + wire.PATH, query, sent, seconds)
            received = receive(response.status_code, response.headers, chunks, self.mask, listen)
        try:
            status, answer = received.answer(dialect)
            if status:
                refusal = ErrorResponse(status, received.text, sent, retry_after(response.headers))
                may_switch = self._route.provider.api == "auto" and wire is chat
                raise refusal.error(self.place, self.address.variable, may_switch=may_switch)
            reply: Reply = wire.read_reply(answer)
        except chat.UNREADABLE:
            raise received.no_reply(self.place) from None
        self.refuse_cut(request, reply)
        reply = reply if "stop" in sent else until_stop(reply, request.params.stop)
        return reply.model_copy(update={"seconds": round(time.monotonic() - began, 3)})

    def _embed(self, request: Request, seconds: float) -> Reply:
        sent = embeddings.write_request(self._route.model, request)
        with self._client(seconds) as client:
            began = time.monotonic()
            response, chunks = client.post(self.address.url + embeddings.PATH, self.address.query, sent, seconds)
            received = receive(response.status_code, response.headers, chunks, self.mask, None)
        try:
            status, answer = received.answer(DIALECTS["chat"])
            if status:
                refusal = ErrorResponse(status, received.text, sent, retry_after(response.headers))
                raise refusal.error(self.place, self.address.variable, may_switch=False)
            reply = embeddings.read_reply(answer, len(request.embed))
        except chat.UNREADABLE:
            raise received.no_reply(self.place) from None
        return reply.model_copy(update={"seconds": round(time.monotonic() - began, 3)})

    @contextmanager
    def opened(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes, seconds: float
    ) -> Iterator[tuple["Response", Iterable[bytes]]]:
        """Send exactly these headers and this body, and yield the response with its body as it arrives."""
        with self._client(seconds) as client:
            yield client.forward(method, url, headers, body, seconds)

    @property
    def headers(self) -> dict[str, str]:
        """The provider's own headers, the key among them."""
        return self._own_headers() | self._route.provider.headers

    def refuse_cut(self, request: Request, reply: Reply) -> None:
        refuse_cut(self.place, request, reply, self._route.model.context or PRESETS[self._route.provider.type].context)

    def _write(self, request: Request, quirks: frozenset[str]) -> tuple[ModuleType, Body]:
        """Choose the API, and return its module in `wire` with the body to send."""
        api = self._route.provider.api
        wire = responses if api == "responses" or (api == "auto" and "responses" in quirks) else chat
        if self.address.is_openai:
            quirks |= {"max_completion_tokens"}
        return wire, wire.write_request(self._route.model.name, request, quirks)

    def _sdk(self, **options: Any) -> Any:
        import openai

        return openai.OpenAI(**options)

    def _own_headers(self) -> dict[str, str]:
        """Return the headers that this type of provider needs, the key among them."""
        key = (
            {"api-key": self._key} if self._route.provider.type == "azure" else {"Authorization": f"Bearer {self._key}"}
        )
        return key if self._key else {}

    @contextmanager
    def _client(self, seconds: float) -> Iterator["_Client"]:
        """Lend a client to one call, and turn its network errors into tuner's.

        A shared client would look over all of its connections, under a lock, at every call.
        """
        import httpx2

        with self._lock:
            client = self._idle.pop() if self._idle else self._open()
        try:
            yield client
        except (client.package.APIConnectionError, httpx2.HTTPError, ssl.SSLError, TimeoutError) as caught:
            error = caught.__cause__ if isinstance(caught, client.package.APIConnectionError) else caught
            said = self.mask(str(error) or type(error).__name__)
            if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
                hint = "Check that the server is running and that `base_url` is right."
                raise UnreachableError(f"{self.place} cannot be reached ({said}).", hint) from None
            if isinstance(error, httpx2.TimeoutException | TimeoutError):
                hint = "To wait longer, raise the provider's `timeout`."
                raise LostError(f"{self.place} did not answer within {seconds:g} s.", hint) from None
            raise LostError(f"{self.place} broke off the call ({said}).") from None
        finally:
            self._idle.append(client)

    def _open(self) -> "_Client":
        import httpx2

        url = self.address.url
        if self._trust is None:  # Reading the certificates is slow, so plain HTTP gets a context that trusts nobody.
            plain = url.lower().startswith("http:")
            self._trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else httpx2.create_ssl_context()
        return _Client(self._sdk, url, self.headers, self._trust, with_account=self.address.is_makers)


class _Client:
    """A maker's SDK client for one call at a time, without retries or redirects."""

    def __init__(
        self,
        sdk: Callable[..., Any],
        url: str,
        headers: Mapping[str, str],
        trust: ssl.SSLContext,
        *,
        with_account: bool,
    ) -> None:
        self._deadline = 0.0
        http = self._http = _http_client(
            url, trust, follow_redirects=False, event_hooks={"response": [self._read_failure]}
        )
        # Given no key, the package would take the environment's. The real one is in `headers`.
        self._sdk = sdk(base_url=url, api_key="unused", max_retries=0, http_client=http)
        self.package = import_module(type(self._sdk).__module__.partition(".")[0])
        # It has read the environment's account and custom headers. Those go to the maker's own service alone.
        found = self._sdk.default_headers
        account = {n: v for n, v in found.items() if v and not n.startswith(("X-Stainless-", "User-Agent"))}
        _check_headers(account := account if with_account else {})
        layers = [dict.fromkeys([*found, *_ADDED_HEADERS], self.package.omit), _PLAIN_HEADERS, account, headers]
        self._headers = dict({n.lower(): (n, v) for layer in layers for n, v in layer.items()}.values())

    def post(
        self, url: str, query: Mapping[str, str], body: Body, seconds: float
    ) -> tuple["Response", Iterable[bytes]]:
        import httpx2

        options: Any = {"headers": self._headers, "params": query, "timeout": seconds}
        send = partial(self._sdk.post, url, cast_to=httpx2.Response, body=body, options=options, stream=True)
        return self._exchange(send, seconds)

    def forward(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes, seconds: float
    ) -> tuple["Response", Iterable[bytes]]:
        import httpx2

        sent = {name.encode(): value.encode("latin-1") for name, value in headers.items()}
        timeout = {"timeout": httpx2.Timeout(seconds).as_dict()}
        request = httpx2.Request(method, url, headers=sent, content=body, extensions=timeout)
        return self._exchange(partial(self._http.send, request, stream=True), seconds)

    def _exchange(self, send: Callable[[], "Response"], seconds: float) -> tuple["Response", Iterable[bytes]]:
        """Return the response and its body, whatever the status."""
        self._deadline = time.monotonic() + seconds
        try:
            response = send()
        except Exception as caught:  # Anthropic's SDK wraps whatever `_read_failure` raises.
            cause = caught.__cause__ if isinstance(caught, self.package.APIConnectionError) else caught
            if isinstance(cause, _StatusError):
                return cause.args[0], [cause.args[1]]
            if isinstance(cause, OutsideError):
                raise cause from None
            raise
        return response, self._read(response)

    def _read_failure(self, response: "Response") -> None:
        """Read an error's body before the package does, since it would keep neither the deadline nor the size cap."""
        if not response.is_success:
            raise _StatusError(response, b"".join(self._read(response)))

    def _read(self, response: "Response") -> Iterator[bytes]:
        """Read a body by the deadline. The library's timeout holds for each read, which a trickle would outlast."""
        size = 0
        try:
            for chunk in response.iter_bytes():
                if time.monotonic() > self._deadline:
                    raise TimeoutError
                if (size := size + len(chunk)) > MAX_BYTES:
                    raise OutsideError(f"The reply is over the limit of {MAX_BYTES >> 20} MB.", "Set `max_tokens`.")
                yield chunk
        finally:
            response.close()


class _StatusError(Exception):
    """Carries a response that is not a success, and its body, past the SDK."""


def refuse_cut(place: str, request: Request, reply: Reply, context: int | None) -> None:
    """Raise if a server with this `context` size read only part of the prompt."""
    if context and was_cut(request, read := reply.usage.input_tokens, context):
        raise CutError(
            f"{place} cut the prompt: it read {read:,} of about {likely_tokens(request.messages):,} tokens.",
            "Raise the server's context size (Ollama: OLLAMA_CONTEXT_LENGTH), and set the model's `context` to it.",
            reply,
        )


def until_stop(reply: Reply, stops: Sequence[str]) -> Reply:
    """Cut a reply at its first stop sequence, for an endpoint that was not sent them."""
    for stop in stops:
        if stop and stop in reply.text:
            reply = reply.model_copy(update={"text": reply.text.partition(stop)[0], "finish": "stop", "extra": {}})
    return reply


def _http_client(url: str, trust: ssl.SSLContext, **options: Any) -> "Client":
    """Make a client for one host. Left to itself, the library fails on a proxy that this host would never use."""
    from urllib.request import getproxies, proxy_bypass

    import httpx2

    parts = urlsplit(url)
    if (
        not getproxies().keys() & {parts.scheme, "all"}
        or proxy_bypass(parts.netloc)
        or proxy_bypass(str(parts.hostname))
    ):
        options["transport"] = httpx2.HTTPTransport(verify=trust, socket_options=_KEEP_ALIVE)
    try:
        return httpx2.Client(verify=trust, **options)
    except (ValueError, httpx2.InvalidURL):  # Its message may quote the proxy's password.
        hint = f"Give it an http, https, socks5 or socks5h address, or add {parts.hostname} to NO_PROXY."
        raise InputError("The proxy in ALL_PROXY, HTTP_PROXY or HTTPS_PROXY cannot be used.", hint) from None


def _check_headers(headers: Mapping[str, str]) -> None:
    for what, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise InputError(f"{what} holds a character that cannot go in a header.", "Copy it again, on one line.")
