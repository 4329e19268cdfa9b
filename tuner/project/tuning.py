"""The part of `Project` that runs the loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from tuner.loop.runs import Selection
from tuner.models.limits import Amount
from tuner.project.base import Base, listed, require_positive

if TYPE_CHECKING:
    from tuner.loop.estimate import Estimate
    from tuner.loop.overrides import Overrides
    from tuner.loop.retry import RetryPlan
    from tuner.loop.start import Summary
    from tuner.loop.status import Status
    from tuner.loop.story import CandidateStory, CaseStory


class Tuning(Base):
    def start(
        self,
        *,
        levers: Sequence[str] = (),
        workers: int | None = None,
        classes: Sequence[str] = (),
        ids: Sequence[str] = (),
        limit: int | None = None,
        seed: int | None = None,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
        force: bool = False,
        continuous: bool | None = None,
        **overrides: Unpack[Overrides],
    ) -> Summary:
        """Run or resume the loop. A run that is stopped, or ends short of its proof, says so in `ending`.

        `max_time` is in seconds. `apply_at`, `tries`, `recheck`, `mem_tries` and `merge_every` replace those settings.
        """
        from tuner.loop.start import Options, start

        limits = Amount.limit(max_calls, max_tokens, max_cost, max_time)
        with self._engine(workers, limits, overrides) as engine:
            return start(engine, Options(listed(levers), _selection(classes, ids, limit), seed, force, continuous))

    def estimate(
        self,
        *,
        levers: Sequence[str] = (),
        workers: int | None = None,
        classes: Sequence[str] = (),
        ids: Sequence[str] = (),
        limit: int | None = None,
        seed: int | None = None,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
        force: bool = False,
        continuous: bool | None = None,
        **overrides: Unpack[Overrides],
    ) -> Estimate:
        """What `start` with the same arguments would take. It calls no model and records nothing."""
        from tuner.loop.estimate import estimate
        from tuner.loop.start import Options

        limits = Amount.limit(max_calls, max_tokens, max_cost, max_time)
        with self._engine(workers, limits, overrides) as engine:
            return estimate(engine, Options(listed(levers), _selection(classes, ids, limit), seed, force, continuous))

    def propose(
        self, edit: str | PathLike[str], *, message: str = "", ids: Sequence[str] = (), workers: int | None = None
    ) -> CandidateStory:
        """Put a patch, or a folder laid out like the project, through the checks and the gate."""
        from tuner.loop.submitting import submit

        with self._engine(workers) as engine:
            return submit(engine, Path(edit), message, listed(ids))

    def stop(self, *, wait: float = 60) -> bool:
        """Ask the run that holds the project, in whatever process, to stop. Returns whether there was one."""
        return self.workspace.ask_to_stop(wait)

    def status(self) -> Status:
        from tuner.loop.status import read_status

        return read_status(self.workspace)

    def retry(
        self,
        *ids: str | Sequence[str],
        difficult: bool = False,
        classes: Sequence[str] = (),
        confirm: Callable[[RetryPlan], bool] = lambda plan: True,
    ) -> RetryPlan:
        """Open another round for difficult cases, if `confirm` agrees to the plan. `start` then runs it."""
        from tuner.loop.retry import retry

        return retry(self.workspace, [id for given in ids for id in listed(given)], difficult, listed(classes), confirm)

    def show(self, name: str) -> CaseStory | CandidateStory:
        """The story of a case, or of a candidate such as `c12`."""
        from tuner.loop.story import story

        return story(self.workspace, name)


def _selection(classes: Sequence[str], ids: Sequence[str], limit: int | None) -> Selection | None:
    require_positive(limit=limit)
    return Selection(classes=listed(classes), ids=listed(ids), limit=limit) if classes or ids or limit else None
