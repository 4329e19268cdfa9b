"""An OpenEnv server, spoken to over its WebSocket protocol. Each episode is one session."""

import json
import re
import threading
import time
import urllib.request
from collections import defaultdict
from contextlib import ExitStack, suppress
from http.client import HTTPException
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from tuner.agent.environments.python import as_step
from tuner.core.episodes import EnvironmentSpec, Step
from tuner.core.errors import InputError, OutsideError, install_extra, suggest
from tuner.core.text import clip
from tuner.core.usercode import describe

_MAX_MESSAGE = 16 << 20
_RETRY = 0.02
_FULL = "CAPACITY_REACHED"

_lock = threading.Lock()
_sessions: defaultdict[str, list["OpenEnv"]] = defaultdict(list)
"""By server: the episodes of this process that hold a session there."""


class OpenEnv:
    """Plays one episode in a session on an OpenEnv server.

    Where the server is full it waits its turn, or with `evict` takes the session of an episode that is idle.
    Episodes on a local model get their replies together, so one that waited for another's end would wait for ever.
    An evicted episode is played again from `reset` when its turn comes.
    """

    def __init__(self, url: str, spec: EnvironmentSpec, seed: int, evict: bool) -> None:
        if find_spec("websockets") is None:
            hint = install_extra("openenv")
            raise InputError("An OpenEnv server needs the websockets package.", hint)
        self._url = re.sub(r"^ws", "http", url).rstrip("/").removesuffix("/ws")
        self._direct = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
        self._spec = spec
        self._seed = seed
        self._evict = evict
        self._busy = threading.Lock()
        self._open = ExitStack()
        self._socket: Any = None
        self._played: list[tuple[dict[str, Any], dict[str, Any]]] = []

    def action_schema(self) -> dict[str, Any]:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if self._direct else None))
        try:
            with opener.open(f"{self._url}/schema", timeout=self._spec.timeout) as response:
                schema = dict(json.loads(response.read(_MAX_MESSAGE))["action"])
        except (OSError, HTTPException, ValueError, KeyError, TypeError) as error:
            raise self._down(describe(error)) from None
        fields = schema["properties"] = {k: v for k, v in schema.get("properties", {}).items() if k != "metadata"}
        if (field := self._spec.action) and field not in fields:
            raise InputError(f"The action of {self._url} has no field '{field}'.", suggest(field, fields))
        return schema

    def reset(self) -> Step:
        schema = "" if self._spec.action else json.dumps(self.action_schema(), ensure_ascii=False)
        first = self._step_of(self._ask({"type": "reset", "data": {"seed": self._seed, **self._spec.options}}))
        form = schema and f"\n\nAnswer with one JSON object that fits this schema:\n{schema}"
        return Step(first.observation + form, first.reward, first.done)

    def step(self, action: str) -> Step:
        data = {self._spec.action: action.strip()} if self._spec.action else _json_object(action)
        if data is None:
            return Step("The answer holds no JSON object.", feedback="An answer held no JSON object.")
        answer = self._ask({"type": "step", "data": data})
        if answer.get("type") == "error" and answer["data"].get("code") == "VALIDATION_ERROR":
            faults = [
                f"{'.'.join(map(str, e.get('loc', [])))}: {e.get('msg')}" for e in answer["data"].get("errors", [])
            ]
            said = f"The action is not valid. {clip('; '.join(faults), 400)}"
            return Step(said, feedback=said)
        return self._step_of(answer)

    def close(self) -> None:
        with self._busy:
            self._leave()

    def _ask(self, message: dict[str, Any]) -> dict[str, Any]:
        from websockets.exceptions import WebSocketException

        with self._busy:
            try:
                if self._socket is not None:
                    answer = self._exchange(message)
                else:
                    first, *rest = [*(sent for sent, _ in self._played), message]
                    *again, answer = [self._enter(first), *map(self._exchange, rest)]
                    if again != [answered for _, answered in self._played]:
                        raise OutsideError(
                            f"{self._url} has too few sessions, and the same seed and actions play differently there.",
                            "Raise the server's `max_concurrent_envs`, or have its `reset` use the seed.",
                        )
            except (OSError, ValueError, WebSocketException) as error:
                raise self._down(describe(error)) from None
            self._played.append((message, answer))
            return answer

    def _enter(self, reset: dict[str, Any]) -> dict[str, Any]:
        from websockets.sync.client import connect

        timeout = self._spec.timeout
        deadline, address = time.monotonic() + timeout, f"ws{self._url.removeprefix('http')}/ws"
        while True:
            proxy: Any = None if self._direct else True
            opening = connect(address, open_timeout=timeout, max_size=_MAX_MESSAGE, proxy=proxy, ping_interval=None)
            self._socket = self._open.enter_context(opening)
            answer = self._exchange(reset)
            if answer["data"].get("code") != _FULL:
                with _lock:
                    _sessions[self._url].append(self)
                return answer
            self._leave()
            with _lock:
                holders = list(_sessions[self._url])
            if holders:
                deadline = time.monotonic() + timeout
            elif time.monotonic() > deadline:
                raise self._down(f"it had no free session for {timeout:g} s")
            if not (self._evict and any(holder._release_if_idle() for holder in holders)):
                time.sleep(_RETRY if self._evict else 5 * _RETRY)

    def _release_if_idle(self) -> bool:
        if not self._busy.acquire(blocking=False):
            return False
        try:
            self._leave()
        finally:
            self._busy.release()
        return True

    def _leave(self) -> None:
        from websockets.exceptions import WebSocketException

        if self._socket is not None:
            with suppress(OSError, WebSocketException):
                self._socket.send(json.dumps({"type": "close"}))
                self._socket.recv(2)  # The server hangs up once the session is free.
        self._open.close()
        self._socket = None
        with _lock, suppress(ValueError):
            _sessions[self._url].remove(self)

    def _exchange(self, message: dict[str, Any]) -> dict[str, Any]:
        from websockets.exceptions import ConnectionClosed

        with suppress(ConnectionClosed):  # A server that is full says so and hangs up, and that can still be read.
            self._socket.send(json.dumps(message))
        answer = json.loads(self._socket.recv(self._spec.timeout))
        if not isinstance(answer, dict) or not isinstance(answer.get("data"), dict):
            raise ValueError("the answer is not an OpenEnv message")
        return answer

    def _step_of(self, answer: dict[str, Any]) -> Step:
        data = answer["data"]
        if answer.get("type") != "observation":
            raise OutsideError(f"The environment at {self._url} failed: {clip(str(data.get('message', data)), 200)}")
        seen = data.get("observation")
        if isinstance(seen, dict):
            seen = {name: value for name, value in seen.items() if name != "metadata"}
            only = next(iter(seen.values()), None)
            seen = only if len(seen) == 1 and isinstance(only, str) else seen
        try:
            return as_step((seen, data.get("reward"), data.get("done")))
        except (TypeError, ValueError):
            raise self._down(f"its reward was {clip(repr(data.get('reward')), 40)}") from None

    def _down(self, why: str) -> OutsideError:
        hint = "Check that it runs there, then run again."
        return OutsideError(f"The OpenEnv server at {self._url} gave no usable answer ({clip(why, 200)}).", hint)


def _json_object(reply: str) -> dict[str, Any] | None:
    decoder = json.JSONDecoder()
    for brace in list(re.finditer(r"\{", reply))[:100]:
        with suppress(ValueError, RecursionError):
            return dict(decoder.raw_decode(reply, brace.start())[0])
    return None
