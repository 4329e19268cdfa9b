"""Runs a plan in a thread of its own, which leaves the caller's thread to its event loop and the progress."""

import asyncio
import contextvars
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from queue import SimpleQueue
from typing import Any

from tuner.api.arguments import OptimizeOptions
from tuner.api.progress import progress_view
from tuner.api.result import Optimized
from tuner.core.errors import StoppedError, TunerError
from tuner.core.events import Event, ignore
from tuner.core.stop import Stop
from tuner.core.usercode.awaiting import resolved
from tuner.project.optimize import Finish, Plan, run
from tuner.report.progress import DRAINING

_GOES_ON = "The run so far is saved. Make the same call again to resume it."
_STARTS_OVER = (
    "This run can't be resumed, because your task refers to too much data for tuner to check it for changes. "
    "This error's `.result` has the run so far."
)
_NO_ANALYST = "No analyst was given, so tuner can only add few-shot examples. Pass `analyst=` to rewrite the prompt."
_IN_PYTHON = {
    r"the next `tuner start`|[Tt]he same command": "the same call",
    r"--max-(\w+)": r"`max_\1`",
    r"\d+ requests in a row to task failed\. The last: ": "Call after call failed. ",
}
"""The loop's messages are written for the command line."""


class Background:
    """One run of `optimize`, as the caller's thread sees it."""

    PAUSE = 0.02

    def __init__(self, plan: Plan, options: OptimizeOptions) -> None:
        self._plan, self._listener = plan, options.get("on_event", ignore)
        self._view = progress_view() if options.get("progress", True) else None
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._stop, self._done = Stop(), threading.Event()
        self._outcome: Finish | BaseException | None = None
        self._warnings: list[str] = []
        self.interrupted = False
        if "analyst" not in {*plan.functions, *plan.settings} and "levers" not in options:
            self._events.put(Event("notice", _NO_ANALYST))

    def start(self, loop: asyncio.AbstractEventLoop | None) -> None:
        """Begin the run. The user's coroutines go to `loop`, and their functions see the caller's context variables."""
        context = contextvars.copy_context()

        def wrap(function: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *given, **named: context.copy().run(lambda: resolved(function(*given, **named), loop))

        def work() -> None:
            try:
                self._outcome = run(self._plan, wrap, self._stop, self._events.put)
            except BaseException as error:
                self._outcome = error
            self._done.set()

        threading.Thread(target=context.copy().run, args=(work,), name="tuner-optimize", daemon=True).start()

    def interrupt(self) -> None:
        """Ask the run to stop once its calls in flight are stored. A signal handler may call this."""
        self.interrupted = True
        self._stop.ask()
        self._events.put(Event("notice", DRAINING))

    def poll(self, seconds: float = 0) -> bool:
        """Pass the run's events on, after waiting so long for its end, and return whether it has ended."""
        done = self._done.wait(seconds)
        while not self._events.empty():
            event = self._events.get()
            self._hear(replace(event, text=_in_python(event.text)))
        return done

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Show progress for the block. If the block is left early, the run does not go on unseen."""
        try:
            with self._view.shown() if self._view else nullcontext():
                yield
        finally:
            self._stop.ask()

    def result(self) -> Optimized:
        """Return the result, or raise what ended the run. Such an error has the result so far as `.result`."""
        finish = self._outcome
        if not isinstance(finish, Finish):
            assert finish
            if isinstance(finish, TunerError):
                finish.message, finish.hint = _in_python(finish.message), _in_python(finish.hint)
            raise finish
        result = Optimized(
            prompt=finish.prompt,
            original=self._plan.prompts.given,
            proof=finish.summary.proof,
            message=_in_python(finish.summary.message),
            warnings=self._warnings,
            calls=finish.calls,
            summary=finish.summary,
            _files=finish.files,
        )
        if self._view and not finish.error:
            self._view.end(result)
        if not (finish.error or self.interrupted):
            return result
        hint = "" if result.proof else _GOES_ON if finish.resumable else _STARTS_OVER
        error: Any = KeyboardInterrupt(hint)
        if finish.error and not (self.interrupted or isinstance(finish.error, StoppedError)):
            error = TunerError(_in_python(finish.error.message), hint)
            error.__cause__ = finish.error.__cause__
        error.result = result
        raise error

    def _hear(self, event: Event) -> None:
        self._warnings += [event.text] if event.kind == "warning" and event.text not in self._warnings else []
        self._listener(event)
        if self._view:
            self._view.hear(event)


def _in_python(text: str) -> str:
    for command_line, python in _IN_PYTHON.items():
        text = re.sub(command_line, python, text)
    return text.replace(". the same call", ". The same call")
