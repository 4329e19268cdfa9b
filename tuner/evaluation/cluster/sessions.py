"""On a worker: what it holds for one command, and the objects that it keeps for all."""

import asyncio
import hashlib
import logging
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tuner.core.errors import TunerError
from tuner.core.usercode import describe
from tuner.evaluation.cluster.wire import Result, pack, unpack
from tuner.sandbox.trusted import without_keys
from tuner.storage.objects import ChangedError, ObjectStore

LEASE = 60.0
"""Seconds without a word from the client, after which it is taken for dead."""

_log = logging.getLogger("distributed.worker.tuner")
_sessions: dict[str, "WorkerSession"] = {}


class WorkerSession:
    """Holds one command's folder and resources on a worker, until the client leaves or falls silent."""

    def __init__(self, id: str, parent: Path) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        self.id = id
        self.objects = ObjectStore(Path(os.environ.get("TUNER_OBJECTS") or parent / "objects").expanduser())
        self.folder = Path(tempfile.mkdtemp(prefix="session-", dir=parent)).resolve()
        self.resources: dict[str, Any] = {}
        """Projects, connections and tasks, by the client's keys. One with `close` is closed at the end."""
        self.heard = time.monotonic()
        self.ended = threading.Event()
        threading.Thread(target=self._expire, name="tuner-session", daemon=True).start()

    def _expire(self) -> None:
        while time.monotonic() - self.heard < LEASE and not self.ended.wait(LEASE / 10):
            pass
        self.ended.set()
        del _sessions[self.id]
        with ExitStack() as ending:
            ending.callback(shutil.rmtree, self.folder, ignore_errors=True)
            for resource in list(self.resources.values()):
                if close := getattr(resource, "close", None):
                    ending.callback(close)
        self.resources.clear()


@cache
def release() -> str:
    """Describe this tuner and Python, with a hash of the code, since a version would not tell two checkouts apart."""
    package, seen = Path(__file__).parents[2], hashlib.sha256()
    for name in sorted(path.relative_to(package).as_posix() for path in package.rglob("*.py")):
        if not name.startswith("starters/"):
            seen.update((package / name).read_bytes().replace(b"\r\n", b"\n"))
    return f"tuner {version('tuner')} ({seen.hexdigest()[:8]}) on Python {sys.version_info[0]}.{sys.version_info[1]}"


def handshake(id: str, expected: str, dask_worker: Any) -> tuple[str, bool]:
    """Open a session if the releases match.

    Returns this worker's release, and whether it declares a GPU. Every release must be able to call this.
    """
    if release() == expected:
        _sessions[id] = WorkerSession(id, Path(dask_worker.local_directory, "tuner"))
    return release(), bool(dask_worker.state.total_resources.get("GPU"))


def serve(id: str, sent: bytes) -> bytes:
    """Call a packed function with the session. Returns nothing if there is no such session, as after a restart."""
    if (session := _sessions.get(id)) is None:
        return b""
    session.heard = time.monotonic()

    def call() -> Any:
        function, arguments = unpack(sent, session.objects)
        return function(session, *arguments)

    result = attempt(call)
    return b"" if session.ended.is_set() else pack(result)[0]


async def serve_outside_task(id: str, sent: bytes) -> bytes:
    """For what must not queue behind tasks."""
    return await asyncio.to_thread(serve, id, sent)


def attempt(work: Callable[[], Any]) -> Result:
    try:
        return Result(work())
    except TunerError as error:
        return Result(error=error)
    except (Exception, SystemExit) as error:
        _log.exception("Work for tuner failed")
        said = f"The work failed with {without_keys(describe(error))}."
        return Result(error=TunerError(said, "The worker's log has the traceback."))


def renew(session: WorkerSession) -> None:
    """Keep the session alive. Being served is all that it takes."""


def leave(session: WorkerSession) -> None:
    session.ended.set()


def lacking(session: WorkerSession, hashes: Sequence[str]) -> list[str]:
    return [sha for sha in hashes if not session.objects.intact(sha)]


def receive(session: WorkerSession, pieces: Sequence[tuple[str, bytes, bool]]) -> None:
    """Store pieces of objects. Each says whether it is its object's last."""
    for sha, data, last in pieces:
        with (file := session.folder / f"{sha}.part").open("ab") as growing:
            growing.write(data)
        if last:
            try:
                session.objects.put_file(file, sha, mend=True)
            except ChangedError:
                hint = "If a file was being edited, run the command again. Otherwise run `tuner verify`."
                raise TunerError(f"A file that was sent to a worker does not match its hash, {sha}.", hint) from None
            finally:
                file.unlink()
