"""Lets tuner's threads wait for what a user's async function returns."""

import asyncio
import inspect
import os
import threading
from functools import cache
from typing import Any

_starting = threading.Lock()


def resolved(value: Any, loop: asyncio.AbstractEventLoop | None = None) -> Any:
    """Return the value, or if it is awaitable, run it on `loop` and return its result.

    Without a loop, all share one that lasts as long as the process, since an async client keeps its connections there.
    """
    if not inspect.isawaitable(value):
        return value

    async def outcome() -> tuple[Any, BaseException | None]:
        try:
            return await value, None
        except (KeyboardInterrupt, SystemExit) as error:  # Left to the loop, these would end it.
            return None, error

    with _starting:
        loop = loop or _shared_loop(os.getpid())
    result, error = asyncio.run_coroutine_threadsafe(outcome(), loop).result()
    if error:
        raise error
    return result


@cache
def _shared_loop(process: int) -> asyncio.AbstractEventLoop:
    """Start the loop, once in each process: a fork does not take its thread along."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="tuner-async", daemon=True).start()
    return loop
