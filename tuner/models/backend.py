"""What a back end offers to the call path. It either batches, or takes one request at a time from many threads."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

from tuner.core.errors import FilteredError, LimitError, OutsideError, TunerError
from tuner.core.messages import Reply, Request

Batch = list[tuple[int, Reply | TunerError]]
"""Results that were computed together, each with the index of its request."""

MOST_DROPS = 5
"""How many workers of a cluster one piece of work may outlast."""


class Backend(Protocol):
    """A provider of your own that answers many requests at once. Set `batches = True` on the class."""

    @property
    def identity(self) -> dict[str, str]:
        """Whatever decides a reply besides the request, such as the model's revision. Never put an API key in it."""

    def generate(self, requests: Sequence[Request]) -> Iterator[Batch]:
        """Answer every request once, without retrying, and yield lists of `(index, Reply)`.

        If one request fails, yield its error in place of the reply, such as `LimitError` for a prompt that is too long.
        Raise an error that affects all requests.

        tuner saves each batch before it asks for the next. After an interruption it calls you with the remaining
        requests, and you must batch them as you would have before.
        """


@runtime_checkable
class OnWorker(Protocol):
    """A back end whose model is on another machine."""

    @property
    def identity(self) -> dict[str, str]: ...

    def beside(self, work: Callable[..., Any], **arguments: Any) -> Any:
        """Call `work(route, **arguments)` on that machine."""


class Remote(Protocol):
    """A provider of your own that answers one request at a time. It's called from many threads.

    Only `send` is required. Set `free = True` on the class if its calls cost nothing. `trainable = True` is only for
    subclasses of `LocalBackend`.
    """

    @property
    def identity(self) -> dict[str, str]:
        """Whatever decides a reply besides the request, such as a server's version. Never put an API key in it."""

    def check(self) -> None:
        """Raise an error if no request could succeed, such as for a missing API key. Don't send anything."""

    def send(self, request: Request, seconds: float, quirks: frozenset[str]) -> Reply:
        """Make one attempt that takes at most `seconds`. Give the reply a `usage`, so that budgets work.

        Raise `LimitError` if the prompt is too long, and `OutsideError` if only this request failed. Any other error
        stops the run.
        """


class RetryableError(OutsideError):
    """A fault that another attempt may get past, after `wait` seconds if the provider named a time."""

    def __init__(self, message: str, hint: str = "", wait: float | None = None) -> None:
        super().__init__(message, hint)
        self.wait = wait


class BusyError(RetryableError):
    """The provider wants fewer calls."""


class UnreachableError(RetryableError):
    """The request never left, so it is not a call."""


class LostError(RetryableError):
    """The request arrived and no reply came back, so it may have been billed."""


class DroppedError(LostError):
    """The worker that was making the call has gone, which says nothing of the provider."""


class QuirkError(OutsideError):
    """The request was refused for its form, and may pass when it is sent with this quirk."""

    def __init__(self, message: str, hint: str = "", quirk: str = "") -> None:
        super().__init__(message, hint)
        self.quirk = quirk


class PaidError(TunerError):
    """A reply came that is of no use, but is paid for."""

    def __init__(self, message: str, hint: str = "", reply: Reply | None = None) -> None:
        super().__init__(message, hint)
        self.reply = reply or Reply()


class CutError(PaidError, LimitError):
    """The server dropped part of the prompt."""


class UnfinishedError(PaidError, RetryableError):
    """The provider ended the reply before the model had finished it."""


class BlockedError(PaidError, FilteredError):
    """The provider's content filter ended the reply."""


class OutageError(TunerError):
    """A provider or a cluster is down, so that going on would only fail more cases."""
