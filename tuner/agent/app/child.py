"""Runs inside the application's own Python, which may not have tuner, so it imports the standard library only.

`child.py call REFERENCE` calls a function on one case. `child.py serve FD MODULE…` imports those modules once, and
then forks a process for each job that arrives on the socket FD.
"""

from __future__ import annotations

import sys

# This folder's modules must not stand in for the application's.
if __name__ == "__main__" and not getattr(sys.flags, "safe_path", False):
    del sys.path[0]

import atexit
import dataclasses
import gc
import importlib
import inspect
import json
import os
import runpy
import signal
import socket
import threading
import traceback
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import Any


def call(reference: str) -> None:
    """Call the application's function on one case. Its result goes to stdout, and what it prints to stderr."""
    case = json.loads(Path(os.environ["TUNER_CASE"]).read_bytes())
    answer = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace")
    os.dup2(2, 1)
    function = _load(reference)
    named = {"input": case["input"], "messages": case["messages"], **case["vars"]}
    parameters = list(inspect.signature(function).parameters.values())
    values = {p.name: named[p.name] for p in parameters if p.name in named}
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        values.update(case["vars"])
    first = [case["input"] for p in parameters[:1] if p.name not in named and p.kind is not p.VAR_KEYWORD]
    result = function(*first, **values)
    if inspect.isawaitable(result) or isinstance(result, AsyncIterator):
        import asyncio

        result = asyncio.run(_awaited(result))
    if isinstance(result, Iterator):
        result = "".join(map(str, result))
    with answer:
        answer.write(result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=_plain))


async def _awaited(result: Any) -> Any:
    result = await result if inspect.isawaitable(result) else result
    return iter([piece async for piece in result]) if isinstance(result, AsyncIterator) else result


def _load(reference: str) -> Callable[..., Any]:
    where, _, name = reference.rpartition(":")
    sys.argv = [where]
    if where.endswith(".py"):
        sys.path.insert(0, str(Path(where).resolve().parent))
        where = where[: -len(".py")].replace("/", ".")
    sys.path.insert(0, str(Path.cwd()))
    found: Any = importlib.import_module(where)
    for part in name.split("."):
        found = getattr(found, part)
    function: Callable[..., Any] = found
    return function


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return dataclasses.asdict(value) if dataclasses.is_dataclass(value) and not isinstance(value, type) else str(value)


def serve(line: socket.socket, modules: list[str]) -> None:
    for module in modules:
        importlib.import_module(module)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    line.send(b"+")
    while descriptors := socket.recv_fds(line, 1, 5)[1]:
        if not os.fork():
            line.close()
            _watch(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _watch(job: int, report: int, *streams: int) -> None:
    """Run a job in a session of its own, and tell tuner the session's id and later how the job ended."""
    try:
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.write(report, b"%d\n" % os.getpid())
        if not (worker := os.fork()):
            os.close(report)
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
            os._exit(_work(job))
        os.write(report, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]))
    finally:
        os._exit(0)


def _work(descriptor: int) -> int:
    status = 0
    try:
        with os.fdopen(descriptor, "rb") as file:
            job = json.load(file)
        os.chdir(job["folder"])
        os.environ.clear()
        os.environ.update(job["env"])
        sys.path[:0] = filter(None, job["env"].get("PYTHONPATH", "").split(os.pathsep))
        _run_as_python(job["arguments"])
    except SystemExit as leaving:
        status = leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
        if not isinstance(leaving.code, (int, type(None))):
            print(leaving.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
        status = 1
    # An ordinary exit would spend longer on taking the preloaded modules apart than the job took.
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    return status


def _run_as_python(arguments: list[str]) -> None:
    if arguments[0] == __file__:
        call(arguments[2])
    elif arguments[0] == "-m":
        sys.argv = arguments[1:]
        sys.path.insert(0, str(Path.cwd()))
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = arguments
        sys.path.insert(0, str(Path(arguments[0]).resolve().parent))
        runpy.run_path(str(Path(arguments[0]).absolute()), run_name="__main__")


if __name__ == "__main__":
    if sys.argv[1] == "call":
        call(sys.argv[2])
    else:
        serve(socket.socket(fileno=int(sys.argv[2])), sys.argv[3:])
