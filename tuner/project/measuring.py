"""The part of `Project` that scores and compares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.models.limits import Amount
from tuner.project.base import Base, Name

if TYPE_CHECKING:
    from tuner.loop.asking import Answer
    from tuner.loop.doctor import Checkup
    from tuner.loop.judging import JudgeCheck
    from tuner.loop.scoring import Evaluation
    from tuner.loop.spending import Spending


class Measuring(Base):
    def eval(
        self,
        version: Name | None = None,
        *,
        split: str | None = None,
        workers: int | None = None,
        fresh: bool = False,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
    ) -> Evaluation:
        """Score a version, a candidate or the working files, on dev by default."""
        from tuner.loop.scoring import evaluate

        with self._engine(workers, Amount.limit(max_calls, max_tokens, max_cost, max_time)) as engine:
            return evaluate(engine, version, split, fresh)

    def run(
        self, text: str, version: Name | None = None, *, vars: Mapping[str, str] | None = None, fresh: bool = False
    ) -> Answer:
        """Ask a version, a candidate or the working files one question."""
        from tuner.loop.asking import answer

        with self._engine() as engine:
            return answer(engine, version, text, vars or {}, fresh)

    def doctor(self) -> Checkup:
        """Try every configured model."""
        from tuner.loop.doctor import examine

        with self._engine() as engine:
            return examine(engine)

    def check_judge(self, file: str | PathLike[str], *, workers: int | None = None) -> JudgeCheck:
        """Measure the judge against the verdicts in a file."""
        from tuner.loop.judging import check_judge

        with self._engine(workers) as engine:
            return check_judge(engine, Path(file))

    def spend(self, by: Sequence[str] = ("stage", "model"), *, case: str | None = None) -> Spending:
        """What has been spent on this machine, split by any of `step`, `stage`, `model` and `case`."""
        from tuner.loop.spending import spending

        return spending(self.workspace, by, case)
