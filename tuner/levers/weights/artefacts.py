"""What each phase of a step leaves behind. A phase is done when its artefact is there and verifies."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from pydantic import JsonValue, ValidationError

from tuner.core.events import Event
from tuner.core.hashing import canonical, digest
from tuner.core.layout import Layout
from tuner.core.protocols import LeverContext
from tuner.core.record import Record
from tuner.models.training.records import Progress, StepMetrics
from tuner.storage import durable

Body = TypeVar("Body", bound=Record)
LIVE = "live.json"


def live_file(layout: Layout) -> Path:
    """Return where the curves of a training that is under way are kept, for the report."""
    return layout.scratch("weights") / LIVE


def curves(method: str, steps: Sequence[StepMetrics]) -> dict[str, object]:
    rewards = [round(step.reward, 4) for step in steps if step.reward is not None]
    return {"method": method, "losses": [round(step.loss, 4) for step in steps], "rewards": rewards}


@contextmanager
def live_curves(context: LeverContext, method: str) -> Iterator[Progress]:
    """Yield a listener for a training's steps, which reports them and keeps their curves in the live file."""
    live, shown = context.scratch / LIVE, 0

    def progress(steps: list[StepMetrics], total: int) -> None:
        nonlocal shown
        if len(steps) - shown >= total // 50:
            shown = len(steps)
            durable.write_atomic(live, canonical(curves(method, steps) | {"total": total}))
        context.emit(Event("progress", "training", {"done": len(steps), "total": total}))

    try:
        yield progress
    finally:
        live.unlink(missing_ok=True)


class _Sealed(Record):
    basis: str
    """A hash of all that it was made from."""
    seal: str
    body: dict[str, JsonValue]


class Artefacts:
    """Stores the result of each phase, with a hash of what it was made from."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, phase: str, kind: type[Body], basis: str) -> Body | None:
        with suppress(FileNotFoundError, ValidationError):
            sealed = _Sealed.model_validate_json(self._path(phase).read_bytes())
            if (sealed.basis, sealed.seal) == (basis, digest(sealed.body)):
                return kind.model_validate(sealed.body)
        return None

    def write(self, phase: str, basis: str, body: Record) -> None:
        data = body.compact()
        durable.write_atomic(self._path(phase), canonical({"basis": basis, "seal": digest(data), "body": data}))

    def ensure(
        self, phase: str, kind: type[Body], basis: str, make: Callable[[], Body], sound: Callable[[Body], bool]
    ) -> Body:
        """Return a phase's stored result, or else make and store it. `sound` checks whatever it points to."""
        if (body := self.read(phase, kind, basis)) is None or not sound(body):
            self.write(phase, basis, body := make())
        return body

    def remove(self, phase: str) -> None:
        durable.remove(self._path(phase))

    def _path(self, phase: str) -> Path:
        return self._folder / f"{phase}.json"
