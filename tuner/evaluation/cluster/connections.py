"""A route as workers connect it, with their own variables, keys and devices."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar
from uuid import uuid4

from tuner.core.config.models import Route
from tuner.core.config.variables import expanded
from tuner.core.errors import TunerError
from tuner.core.events import Event
from tuner.evaluation.cluster.bundles import FileBundle, Listing, unpack_bundle
from tuner.evaluation.cluster.pool import WorkerPool
from tuner.evaluation.cluster.sessions import WorkerSession
from tuner.evaluation.cluster.wire import WorkerLostError
from tuner.evaluation.cluster.workers import RemoteWorker
from tuner.models.connection import Connection, open_connection
from tuner.models.local.backend import LocalBackend
from tuner.models.local.hardware import Placement
from tuner.models.providers import Traits

Value = TypeVar("Value")
_AT_ONCE = 32


def _place(session: WorkerSession, route: Route) -> Placement:
    return LocalBackend(expanded(route)).placement


def _open(session: WorkerSession, key: str, route: Route, listing: Listing, linked: bool) -> Connection:
    """Connect on the worker. What is returned has no back end, and the route as it was written, so no key."""
    connection = open_connection(route, unpack_bundle(session, key, listing, linked=linked))
    if connection.remote:
        connection.remote.check()
    session.resources[key], name = connection, connection.route.model.name
    return Connection(connection.name, connection.identity, route.named(name), longest=connection.longest)


class SharedConnection:
    """One route, opened on each worker that is needed.

    Workers take part only if they reach the very same model, since replies are stored under its identity.
    """

    def __init__(self, pool: WorkerPool, route: Route, bundle: FileBundle, traits: Traits) -> None:
        self.pool = pool
        self.key = uuid4().hex
        self._route = route
        self._bundle = bundle
        self._is_local = traits.trainable
        self._batches = traits.batches
        self._placements: dict[RemoteWorker, Placement] = {}
        self._opened: dict[RemoteWorker, Connection] = {}
        self._unfit: dict[RemoteWorker, TunerError] = {}
        self._opening: dict[RemoteWorker, threading.Lock] = {}
        self.opened = pool.retry_on_loss(self._first)
        for worker in [*self._unfit, *self._opened]:
            self._fits(worker)

    def fitting(self, workers: Sequence[RemoteWorker]) -> list[RemoteWorker]:
        """Keep the workers that can call the model. For a local one, prefer a GPU, and then having it open."""
        if self._is_local:
            _for_each([w for w in workers if w not in self._placements and w not in self._unfit], self._place)
            workers = [worker for worker in workers if worker in self._placements]
        able = [worker for worker in workers if worker not in self._unfit]
        if not self._is_local:
            return able
        able = [w for w in able if w.declares_gpu or self._placements[w].device != "cpu"] or able
        return sorted(able, key=lambda worker: (worker not in self._opened, self._placements[worker].dtype))

    @contextmanager
    def reserve(self) -> Iterator[RemoteWorker]:
        while True:
            with self.pool.reserve(self.fitting, alone=self._batches) as worker:
                if self._fits(worker):
                    yield worker
                    return

    def _first(self) -> Connection:
        """Open the route, and return what most workers reach.

        One that batches may be a long download, so it is opened on one worker until more are needed.
        """
        workers = self.pool.suitable(list)
        while not self._opened and (able := [worker for worker in self.fitting(workers) if not worker.lost]):
            _for_each(able[:1] if self._batches else able, self._open)
        if self._opened:
            opened = [self._opened[worker] for worker in workers if worker in self._opened]
            name = Counter(each.name for each in opened).most_common(1)[0][0]
            return next(each for each in opened if each.name == name)
        raise next(iter(self._unfit.values()), None) or WorkerLostError("Every worker was lost.")

    def _fits(self, worker: RemoteWorker) -> bool:
        self._open(worker)
        if (own := self._opened.get(worker)) and own.name != self.opened.name:
            differs = [f"{part} is {v}" for part, v in own.identity.items() if v != self.opened.identity.get(part)]
            self._unfit[worker] = TunerError(f"Its {' and its '.join(differs)}, which differs from the other workers.")
        if error := self._unfit.get(worker):
            said = f"The worker {worker.address} gets no calls to {self.opened.route.model.name}. {error.message}"
            self.pool.emit_once(Event("warning", said))
        return own is not None and error is None

    def _place(self, worker: RemoteWorker) -> None:
        with self._asking(worker):
            self._placements[worker] = worker.call_outside_task(_place, self._route)

    def _open(self, worker: RemoteWorker) -> None:
        with self._opening.setdefault(worker, threading.Lock()):
            if worker not in self._opened and worker not in self._unfit:
                with self._asking(worker):
                    worker.supply(self._bundle.wanted)
                    given = (self.key, self._route, self._bundle.listing, self._is_local)
                    self._opened[worker] = worker.call_outside_task(_open, *given)

    @contextmanager
    def _asking(self, worker: RemoteWorker) -> Iterator[None]:
        try:
            with suppress(WorkerLostError):
                yield
        except TunerError as error:
            self._unfit[worker] = error


def _for_each(workers: Sequence[RemoteWorker], work: Callable[[RemoteWorker], None]) -> None:
    if workers:
        with ThreadPoolExecutor(min(len(workers), _AT_ONCE), thread_name_prefix="tuner") as threads:
            list(threads.map(work, workers))
