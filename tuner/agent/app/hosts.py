"""Putting one question to the application: in a process on this machine, or at its URL."""

import json
import os
import re
import select
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import IO, Any

from tuner.agent.app.proxy import Proxy
from tuner.agent.app.upstream import NO_KEY
from tuner.core.case import as_text
from tuner.core.config.programs import App, words
from tuner.core.errors import InputError, LimitError, OutsideError, TunerError
from tuner.core.keys import Mask, named_like_keys
from tuner.core.text import clip
from tuner.sandbox.trusted import (
    MAX_OUTPUT,
    Streams,
    end_group,
    filled,
    find_program,
    log_tail,
    running,
    streams,
    variables,
    without_keys,
)

_CHILD = str(Path(__file__).with_name("child.py"))
_CAN_FORK = hasattr(os, "fork")
_PATIENCE = 300.0
_KILLED = -9
_MOST_STDERR = 64 << 10
_PROXY_URL = re.compile(r"http://127\.0\.0\.1:\d+/[0-9a-f]{32}")

Launcher = Callable[[list[str], dict[str, str]], tuple[list[str], dict[str, str]]]
"""Rewrites a command and its environment just before it starts."""


class CrashError(OutsideError):
    """The application ended with an error."""

    stderr = ""


@dataclass(frozen=True)
class AppReply:
    """What the application answered."""

    text: str
    sent: list[str] = field(default_factory=list)
    """The texts that an application without the proxy says it sent to its model."""
    stderr: str = ""


class AppProcesses:
    """Runs an application on this machine, in a new process for each question."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._forkers: dict[str, _Forker] = {}
        self._lock = threading.Lock()

    def argv(self, app: App) -> list[str]:
        if app.python:
            python = find_program(app.interpreter, self._root) if app.interpreter else self._python()
            return [python, _CHILD, "call", app.python]
        program, *rest = words(app.command or "")
        found = self._python() if program in ("python", "python3") else find_program(program, self._root)
        # A script of the project's runs from the copy. An interpreter finds its packages by where it really lies.
        return [program if "/" in program and not app.preload and not _in_venv(found) else found, *rest]

    def check(self, app: App) -> None:
        named = [app.python.rpartition(":")[0]] if app.python else words(app.command or "")[:2]
        for script in (word for word in named if word.endswith(".py") and not (self._root / word).is_file()):
            raise InputError(f"There is no file {script}.", "Give a path relative to the project's folder.")
        self.argv(app)

    def ask(
        self, app: App, question: Mapping[str, Any], folder: Path, proxy: Proxy, launcher: Launcher | None = None
    ) -> AppReply:
        case = folder.with_name("case.json")
        case.write_text(json.dumps(question))
        program, *rest = self.argv(app)
        argv = [program, *(filled(rest, {"input": question["input"], **question["vars"]}) if app.command else rest)]
        env = _environment(app, self._root, folder, proxy) | {"TUNER_CASE": str(case)}
        argv, env = launcher(argv, env) if launcher else (argv, env)
        with streams(question["input"]) as files, self._start(app)(argv, folder, env, files) as process:
            proxy.serve_until(lambda: process.poll() is not None or files.flooded)
            if files.flooded:
                raise LimitError(f"The application wrote more than {MAX_OUTPUT >> 20} MB.")
            stderr = _stderr(files, folder)
            if status := process.poll():
                complaint = log_tail(files.stderr, "\n  ").replace(f"{folder}{os.sep}", "")
                crash = CrashError(f"The application exited with status {status}.\n  {complaint}".strip())
                crash.stderr = stderr
                raise crash
            return AppReply(files.output(), stderr=stderr)

    def close(self) -> None:
        with self._lock:
            while self._forkers:
                self._forkers.popitem()[1].close()

    def _python(self) -> str:
        """Find the Python to use: that of the application's own environment, if it keeps one in its folder."""
        places = (
            self._root / name / tail for name in (".venv", "venv") for tail in ("bin/python", "Scripts/python.exe")
        )
        return next((str(place) for place in places if place.is_file()), None) or find_program("python", self._root)

    def _start(self, app: App) -> Callable[..., AbstractContextManager["_Forked | subprocess.Popen[bytes]"]]:
        if not (app.preload and _CAN_FORK):
            return running
        python = self.argv(app)[0]
        with self._lock:
            if (key := json.dumps([python, app.preload, app.env])) not in self._forkers:
                self._forkers[key] = _Forker(python, app.preload, _plain_environment(app))
            return self._forkers[key].running


def _stderr(files: Streams, folder: Path) -> str:
    """Read the end of what the application logged, without keys, and without the path that differs in each try."""
    start = files.stderr.seek(max(files.stderr.seek(0, os.SEEK_END) - _MOST_STDERR, 0))
    text = files.stderr.read().decode(errors="replace").replace(f"{folder}{os.sep}", "")
    text = Mask(named_like_keys(os.environ.items()))(_PROXY_URL.sub("PROXY", text))
    return ("[…]\n" + text.partition("\n")[2] if start else text).strip()


def post(app: App, question: Mapping[str, Any], files: Mapping[str, str], proxy: Proxy) -> AppReply:
    urls = {f"{name}_base_url".removeprefix("openai_"): url for name, url in proxy.urls.items()}
    body = {**question, "files": dict(files)} | (urls | {"api_key": NO_KEY} if app.proxy else {})
    headers = {"Content-Type": "application/json", **variables(app.headers)}
    future: Future[AppReply] = Future()

    def send() -> None:
        try:
            future.set_result(_post(app, json.dumps(body).encode(), headers))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=send, daemon=True, name="app-request").start()
    proxy.serve_until(future.done)
    return future.result()


def _post(app: App, body: bytes, headers: dict[str, str]) -> AppReply:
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


def _read(text: str) -> AppReply:
    if len(text) > MAX_OUTPUT:
        raise LimitError(f"The application answered with more than {MAX_OUTPUT >> 20} MB.")
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if isinstance(value, dict) and "output" in value:
        sent = value.get("sent") or []
        return AppReply(as_text(value["output"]), list(map(as_text, sent if isinstance(sent, list) else [sent])))
    return AppReply(value if isinstance(value, str) else text.strip())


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
    return env | (proxy.environment(env) if app.proxy else {})


class _Forked:
    """One job of a `_Forker`, which can be polled like a process."""

    def __init__(self, report: IO[bytes]) -> None:
        self._report = report
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None and _readable(self._report, 0):
            self.returncode = int(self._report.readline() or _KILLED)
        return self.returncode


class _Forker:
    """Keeps a Python with the application's libraries imported, and forks a fresh process from it for each try.

    It ends when its socket closes, so also when tuner is killed.
    """

    def __init__(self, python: str, modules: Sequence[str], env: Mapping[str, str]) -> None:
        self._line, theirs = socket.socketpair()
        self._lock = threading.Lock()
        with theirs, tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen(
                [python, _CHILD, "serve", str(theirs.fileno()), *modules],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            theirs.close()
            if not (_readable(self._line, _PATIENCE) and self._line.recv(1)):
                self.close()
                hint = "Install them in the application's environment. `app.preload` can't take its own modules."
                raise InputError("The preloaded modules cannot be imported:\n  " + log_tail(log, "\n  "), hint)

    @contextmanager
    def running(self, argv: Sequence[str], folder: Path, env: Mapping[str, str], files: Streams) -> Iterator[_Forked]:
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb", buffering=0) as report:
            with os.fdopen(writing, "wb") as theirs, tempfile.TemporaryFile(buffering=0) as job:
                job.write(json.dumps({"arguments": argv[1:], "folder": str(folder), "env": dict(env)}).encode())
                job.seek(0)
                self._send([job, theirs, files.stdin, files.stdout, files.stderr])
            if not (leader := report.readline()):
                raise _gone()
            try:
                yield _Forked(report)
            finally:
                end_group(int(leader))

    def close(self) -> None:
        self._line.close()
        self._process.kill()
        self._process.wait()

    def _send(self, files: Sequence[IO[bytes]]) -> None:
        try:
            with self._lock:
                socket.send_fds(self._line, [b"+"], [file.fileno() for file in files])
        except ConnectionError:
            raise _gone() from None


def _readable(file: IO[bytes] | socket.socket, seconds: float) -> bool:
    watcher = select.poll()  # `select` fails past 1,023 open files, which a wide batch of tries can reach.
    watcher.register(file, select.POLLIN)
    return bool(watcher.poll(seconds * 1000))


def _gone() -> TunerError:
    return TunerError("The process with the preloaded modules has ended.", "Run again, or remove `app.preload`.")
