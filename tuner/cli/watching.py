"""Around a command that calls models: progress on stderr, and a Ctrl-C that loses nothing."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from tuner.cli.app import App
from tuner.core.errors import StoppedError

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SHOW_CURSOR = b"\x1b[?25h\n"


@contextmanager
def watching(app: App) -> Iterator[None]:
    from tuner.report.progress import DRAINING, Progress

    stop, progress, quiet = app.project.workspace.stop, Progress(app.err), app.listener

    def interrupt(number: int, frame: object) -> None:
        # Raw writes, because the handler may have interrupted a thread that holds the console's lock.
        if progress.stopping:
            os.write(2, _SHOW_CURSOR if os.isatty(2) else b"")
            os._exit(StoppedError.exit_code)
        progress.stopping = True
        stop.ask()
        if not progress.live:
            os.write(2, f"{DRAINING}\n".encode())

    in_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, interrupt) for number in _SIGNALS} if in_main else {}
    app.listener = progress.hear
    try:
        # What a user's grader or tool prints must not land in the JSON.
        with progress.shown(), redirect_stdout(sys.stderr):
            yield
    finally:
        app.listener = quiet
        for number, handler in before.items():
            signal.signal(number, handler)
