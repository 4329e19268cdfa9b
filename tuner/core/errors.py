"""Every error that tuner raises on purpose. Each names its cause, and `hint` says what to do next."""

from collections.abc import Iterable
from difflib import get_close_matches

RESUMES = "goes on from here"
"""What a hint says of a command that is run again. One that cannot resume replaces these words."""
FILTERED = "A content filter refused it."
"""How the message of a `FilteredError` begins, by which a failed try shows one."""


class TunerError(Exception):
    """The base of tuner's errors. `message` gives the cause, `hint` the next step, and `exit_code` the CLI's code.

    If your own code raises it while a case runs, the run stops and the case isn't counted as failed.
    """

    exit_code = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        stop = "." if self.hint and self.message[-1:] not in ".!?:" else ""
        return f"{self.message}{stop} {self.hint}".strip()


class DamageError(TunerError):
    """One of tuner's own stores is not as tuner wrote it."""

    def __init__(self, message: str, hint: str = "Run `tuner verify --repair`.") -> None:
        super().__init__(message, hint)


class InputError(TunerError):
    """An argument, a config file or an input file is wrong."""

    exit_code = 2


class LockedError(TunerError):
    """Another process is writing to the project."""

    exit_code = 3


class StoppedError(TunerError):
    """The user asked the run to stop."""

    exit_code = 130


class BudgetError(TunerError):
    """The next call would pass a spending limit."""


class OutsideError(TunerError):
    """A timeout, an outage or a broken grader. The case ends `failed`, with no score."""


class FilteredError(OutsideError):
    """The provider's content filter refused the request, as it will every time."""


class LimitError(TunerError):
    """The system exceeded one of its own limits, such as its context size or turns. The case scores 0."""


def install_extra(name: str) -> str:
    """Return the hint for a feature whose optional packages are missing."""
    return (
        f"Install tuner again with its `{name}` extra: `pip install '.[{name}]'` in its checkout, "
        f"or `uv tool install 'tuner[{name}] @ git+URL'` with its repository's URL."
    )


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a hint for a name that is not among `choices`: the nearest one, or else a list of them."""
    options = sorted(choices)
    if nearest := get_close_matches(word.lower(), options, n=1):
        return f"Did you mean '{nearest[0]}'?"
    if not options:
        return "There are none to choose from."
    return f"Choose from: {', '.join(options[:20])}{', …' if len(options) > 20 else ''}."
