"""The part of `Project` that runs experiments."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.models.limits import Amount
from tuner.project.base import Base, require_positive

if TYPE_CHECKING:
    from tuner.experiments.study import Preview, Report, Study


class Studying(Base):
    def experiment(
        self,
        file: str | PathLike[str],
        *,
        replan: bool = False,
        workers: int | None = None,
        cluster: str | None = None,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
    ) -> Report:
        """Run or resume the experiment in `file`. `replan` freezes a new plan from the file and project as they are."""
        from tuner.loop.engine import on_cluster

        require_positive(workers=workers)
        study, limits = self._study(file), Amount.limit(max_calls, max_tokens, max_cost, max_time)
        with on_cluster(self.workspace, cluster) as joined:
            return replace(study, cluster=joined).run(workers, limits, replan=replan)

    def preview_experiment(self, file: str | PathLike[str], *, replan: bool = False) -> Preview:
        """What `experiment` would run. It calls no model and freezes nothing."""
        return self._study(file).preview(replan=replan)

    def _study(self, file: str | PathLike[str]) -> Study:
        """A file that is not found from here is looked for in the project."""
        from tuner.experiments.study import Study

        here, there = Path(file), self.root / file
        return Study(self.workspace, there if there.is_file() and not here.is_file() else here)
