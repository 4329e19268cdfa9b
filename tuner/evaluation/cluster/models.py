"""Model calls, generation and training on workers. The client's store, meter and throttle cover every call."""

import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tuner.agent.try_state import lay_out
from tuner.core.config.models import Route
from tuner.core.config.variables import expand
from tuner.core.errors import TunerError
from tuner.core.events import Event
from tuner.core.messages import Reply, Request
from tuner.core.protocols import Context
from tuner.evaluation.cluster.bundles import EMPTY, FileBundles, model_bundle
from tuner.evaluation.cluster.connections import SharedConnection
from tuner.evaluation.cluster.pool import WorkerPool, check_losses
from tuner.evaluation.cluster.sessions import WorkerSession
from tuner.evaluation.cluster.tasks import ClientChannel, RemoteTask, run_task
from tuner.evaluation.cluster.wire import Question, Result, WorkerLostError
from tuner.models.backend import Batch, DroppedError
from tuner.models.connection import Connection, open_connection
from tuner.models.providers import traits
from tuner.storage import durable

_REPORT = 0.25
"""Seconds between reports. The training stands still for each, and a step on a GPU may take less than that does."""


def open_on_workers(pool: WorkerPool, context: Context, written: Route) -> Connection:
    """Connect to a route on the workers. It is sent as written, with its model if that is in a folder here."""
    provider, declared, route, name = written.provider, traits(written.provider, context.root), written, ""
    bundle = FileBundles(context, pool.emit_once).code(provider.argv) if provider.argv or provider.is_plugin else EMPTY
    if declared.trainable:
        given = expand(written.model.name, strict=False)
        if ((folder := (context.root / Path(given).expanduser()).resolve()) / "config.json").is_file():
            route, name, bundle = written.named(folder.name), given, bundle | model_bundle(folder)
    shared = SharedConnection(pool, route, bundle, declared)
    connection = replace(shared.opened, route=written.named(name or shared.opened.route.model.name))
    if declared.batches:
        return replace(connection, batched=ClusterBackend(shared))
    if not (provider.argv or provider.is_plugin):
        _warn_if_other(shared, written, context.root)
    return replace(connection, remote=ClusterRemote(shared))


def _warn_if_other(connection: SharedConnection, written: Route, root: Path) -> None:
    with suppress(TunerError):  # A variable that only the workers have is as it should be.
        if open_connection(written, root).name != connection.opened.name:
            theirs = f"{connection.opened.route.model.name} at {connection.opened.identity['url']}"
            connection.pool.emit_once(
                Event(
                    "warning", f"The workers' environment variables differ from this machine's, so they call {theirs}."
                )
            )


def _call(session: WorkerSession, key: str, request: Request, seconds: float, quirks: frozenset[str]) -> Any:
    return session.resources[key].remote.send(request, seconds, quirks)


def _generate(session: WorkerSession, client: ClientChannel, key: str, requests: Sequence[Request]) -> None:
    for batch in session.resources[key].batched.generate(requests):
        client.ask("batch", batch)


class ClusterRemote:
    """A `Remote` that has a worker make each call."""

    def __init__(self, connection: SharedConnection) -> None:
        self.identity = connection.opened.identity
        self._connection = connection

    def check(self) -> None:
        self._connection.pool.suitable(self._connection.fitting)

    def send(self, request: Request, seconds: float, quirks: frozenset[str]) -> Reply:
        try:
            with self._connection.reserve() as worker:
                reply: Reply = worker.call(_call, self._connection.key, request, seconds, quirks)
        except WorkerLostError as error:
            raise DroppedError(str(error)) from None
        return reply


class ClusterBackend:
    """A `Backend` on workers. One worker answers a whole round, so that its batches are those of one machine."""

    def __init__(self, connection: SharedConnection) -> None:
        self.identity = connection.opened.identity
        self._connection = connection

    def generate(self, requests: Sequence[Request]) -> Iterator[Batch]:
        left, losses, trainer = dict(enumerate(requests)), 0, self._connection.pool.held
        while left:
            places = list(left)
            try:
                if trainer and trainer.lost:
                    raise WorkerLostError(f"The worker {trainer.address} was lost.")
                for batch in self._batches(list(left.values())):
                    for number, _ in batch:
                        del left[places[number]]
                    yield [(places[number], result) for number, result in batch]
            except WorkerLostError as error:
                if trainer and trainer.lost:  # The policy has gone with it, so it is the training that begins again.
                    raise
                check_losses(losses := losses + 1, error)

    def beside(self, work: Callable[..., Any], **arguments: Any) -> Any:
        """Run `work` on the worker that has the model.

        With `checkpoints` it is a training. The functions among its arguments are called here.
        """
        connection = self._connection
        folder: Path | None = arguments.get("checkpoints")
        callbacks = {name: value for name, value in arguments.items() if callable(value)}
        plain = {name: value for name, value in arguments.items() if name not in (*callbacks, "checkpoints")}

        def respond(question: Question) -> Any:
            if folder and question.name == "checkpoints":
                name, data = question.arguments
                return durable.write_atomic(folder / Path(name).name, data)
            return callbacks[question.name](*question.arguments)

        def once() -> Any:
            with connection.reserve() as worker:
                if folder is None:
                    return run_task(worker, respond, _prepare, connection.key, work, plain)
                connection.pool.emit_once(Event("notice", f"Training on {worker.address} ({self.identity['device']})."))
                saved = {file.name: file.read_bytes() for file in _checkpoints(folder)}
                return run_task(worker, respond, _train, connection.key, work, plain, list(callbacks), saved)

        return connection.pool.retry_on_loss(once)

    def _batches(self, requests: Sequence[Request]) -> Iterator[Batch]:
        with self._connection.reserve() as worker, closing(RemoteTask(worker, _generate)) as task:
            said = task.begin(self._connection.key, requests)
            while isinstance(said, Question):
                yield said.arguments[0]
                said = task.answer(Result())
            worker.unwrap(said)


class _Reporter:
    """Sends a training's progress and checkpoints from the worker to the client."""

    def __init__(self, client: ClientChannel, folder: Path) -> None:
        self._client = client
        self._folder = folder
        self._sent = self._stamps()
        self._reported = -_REPORT

    def progress(self, steps: Sequence[object], total: int) -> None:
        self.send_checkpoints()
        if len(steps) == total or time.monotonic() - self._reported >= _REPORT:
            self._client.ask("progress", steps, total)
            self._reported = time.monotonic()

    def ask(self, name: str, *arguments: object) -> Any:
        self.send_checkpoints()
        return self._client.ask(name, *arguments)

    def send_checkpoints(self) -> None:
        for file, stamp in self._stamps().items():
            if self._sent.get(file) != stamp:
                self._client.ask("checkpoints", file.name, file.read_bytes())
                self._sent[file] = stamp

    def _stamps(self) -> dict[Path, tuple[int, int]]:
        return {file: (stat.st_ino, stat.st_mtime_ns) for file in _checkpoints(self._folder) if (stat := file.stat())}


def _checkpoints(folder: Path) -> list[Path]:
    return [file for file in folder.glob("[!.]*") if file.is_file()]


def _prepare(
    session: WorkerSession, client: ClientChannel, key: str, work: Callable[..., Any], arguments: Mapping[str, Any]
) -> Any:
    return work(session.resources[key].batched.route, **arguments)


def _train(
    session: WorkerSession,
    client: ClientChannel,
    key: str,
    work: Callable[..., Any],
    arguments: Mapping[str, Any],
    callbacks: Sequence[str],
    saved: Mapping[str, bytes],
) -> Any:
    with tempfile.TemporaryDirectory(dir=session.folder, ignore_cleanup_errors=True) as scratch:
        lay_out(folder := Path(scratch), saved)
        reporter = _Reporter(client, folder)
        given: dict[str, Any] = {name: partial(reporter.ask, name) for name in callbacks}
        given |= {"checkpoints": folder, "progress": reporter.progress}
        try:
            return _prepare(session, client, key, work, {**arguments, **given})
        except TunerError:
            reporter.send_checkpoints()
            raise
