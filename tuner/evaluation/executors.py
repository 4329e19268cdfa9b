"""Ways to run jobs side by side. Each gives the results in the order of the jobs."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from tuner.evaluation.jobs import Job, Together
from tuner.models.lockstep import Lockstep, Serve

Result = TypeVar("Result")
Work = Callable[[Job, Together | None], Result]


def in_threads(work: Work[Result], jobs: Iterable[Job], workers: int, ahead: int) -> Generator[Result, None, None]:
    """At most `ahead` jobs are begun before they are asked for. Closing it waits for those in flight."""
    waiting = iter(jobs)
    pool = ThreadPoolExecutor(workers, thread_name_prefix="tuner")
    try:
        begun: deque[Future[Result]] = deque(pool.submit(work, job, None) for job in islice(waiting, ahead))
        while begun:
            yield begun.popleft().result()
            begun.extend(pool.submit(work, job, None) for job in islice(waiting, 1))
    finally:
        # With a thread for each job, which ones could still be cancelled would be a matter of timing.
        pool.shutdown(cancel_futures=ahead > workers)


def in_lockstep(
    work: Work[Result], jobs: Iterable[Job], workers: int, width: int, serve: Serve
) -> Generator[Result, None, None]:
    """For back ends that batch: `width` jobs at a time, whose calls are served together."""
    waiting = iter(jobs)

    def seated(lockstep: Lockstep, number: int, job: Job) -> Result:
        with lockstep.seat(number) as together:
            return work(job, together)

    while group := list(islice(waiting, width)):
        lockstep = Lockstep(len(group), workers)
        with ThreadPoolExecutor(len(group), thread_name_prefix="tuner") as pool:
            futures = [pool.submit(seated, lockstep, number, job) for number, job in enumerate(group)]
            lockstep.drive(serve)
        for future in futures:
            yield future.result()
