"""A cluster for the length of one command, and the parts that it puts in an engine."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial

from tuner.core.config.models import Route
from tuner.core.events import Event, Listener
from tuner.core.protocols import Context, Target
from tuner.core.stop import Stop
from tuner.core.text import count
from tuner.evaluation.cluster.models import open_on_workers
from tuner.evaluation.cluster.pool import WorkerPool
from tuner.evaluation.cluster.scheduler import Scheduler, checked_address, is_exposed
from tuner.evaluation.cluster.tries import ClusterGrading, ClusterTarget
from tuner.graders.grading import Grading
from tuner.models.connection import Connection
from tuner.storage.objects import ObjectStore

_CONNECTING = 10.0


@dataclass(frozen=True)
class Cluster:
    """Makes the target, the grading and the model connections that run on a pool of workers."""

    pool: WorkerPool

    def threads(self) -> int:
        """Count the threads of the workers that are there now."""
        return sum(worker.threads for worker in self.pool.ready) or 1

    def target(self, context: Context) -> Target:
        return ClusterTarget(self.pool, context)

    def grading(self, context: Context) -> Grading:
        return ClusterGrading(self.pool, context)

    def opener(self, context: Context) -> Callable[[Route], Connection]:
        return partial(open_on_workers, self.pool, context)


@contextmanager
def joined(address: str, objects: ObjectStore, wait: float, stop: Stop, emit: Listener) -> Iterator[Cluster]:
    """Connect to the scheduler at `address`. Raises unless there is a worker to use within `wait` seconds."""
    address = checked_address(address)
    with (
        closing(Scheduler(address, min(wait, _CONNECTING))) as scheduler,
        closing(WorkerPool(scheduler, objects, wait, stop, emit)) as pool,
    ):
        if is_exposed(address):
            emit(
                Event(
                    "warning",
                    f"Prompts, cases and replies go to {address} unencrypted. Use a tls:// address to protect them.",
                )
            )
        pool.wait_for_workers()
        cluster = Cluster(pool)
        emit(Event("notice", f"Using {count(len(pool.ready), 'worker')} with {count(cluster.threads(), 'thread')}."))
        yield cluster
