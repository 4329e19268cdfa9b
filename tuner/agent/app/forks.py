"""A Python process that has the application's libraries imported, and forks one fresh process a try."""

import json
import os
import select
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tuner.core.errors import InputError, TunerError
from tuner.sandbox.trusted import Streams, end_group, last_words

CHILD = str(Path(__file__).with_name("child.py"))
CAN_FORK = hasattr(os, "fork")
_PATIENCE = 300.0
_KILLED = -9


class Forked:
    def __init__(self, report: IO[bytes]) -> None:
        self._report = report
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None and _readable(self._report, 0):
            self.returncode = int(self._report.readline() or _KILLED)
        return self.returncode


class Forker:
    """It ends when its socket closes, so also when tuner is killed."""

    def __init__(self, python: str, modules: Sequence[str], env: Mapping[str, str]) -> None:
        self._line, theirs = socket.socketpair()
        self._lock = threading.Lock()
        with theirs, tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen(
                [python, CHILD, "serve", str(theirs.fileno()), *modules],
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
                hint = "`app.preload` takes installed libraries, not the application's own modules."
                raise InputError(f"The preloaded modules cannot be imported: {last_words(log)}", hint)

    @contextmanager
    def running(self, argv: Sequence[str], folder: Path, env: Mapping[str, str], files: Streams) -> Iterator[Forked]:
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb", buffering=0) as report:
            with os.fdopen(writing, "wb") as theirs, tempfile.TemporaryFile(buffering=0) as job:
                job.write(json.dumps({"arguments": argv[1:], "folder": str(folder), "env": dict(env)}).encode())
                job.seek(0)
                self._send([job, theirs, files.stdin, files.stdout, files.stderr])
            if not (leader := report.readline()):
                raise _gone()
            try:
                yield Forked(report)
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
