"""Running cases on a system. A try that was made before, under the same conditions, is not made again."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice
from typing import TypeVar

from tuner.core.case import Case
from tuner.core.config.models import Route
from tuner.core.events import Event, Listener
from tuner.core.hashing import digest
from tuner.core.system import System
from tuner.core.tries import Try
from tuner.evaluation.jobs import Job, Together, TryMaker
from tuner.evaluation.tries import TryStore
from tuner.models.lockstep import Lockstep, Serve
from tuner.storage.formats import FORMAT

Result = TypeVar("Result")
Work = Callable[[Job, Together | None], Result]

FIRST_DRAW = "0"
_AHEAD = 64
_GATHER = 0.1
"""The most seconds for which results may wait for others, to be handed on together."""
_RAMBLING = "Replies run on until they are cut off, though the answers are short. A lower `max_tokens` would save time."
_RAMBLES_TO_WARN = 8
_TIMES_THE_ANSWER = 20


@dataclass(frozen=True)
class Runner:
    """Runs many cases side by side, and reuses the stored tries that still hold."""

    maker: TryMaker
    tries: TryStore
    workers: int
    emit: Listener
    rambled: Iterator[int] = field(default_factory=lambda: count(1))
    """Counts the replies that ran on far past a short answer."""
    filtered: set[str] = field(default_factory=set)
    """The cases that this command has named as refused by a content filter."""
    capacity: Callable[[], int] | None = None
    """Takes the place of `workers`, for a cluster that may grow or shrink."""

    @property
    def at_once(self) -> int:
        return self.capacity() if self.capacity else self.workers

    def run(self, system: System, cases: Sequence[Case], stage: str, draw: str = FIRST_DRAW) -> list[Try]:
        return list(self.stream(system, [(case, draw) for case in cases], stage))

    def stream(
        self, system: System, work: Sequence[tuple[Case, str]], stage: str, *, sparing: bool = False, label: str = ""
    ) -> Generator[Try, None, None]:
        """A try for each case and draw, in order. `sparing` runs little ahead, for a caller that may stop early."""
        if not work:
            return
        client, routes, workers = self.maker.client, self.routes(system), self.at_once
        setup = self.setup(system, self.maker.target.fingerprint(system))
        attempt, jobs = partial(self._attempt, setup), (Job(system, case, draw, stage) for case, draw in work)
        if sizes := [route.provider.batch_size for route in routes if client.batches(client.connect(route))]:
            # Twice a batch gives the back end room to put cases of like length together.
            width = max(sizes) * (1 if sparing else 2)
            results = in_lockstep(attempt, jobs, workers, width, client.fetch_many)
        else:
            width = 1
            results = in_threads(attempt, jobs, workers, workers * (1 if sparing else _AHEAD))
        with ExitStack() as ending:
            ending.callback(self.tries.flush)
            ending.enter_context(closing(results))
            self.emit(Event("progress", label or stage, {"done": 0, "total": len(work)}))
            for done, (result, until_stored) in enumerate(results, 1):
                until_stored()
                if (done - 1) % width == 0:  # A group that runs in lockstep is done when its first result comes.
                    reached = min(done - 1 + width, len(work))
                    self.emit(Event("progress", label or stage, {"done": reached, "total": len(work)}))
                if self._rambles(work[done - 1][0], result) and next(self.rambled) == _RAMBLES_TO_WARN:
                    self.emit(Event("warning", _RAMBLING))
                yield result

    def setup(self, system: System, code: str) -> str:
        """A hash of what a try rests on beside system, case and graders: models, outside code, and tuner's rules."""
        connect = self.maker.client.connect
        models = [(connect(route), route.model.params.compact(), route.model.context) for route in self.routes(system)]
        return digest(models, code, FORMAT)

    def routes(self, system: System) -> list[Route]:
        """List the routes of every model that a try may call."""
        config, judge = system.config, self.maker.roles.get("judge")
        return [*(config.routes[name] for name in config.called), *([judge] if judge else [])]

    def _rambles(self, case: Case, result: Try) -> bool:
        reply = result.trajectory
        overlong = reply.finish == "length" and len(reply.text) > _TIMES_THE_ANSWER * len(case.answer or "")
        return overlong and self.maker.grading.is_exact(case)  # Other graders may want the working too.

    def _attempt(self, setup: str, job: Job, together: Together | None) -> tuple[Try, Callable[[], None]]:
        """Reuse or make one try, and return it with a function that waits until it is on the disk."""
        case, client = job.case, self.maker.client
        graders = self.maker.grading.fingerprint(case) + self.maker.grading.unknowns(case)
        key = digest(job.system.hash, case.id, case.key, graders, setup, job.draw)
        known = self.tries.get(key)
        if known and not known.failed and all(client.is_current(*served) for served in known.served.items()):
            return known, lambda: None
        result = self.maker.run(job, together)
        until_stored = self.tries.queue(key, job.stage, result)
        if not _follows_from_its_reply(job, result):
            until_stored()
        return result, until_stored


def _follows_from_its_reply(job: Job, result: Try) -> bool:
    """Whether a try can be made again from one stored reply, so that its thread need not wait for the disk.

    A tool, an environment or an application may lead to other requests the next time.
    """
    return result.trajectory.usage.calls == 1 and not job.system.config.app and not job.case.setup


def in_threads(work: Work[Result], jobs: Iterable[Job], workers: int, ahead: int) -> Generator[Result, None, None]:
    """Run jobs in threads, at most `ahead` of the reader, and yield in order. Closing waits for those in flight."""
    waiting = iter(jobs)
    pool = ThreadPoolExecutor(workers, thread_name_prefix="tuner")
    try:
        begun: deque[Future[Result]] = deque(pool.submit(work, job, None) for job in islice(waiting, ahead))
        while begun:
            if ahead > workers and not begun[0].done():  # Waking for each result would take time from the tries.
                wait([begun[min(workers, len(begun) - 1)]], _GATHER)
            yield begun.popleft().result()
            begun.extend(pool.submit(work, job, None) for job in islice(waiting, 1))
    finally:
        # With a thread for each job, which ones could still be cancelled would be a matter of timing.
        pool.shutdown(cancel_futures=ahead > workers)


def in_lockstep(
    work: Work[Result], jobs: Iterable[Job], workers: int, width: int, serve: Serve
) -> Generator[Result, None, None]:
    """Run `width` jobs at a time, serving their calls together as a batch, and yield in order."""
    waiting = iter(jobs)

    def seated(lockstep: Lockstep, number: int, job: Job) -> Result:
        with lockstep.join(number) as together:
            return work(job, together)

    while group := list(islice(waiting, width)):
        lockstep = Lockstep(len(group), workers)
        with ThreadPoolExecutor(len(group), thread_name_prefix="tuner") as pool:
            futures = [pool.submit(seated, lockstep, number, job) for number, job in enumerate(group)]
            lockstep.drive(serve)
        for future in futures:
            yield future.result()
