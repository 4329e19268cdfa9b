"""Asks at the terminal whether to keep a candidate, without holding up the run that waits for the answer."""

from __future__ import annotations

import os
import re
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from tuner.cli.app import App
from tuner.core.errors import InputError
from tuner.core.events import Event
from tuner.loop.watch.activity import WAITING
from tuner.report.approval import show_decision, show_held

if TYPE_CHECKING:
    from tuner.project.approve import Decision, Held

_ANSWER = re.compile(r"(y|yes|n|no)(?:[\s,:.]+(.*))?", re.IGNORECASE | re.DOTALL)


def question(held: Held) -> str:
    return f"Keep {held.name}? Type y or n, and after it a reason if you like"


def take_answer(app: App, held: Held, line: str, reason: str = "", by: str | None = None) -> Decision | None:
    """Store the decision that a typed line gives, if it gives one."""
    if not (answer := _ANSWER.fullmatch(line.strip())):
        return None
    decide = app.project.approve if answer[1][0] in "yY" else app.project.reject
    return decide(held.hash, reason=answer[2] or reason, by=by)


def can_ask() -> bool:
    """Say whether a person can answer here. A job in the background would be stopped if it read the terminal."""
    try:
        return sys.platform != "win32" and sys.stderr.isatty() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (OSError, ValueError, AttributeError):
        return False


@contextmanager
def asking(app: App) -> Iterator[None]:
    """Show each candidate that the run holds, and take the answer."""
    prompt, listener = _Prompt(app), app.listener

    def hear(event: Event) -> None:
        is_waiting = event.kind == "phase" and event.text == WAITING
        if not is_waiting:
            prompt.close(for_good=event.kind == "phase")
        listener(event)
        if event.kind == "approval" and can_ask():
            prompt.open()
        elif is_waiting:
            prompt.poll()

    app.listener = hear
    try:
        yield
    finally:
        prompt.close()
        app.listener = listener


class _Prompt:
    """A question that is looked at each time the run says that it still waits, so the page can answer it too."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._held: Held | None = None
        self._is_showing = False

    def open(self) -> None:
        import termios

        if held := self._app.project.held():
            self._held = held
            show_held(self._app.err, held)
            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before the diff was shown is no answer to it.

    def poll(self) -> None:
        if not (self._held and can_ask()):
            return
        if not self._is_showing:
            click.echo(f"{question(self._held)}: ", nl=False, err=True)
            self._is_showing = True
        if not select.select([sys.stdin], [], [], 0)[0]:
            return
        line, self._is_showing = os.read(sys.stdin.fileno(), 1 << 16).decode(errors="replace"), False
        try:
            if not line:
                self._app.err.line("\nThe run goes on waiting. Ctrl-C stops it.")
            elif decision := take_answer(self._app, self._held, line):
                show_decision(self._app.err, decision)
            else:
                return
        except InputError as error:
            self._app.err.line((error.message, "yellow"))
        self._held = None

    def close(self, *, for_good: bool = True) -> None:
        """End the question's line, so that other output starts on its own."""
        if self._is_showing:
            click.echo(err=True)
        self._is_showing, self._held = False, None if for_good else self._held
