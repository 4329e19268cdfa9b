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
    """A provider that answers many requests at once. Its class sets `batches = True`."""

    @property
    def identity(self) -> dict[str, str]:
        """All that decides a reply beside the request: endpoint, model, revision, dtype. Never a key."""

    def generate(self, requests: Sequence[Request]) -> Iterator[Batch]:
        """Answer every request once, without retrying.

        A request's own trouble is its result: `LimitError` for an overlong prompt. What no request can get past is
        raised. Each batch is stored before the next is computed, so called again without the batches that it has
        yielded, a back end must form the remaining ones as before.
        """


@runtime_checkable
class OnWorker(Protocol):
    """A back end whose model is on another machine."""

    @property
    def identity(self) -> dict[str, str]: ...

    def beside(self, work: Callable[..., Any], **arguments: Any) -> Any:
        """Call `work(route, **arguments)` on that machine."""


class Remote(Protocol):
    """A provider that answers one request at a time, from many threads."""

    @property
    def identity(self) -> dict[str, str]:
        """All that decides a reply beside the request: endpoint, model, revision. Never a key."""

    def check(self) -> None:
        """Raise, without sending anything, if no request could be sent."""

    def send(self, request: Request, seconds: float, quirks: frozenset[str]) -> Reply:
        """Make exactly one attempt, of at most `seconds`.

        Raises `LimitError` for an overlong prompt and `OutsideError` for this request's own trouble. Any other error
        is one that no request can get past.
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
