"""Putting one question to the application: in a process on this machine, or at its URL."""

import json
import os
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from tuner.agent.app.forks import CAN_FORK, CHILD, Forker
from tuner.agent.app.proxy import Proxy
from tuner.core.case import as_text
from tuner.core.config.programs import App, words
from tuner.core.errors import InputError, LimitError, OutsideError, TunerError
from tuner.core.text import clip
from tuner.sandbox.trusted import MAX_OUTPUT, Streams, filled, find_program, running, streams, variables, without_keys

_NO_KEY = "tuner"


class CrashError(OutsideError):
    """The application ended with an error."""


@dataclass(frozen=True)
class Answer:
    text: str
    sent: list[str] = field(default_factory=list)
    """The texts that an application without the proxy says it sent to its model."""


class _Process(Protocol):
    def poll(self) -> int | None: ...


class Processes:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._forkers: dict[str, Forker] = {}
        self._lock = threading.Lock()

    def argv(self, app: App) -> list[str]:
        if app.python:
            python = find_program(app.interpreter, self._root) if app.interpreter else self._python()
            return [python, CHILD, "call", app.python]
        program, *rest = words(app.command or "")
        found = self._python() if program in ("python", "python3") else find_program(program, self._root)
        # A script of the project's runs from the copy. An interpreter finds its packages by where it really lies.
        return [program if "/" in program and not app.preload and not _in_venv(found) else found, *rest]

    def check(self, app: App) -> None:
        named = [app.python.rpartition(":")[0]] if app.python else words(app.command or "")[:2]
        for script in (word for word in named if word.endswith(".py") and not (self._root / word).is_file()):
            raise InputError(f"There is no file {script}.", "Give the application's path from the project's folder.")
        self.argv(app)

    def ask(self, app: App, question: Mapping[str, Any], folder: Path, proxy: Proxy) -> Answer:
        case = folder.with_name("case.json")
        case.write_text(json.dumps(question))
        program, *rest = self.argv(app)
        argv = [program, *(filled(rest, {"input": question["input"], **question["vars"]}) if app.command else rest)]
        env = _environment(app, self._root, folder, proxy) | {"TUNER_CASE": str(case)}
        with streams(question["input"]) as files, self._start(app)(argv, folder, env, files) as process:
            proxy.serve_until(lambda: process.poll() is not None or files.flooded)
            if files.flooded:
                raise LimitError(f"The application wrote more than {MAX_OUTPUT >> 20} MB.")
            if status := process.poll():
                complaint = files.complaint().replace(f"{folder}{os.sep}", "")
                raise CrashError(f"The application exited with status {status}. {complaint}".strip())
            return Answer(files.output())

    def close(self) -> None:
        with self._lock:
            while self._forkers:
                self._forkers.popitem()[1].close()

    def _python(self) -> str:
        """The application's own environment, if it keeps one in its folder."""
        places = (
            self._root / name / tail for name in (".venv", "venv") for tail in ("bin/python", "Scripts/python.exe")
        )
        return next((str(place) for place in places if place.is_file()), None) or find_program("python", self._root)

    def _start(
        self, app: App
    ) -> Callable[[list[str], Path, dict[str, str], Streams], AbstractContextManager[_Process]]:
        if not (app.preload and CAN_FORK):
            return running
        python = self.argv(app)[0]
        with self._lock:
            if (key := json.dumps([python, app.preload, app.env])) not in self._forkers:
                self._forkers[key] = Forker(python, app.preload, _plain_environment(app))
            return self._forkers[key].running


def post(app: App, question: Mapping[str, Any], files: Mapping[str, str], proxy: Proxy) -> Answer:
    body = {**question, "files": dict(files)} | ({"base_url": proxy.url, "api_key": _NO_KEY} if app.proxy else {})
    headers = {"Content-Type": "application/json", **variables(app.headers)}
    future: Future[Answer] = Future()

    def send() -> None:
        try:
            future.set_result(_post(app, json.dumps(body).encode(), headers))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=send, daemon=True, name="app-request").start()
    proxy.serve_until(future.done)
    return future.result()


def _post(app: App, body: bytes, headers: dict[str, str]) -> Answer:
    import httpx2

    try:
        response = _client().post(app.url, content=body, headers=headers)
    except (httpx2.ConnectError, httpx2.InvalidURL) as error:
        raise TunerError(
            f"The application at {app.url} cannot be reached ({error}).", "Start it, then run again."
        ) from None
    except httpx2.HTTPError as error:
        raise OutsideError(f"The request to {app.url} broke off ({type(error).__name__}).") from None
    text = response.text
    for name in app.headers:
        text = text.replace(headers[name], "[key]") if headers[name] else text
    if not response.is_success:
        said = f"The application at {app.url} answered {response.status_code}: {clip(without_keys(text), 200)}"
        if response.status_code in (401, 403, 404, 405) or response.is_redirect:
            raise InputError(said, "Check `app.url` and `app.headers` in agents.yaml.")
        raise (CrashError if response.status_code == 500 else OutsideError)(said)
    return _read(text)


def _read(text: str) -> Answer:
    if len(text) > MAX_OUTPUT:
        raise LimitError(f"The application answered with more than {MAX_OUTPUT >> 20} MB.")
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if isinstance(value, dict) and "output" in value:
        sent = value.get("sent") or []
        return Answer(as_text(value["output"]), list(map(as_text, sent if isinstance(sent, list) else [sent])))
    return Answer(value if isinstance(value, str) else text.strip())


@cache
def _client() -> Any:
    import httpx2

    # The try keeps the time, since it alone knows how long the application has waited for the model.
    return httpx2.Client(timeout=httpx2.Timeout(None, connect=10), limits=httpx2.Limits(max_connections=None))


def _in_venv(program: str) -> bool:
    return program == sys.executable or (Path(program).parent.parent / "pyvenv.cfg").is_file()


def _plain_environment(app: App) -> dict[str, str]:
    # With a fixed hash seed, a prompt built from a set is the same in every try, and its stored reply is found.
    return {"PYTHONHASHSEED": "0", "PYTHONIOENCODING": "utf-8", **os.environ, **app.env}


def _environment(app: App, root: Path, folder: Path, proxy: Proxy) -> dict[str, str]:
    env = _plain_environment(app) | {"PWD": str(folder)}
    # Ahead of an editable install, which would import the original and read its prompts.
    places = [Path(root, place) for place in env.get("PYTHONPATH", "").split(os.pathsep) if place]
    places = [folder / place.relative_to(root) if place.is_relative_to(root) else place for place in places]
    env["PYTHONPATH"] = os.pathsep.join(str(place) for place in [*places, folder, folder / "src"] if place.exists())
    if app.proxy:
        direct = ",".join(filter(None, ["127.0.0.1", env.get("no_proxy") or env.get("NO_PROXY")]))
        env |= {"OPENAI_BASE_URL": proxy.url, "OPENAI_API_BASE": proxy.url, "NO_PROXY": direct, "no_proxy": direct}
        env["OPENAI_API_KEY"] = env.get("OPENAI_API_KEY") or _NO_KEY
    return env
