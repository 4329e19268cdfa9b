"""Waits for a run without returning to the caller, while the caller's event loop goes on and Ctrl-C stops the run."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tuner.api.background import Background


def wait_for(background: Background) -> None:
    """Start the run, and return when it has ended.

    An async client belongs to the loop that first used it. So where the caller's thread is running a loop, as a
    notebook's always is, the user's coroutines run on that one.
    """
    loop = asyncio._get_running_loop()
    with _on_interrupt(background):
        if not isinstance(loop, asyncio.BaseEventLoop):  # There is none, or it is uvloop, which cannot be stepped.
            background.start(None)
            while not background.poll(background.PAUSE):
                pass
            return
        background.start(loop)
        with _stepping(loop, background.PAUSE) as step:
            while not background.poll():
                step()


@contextmanager
def _on_interrupt(background: Background) -> Iterator[None]:
    """Let the first Ctrl-C finish the calls in flight, and the second leave at once."""

    def handle(number: int, frame: object) -> None:
        if background.interrupted:
            raise KeyboardInterrupt
        background.interrupt()

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL if before is None else before)


@contextmanager
def _stepping(loop: Any, pause: float) -> Iterator[Callable[[], None]]:
    """Yield a function that runs a loop for one round, from inside one of its own callbacks.

    asyncio has no public way to. The caller's task is set aside, so that others may run. The round that the caller is
    part of counted its callbacks at its start, so as many are left for it to take.
    """
    tasks: Any = asyncio.tasks
    caller, owed = asyncio.current_task(loop), len(loop._ready)

    def step() -> None:
        alarm = loop.call_later(pause, int)
        loop._run_once()
        alarm.cancel()

    if caller:
        tasks._leave_task(loop, caller)
    try:
        yield step
    finally:
        if caller:
            tasks._enter_task(loop, caller)
        for _ in range(owed):
            loop.call_soon(int)
