"""The guard around a provider class of the user's own, so that its mistakes become clear errors without secrets."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import Any

from tuner.core.config.models import Route
from tuner.core.errors import InputError, TunerError
from tuner.core.keys import Mask
from tuner.core.messages import Reply, Request
from tuner.core.usercode import describe
from tuner.models.backend import Batch

_HINT = "Fix the class and run again. docs/extending.md has an example."


class Plugin:
    """Makes a user's `Remote` or `Backend`, passes calls on to it, and checks what comes back."""

    def __init__(self, provider: Any, route: Route, secrets: Sequence[str], root: Path) -> None:
        self._name = route.provider.type
        self._mask = Mask.exact(secrets)
        needed = "generate" if getattr(provider, "batches", False) else "send"
        if not hasattr(provider, needed):
            raise self._fault(f"has no method `{needed}`")
        with self._guarded():
            self._inner = provider(route, secrets, root)
            own = getattr(self._inner, "identity", None) or {}
            self.identity = {str(part): self._mask(str(value)) for part, value in own.items()}

    def check(self) -> None:
        if check := getattr(self._inner, "check", None):
            with self._guarded():
                check()

    def send(self, request: Request, seconds: float, quirks: frozenset[str]) -> Reply:
        began = monotonic()
        with self._guarded():
            return self._checked(self._inner.send(request, seconds, quirks), monotonic() - began)

    def generate(self, requests: Sequence[Request]) -> Iterator[Batch]:
        left = set(range(len(requests)))
        with self._guarded():
            for batch in map(list, self._inner.generate(requests)):
                for number, _ in batch:
                    if number not in left:
                        raise self._fault(f"gave a result for {number!r}, which is not an unanswered request's index")
                    left.remove(number)
                yield [(n, self._masked(r) if isinstance(r, TunerError) else self._checked(r)) for n, r in batch]
        if left:
            raise self._fault(f"left {len(left)} of {len(requests)} requests unanswered")

    def _checked(self, reply: object, seconds: float = 0.0) -> Reply:
        """Count the reply as one call, since a limit on calls must hold whatever usage it reports."""
        if not isinstance(reply, Reply):
            raise self._fault(f"gave a {type(reply).__name__} in place of a `Reply`")
        texts = {name: self._mask(getattr(reply, name)) for name in ("text", "thinking", "served_by")}
        usage = reply.usage.model_copy(update={"calls": 1})
        return reply.model_copy(update={**texts, "usage": usage, "seconds": reply.seconds or round(seconds, 3)})

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except TunerError as error:
            raise self._masked(error) from None
        except (Exception, SystemExit) as error:
            raise self._masked(self._fault(f"raised {describe(error)}")) from None

    def _masked(self, error: TunerError) -> TunerError:
        error.message, error.hint = self._mask(error.message), self._mask(error.hint)
        error.args = tuple(self._mask(part) if isinstance(part, str) else part for part in error.args)
        return error

    def _fault(self, what: str) -> InputError:
        return InputError(f"The provider {self._name} {what}.", _HINT)
