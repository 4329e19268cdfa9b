"""The part of `Project` that runs experiments."""

from __future__ import annotations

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
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
    ) -> Report:
        """Run or resume the experiment in `file`. `replan` freezes a new plan from the file and project as they are."""
        require_positive(workers=workers)
        return self._study(file).run(workers, Amount.limit(max_calls, max_tokens, max_cost, max_time), replan=replan)

    def preview_experiment(self, file: str | PathLike[str], *, replan: bool = False) -> Preview:
        """What `experiment` would run. It calls no model and freezes nothing."""
        return self._study(file).preview(replan=replan)

    def _study(self, file: str | PathLike[str]) -> Study:
        """A file that is not found from here is looked for in the project."""
        from tuner.experiments.study import Study

        here, there = Path(file), self.root / file
        return Study(self.workspace, there if there.is_file() and not here.is_file() else here)
