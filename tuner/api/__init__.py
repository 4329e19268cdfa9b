"""`tuner.optimize`: tunes the prompts of a Python function in one call, from a script or a notebook."""

import asyncio
from collections.abc import Callable
from typing import Any, Unpack

from tuner.api.arguments import OptimizeOptions, plan_of
from tuner.api.background import Background
from tuner.api.result import Optimized
from tuner.api.waiting import wait_for
from tuner.project.optimize.files import Prompt

__all__ = ["Optimized", "optimize", "optimize_async"]


def optimize(
    prompt: Prompt,
    cases: Any,
    *,
    task: Callable[..., Any],
    metric: Callable[..., Any] | None = None,
    analyst: str | Callable[[Any], Any] | None = None,
    **options: Unpack[OptimizeOptions],
) -> Optimized:
    """Improve a prompt, or a dict of named prompts, and measure the gain on cases that tuning never saw.

    - `cases` are dicts, `Case`s, pairs of input and answer, or a DataFrame.
    - `task(prompt, input)` calls your model and returns its reply.
    - `metric(case, reply)` returns a bool, a score from 0 to 1, or `(score, feedback)`. Without a metric, the reply
      must equal the expected answer.
    - `analyst` rewrites the prompt. It's a model's name, such as `"anthropic/NAME"`, or a function from text to text.
      Without an analyst, tuner can only add few-shot examples.
    - `options` are listed under `OptimizeOptions`.

    Each function may be async. After Ctrl-C or an error, make the same call again to resume.
    """
    background = Background(plan_of(prompt, cases, task, metric, analyst, options), options)
    with background.shown():
        wait_for(background)
    return background.result()


async def optimize_async(
    prompt: Prompt,
    cases: Any,
    *,
    task: Callable[..., Any],
    metric: Callable[..., Any] | None = None,
    analyst: str | Callable[[Any], Any] | None = None,
    **options: Unpack[OptimizeOptions],
) -> Optimized:
    """Do the same as `optimize`, as a coroutine. Use it in a server or under uvloop.

    If you cancel it, it first waits for the calls that are under way.
    """
    background = Background(plan_of(prompt, cases, task, metric, analyst, options), options)
    with background.shown():
        background.start(asyncio.get_running_loop())
        try:
            await _until_done(background)
        except asyncio.CancelledError:
            background.interrupt()
            await _until_done(background)
            raise
    return background.result()


async def _until_done(background: Background) -> None:
    while not background.poll():
        await asyncio.sleep(background.PAUSE)
