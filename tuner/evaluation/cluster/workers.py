"""One worker, as the client sees it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import uuid4

from tuner.core.config.variables import UnsetError
from tuner.core.errors import LimitError, OutsideError, TunerError
from tuner.core.usercode import describe
from tuner.evaluation.cluster import sessions
from tuner.evaluation.cluster.scheduler import Scheduler
from tuner.evaluation.cluster.wire import Result, Wanted, WorkerLostError, pack, unpack
from tuner.storage.objects import ObjectStore

_CHUNK_BYTES = 8 << 20
_SAME = "Install the same versions of tuner and Python on the worker, and restart it."


class RemoteWorker:
    """Sends work and objects to one worker. One that was lost comes back as a new one, without its session."""

    def __init__(self, scheduler: Scheduler, address: str, threads: int, objects: ObjectStore) -> None:
        self.address = address
        self.threads = threads
        self.declares_gpu = False
        self.ready = False
        self.refusal: TunerError | None = None
        self.lost = False
        self.load = 0
        self.taken = False
        """Whether it is generating or training. It does one of those at a time."""
        self._scheduler = scheduler
        self._objects = objects
        self._id = uuid4().hex
        self._known: set[str] = set()
        self._pending: set[Future[Any]] = set()
        self._preparing = threading.RLock()

    def handshake(self) -> None:
        ours = sessions.release()
        try:
            theirs, self.declares_gpu = self._wait(
                partial(self._scheduler.run, self.address, sessions.handshake, self._id, ours)
            )
        except (ConnectionError, TimeoutError, CancelledError):
            self.drop()
        except Exception as error:
            self.refusal = TunerError(f"The worker {self.address} cannot run tuner ({describe(error)}).", _SAME)
        else:
            self.ready = theirs == ours
            if not self.ready:
                self.refusal = TunerError(
                    f"The worker {self.address} has {theirs}, but this machine has {ours}.", _SAME
                )

    def drop(self) -> None:
        """Give the worker up. Whoever waits for it gets `WorkerLostError`."""
        self.lost = True
        for future in list(self._pending):
            future.cancel()

    def call(self, function: Callable[..., Any], *arguments: object, name: str = "") -> Any:
        """Run `function(session, *arguments)` as a task."""
        submit = partial(self._scheduler.submit, self.address, name or function.__name__.strip("_"))
        return self._exchange(submit, function, arguments)

    def call_outside_task(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Run `function(session, *arguments)` without waiting for a free thread, as preparations must."""
        return self._exchange(
            partial(self._scheduler.run, self.address, sessions.serve_outside_task), function, arguments
        )

    def notify(self, function: Callable[..., Any], *arguments: object) -> "Future[Any] | None":
        """Send a call without waiting, or minding whether it arrives."""
        with suppress(ConnectionError):
            return self._scheduler.run(
                self.address, sessions.serve_outside_task, self._id, pack((function, arguments))[0]
            )
        return None

    def prepare(self, key: str, wanted: Wanted, function: Callable[..., Any], *arguments: object) -> None:
        """Supply these objects and call the function, unless that has been done for this key."""
        if key not in self._known:
            with self._preparing:
                if key not in self._known:
                    self.supply(wanted)
                    self.call_outside_task(function, key, *arguments)
                    self._known.add(key)

    def supply(self, wanted: Wanted) -> None:
        """Send the objects that the worker says it lacks."""
        if wanted.keys() <= self._known:
            return
        with self._preparing:
            if unsure := sorted(wanted.keys() - self._known):
                for chunk in _chunks(self.call_outside_task(sessions.lacking, unsure), wanted, self._objects):
                    self.call_outside_task(sessions.receive, chunk)
                self._known.update(unsure)

    def unwrap(self, result: Result) -> Any:
        """Return the value, or raise the error with the worker's address in its hint.

        An error that decides a score or a candidate's fate gets none, since it must read as on one machine.
        """
        if (error := result.error) and not isinstance(error, OutsideError | LimitError):
            if isinstance(error, UnsetError):
                error.hint = "Export it where the worker starts: neither .env nor this shell's variables are sent."
            error.hint = f"{error.hint} (On the worker {self.address}.)".strip()
        return result.unwrap()

    def _exchange(
        self, send: Callable[[str, bytes], "Future[bytes]"], function: Callable[..., Any], arguments: Sequence[object]
    ) -> Any:
        sent, wanted = pack((function, arguments))
        self.supply(wanted)
        answer, cause = b"", ""
        try:
            answer = self._wait(partial(send, self._id, sent))
        except Exception as error:  # The work's own errors come inside the answer, so this one is the way's.
            cause = f" ({describe(error)})" if str(error) else ""
        if not answer:
            self.drop()
            raise WorkerLostError(f"The worker {self.address} was lost{cause}.")
        return self.unwrap(unpack(answer, self._objects))

    def _wait(self, begin: Callable[[], "Future[Any]"]) -> Any:
        if self.lost:
            raise CancelledError
        self._pending.add(future := begin())
        try:
            if self.lost:
                raise CancelledError
            return future.result()
        finally:
            future.cancel()
            self._pending.discard(future)


def _chunks(hashes: Sequence[str], wanted: Wanted, objects: ObjectStore) -> Iterator[list[tuple[str, bytes, bool]]]:
    """Cut and join objects into chunks of like size, so that the scheduler never holds a whole model."""
    chunk, size = [], 0
    for sha in hashes:
        # A working file may have been replaced since it was listed, and then a version holds what it was.
        with (objects.find(sha) or wanted[sha]()).open("rb") as file:
            last = False
            while not last:
                data = file.read(_CHUNK_BYTES)
                chunk.append((sha, data, last := len(data) < _CHUNK_BYTES))
                if (size := size + len(data)) >= _CHUNK_BYTES:
                    yield chunk
                    chunk, size = [], 0
    if chunk:
        yield chunk
