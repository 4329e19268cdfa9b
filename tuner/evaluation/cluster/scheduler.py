"""The connection to a Dask scheduler. No other file imports Dask."""

import asyncio
import logging
import threading
import warnings
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from typing import Any, TypeVar
from urllib.parse import urlsplit
from uuid import uuid4

from tuner.core.errors import InputError, TunerError, install_extra
from tuner.core.text import clip

Value = TypeVar("Value")
_LOGGERS = ("distributed", "distributed.client")
_CLOSING = 3.0
_TLS = "DASK_DISTRIBUTED__COMM__TLS__"


def checked_address(given: str) -> str:
    address = given if "://" in given else f"tcp://{given}"
    with suppress(ValueError):
        parts = urlsplit(address)
        if parts.scheme in ("tcp", "tls") and parts.hostname and parts.port and not parts.path.strip("/"):
            return address.rstrip("/")
    raise InputError(
        f"'{given}' is not the address of a Dask scheduler.",
        "Write it as `dask scheduler` prints it, such as tcp://127.0.0.1:8786 or tls://NAME:8786.",
    )


def is_exposed(address: str) -> bool:
    """Whether what is sent there crosses a network in the clear."""
    parts = urlsplit(address)
    with suppress(ValueError):
        if parts.hostname == "localhost" or ip_address(parts.hostname or "").is_loopback:
            return False
    return parts.scheme != "tls"


def _task() -> Callable[[str, bytes], bytes]:
    # A nested function is pickled by value, so the scheduler, which unpickles every task, needs no tuner.
    def task(id: str, sent: bytes) -> bytes:
        from tuner.evaluation.cluster.sessions import serve

        return serve(id, sent)

    return task


class Scheduler:
    """A Dask client on a thread of its own. Its methods return futures, and cancelling one gives up that work."""

    def __init__(self, address: str, seconds: float) -> None:
        try:
            import distributed
        except ImportError:
            raise TunerError(
                "--cluster needs Dask, which is not installed.",
                install_extra("cluster"),
            ) from None
        self.address = address
        self._task = _task()
        self._open = ExitStack()
        self._silence_logs()
        self._loop = asyncio.new_event_loop()
        thread = threading.Thread(target=self._run_loop, name="tuner-cluster", daemon=True)
        thread.start()
        self._open.callback(thread.join, _CLOSING)
        self._open.callback(self._loop.call_soon_threadsafe, self._loop.stop)

        async def connect() -> None:
            options: dict[str, Any] = {"asynchronous": True, "set_as_default": False, "name": "tuner"}
            self._client: Any = distributed.Client(address, timeout=seconds, **options)
            self._open.callback(self._leave)
            await asyncio.wait_for(self._client, 2 * seconds)

        try:
            self._begin(connect()).result()
        except Exception as error:  # Dask's checks of its TLS settings raise anything, even AssertionError.
            self._open.close()
            raise _unreachable(address, error) from None

    def close(self) -> None:
        self._open.close()

    def workers(self) -> "Future[dict[str, int]]":
        """Ask for each worker's address, with its number of threads."""

        async def ask() -> dict[str, int]:
            return dict(await self._client.nthreads())

        return self._begin(ask())

    def submit(self, worker: str, name: str, id: str, sent: bytes) -> "Future[bytes]":
        """Run packed work as a task, which takes one of the worker's threads."""

        async def work() -> bytes:
            key = f"tuner.{name}-{uuid4().hex}"
            task = self._client.submit(self._task, id, sent, key=key, workers=[worker], pure=False)
            try:
                return bytes(await task)
            finally:
                task.release()

        return self._begin(work())

    def run(self, worker: str, function: Callable[..., Any], *arguments: object) -> "Future[Any]":
        """Call a function on the worker's event loop, beside its tasks."""

        async def work() -> Any:
            from distributed.comm.core import CommClosedError

            try:
                return (await self._client.run(function, *arguments, workers=[worker]))[worker]
            except CommClosedError:
                raise ConnectionError("the connection broke") from None

        return self._begin(work())

    def _begin(self, work: Coroutine[Any, Any, Value]) -> "Future[Value]":
        try:
            return asyncio.run_coroutine_threadsafe(work, self._loop)
        except RuntimeError:
            work.close()
            raise ConnectionError("the connection is closed") from None

    def _leave(self) -> None:
        async def leave() -> None:
            await asyncio.wait_for(self._client.close(), _CLOSING)

        with suppress(Exception):
            self._begin(leave()).result()
        self._client.status = "closed"  # Or it would try again when it is collected, on a loop that has ended.

    def _run_loop(self) -> None:
        self._loop.set_exception_handler(lambda loop, context: None)
        with asyncio.Runner(loop_factory=lambda: self._loop):
            asyncio.set_event_loop(self._loop)
            self._loop.run_forever()

    def _silence_logs(self) -> None:
        """Switch off Dask's traceback for each lost connection, which tuner reports in its own words."""
        warnings.filterwarnings("ignore", "Sending large graph", module="distributed.client")
        for logger in map(logging.getLogger, _LOGGERS):
            self._open.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)


def _unreachable(address: str, error: BaseException) -> TunerError:
    while error.__cause__:
        error = error.__cause__
    cause = clip(str(error).rpartition(">: ")[2], 200).rstrip(".") or "no answer"
    hint = "Check that `dask scheduler` runs there, and whether it wants tls://."
    if address.startswith("tls://"):
        hint = f"Check that it runs with TLS, and the files in {_TLS}CA_FILE, …CLIENT__CERT and …CLIENT__KEY."
    return TunerError(f"The scheduler at {address} cannot be reached ({cause}).", hint)
