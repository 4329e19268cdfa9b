"""What a back end offers to the call path."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from tuner.core.errors import OutsideError, TunerError
from tuner.core.messages import Reply, Request

Batch = list[tuple[int, Reply | TunerError]]
"""Results that were computed together, each with the index of its request."""


class Backend(Protocol):
    """The module `tuner.models.<provider type>` makes one with `connect(route: Route) -> Backend`."""

    @property
    def identity(self) -> dict[str, str]:
        """All that decides a reply beside the request: endpoint, model, revision, dtype. Never a key."""

    @property
    def batches(self) -> bool:
        """Whether it wants many requests at once. If not, it gets one at a time, from many threads."""

    def generate(self, requests: Sequence[Request]) -> Iterator[Batch]:
        """Answer every request once, without retrying.

        A request's own trouble is its result: `LimitError` for an overlong prompt, `PassingError` for a passing
        fault. What no request can get past is raised. Each batch is stored before the next is computed, so
        called again without the batches that it has yielded, a back end must form the remaining ones as before.
        """


class PassingError(OutsideError):
    """A fault that another attempt may get past, after `wait` seconds if the provider named a time."""

    def __init__(self, message: str, hint: str = "", wait: float | None = None) -> None:
        super().__init__(message, hint)
        self.wait = wait
