"""Running one cell: train, check the manipulation, and score under each frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

from tuner.core.case import Case
from tuner.core.system import System
from tuner.experiments.bench import Bench
from tuner.experiments.jobs import Attempt, Cell, Lesson, Outcome, Scores, Standing, standing
from tuner.experiments.teaching import teach
from tuner.experiments.variants import framed, own_prompt, with_prompt
from tuner.loop.engine import Engine


def run_cell(cell: Cell, engine: Engine, scratch: Path) -> Outcome:
    """`engine` has the cell's settings. Replies and training are stored as they come, so a second call goes on."""
    bench = Bench(engine, cell)
    work = _Work(bench, System(cell.system, engine.workspace.versions.drafts), scratch)
    attempts = [work.trained(cell.lesson, 1) if cell.lesson else work.untrained()]
    if cell.lesson and attempts[0].standing == "middling":
        attempts.append(work.trained(cell.lesson, cell.lesson.check.factor))
    return Outcome(attempts=attempts, served={backend: sorted(models) for backend, models in bench.served.items()})


@dataclass(frozen=True)
class _Work:
    bench: Bench
    base: System
    scratch: Path

    def untrained(self) -> Attempt:
        frames = self.bench.cell.frames
        scores, background = self._measure(lambda name: with_prompt(self.base, frames[name].prompt), list(frames))
        return Attempt(system=self.base.hash, standing="untrained", scores=scores, background=background)

    def trained(self, lesson: Lesson, effort: int) -> Attempt:
        frames = self.bench.cell.frames
        start = with_prompt(self.base, frames[lesson.frame].prompt)
        system, summary = teach(self.bench, lesson, start, effort, self.scratch)
        strength = None
        stands: Standing = "unchecked"
        if lesson.checked_on:
            strength = fmean(self._scores(system, lesson.frame, lesson.checked_on, "check under").values())
            stands = standing(strength, lesson.check)
        under = partial(self._under, system, frames[lesson.frame].prompt)
        scores, background = self._measure(under, [lesson.frame] if stands == "weak" else list(frames))
        return Attempt(
            effort=effort,
            system=system.hash,
            summary=summary,
            untouched=system.hash == start.hash,
            standing=stands,
            strength=strength,
            scores=scores,
            background=background,
        )

    def _under(self, trained: System, trained_with: str | None, frame: str) -> System:
        """The prompt that it was trained with stays, since a lever may have edited it."""
        wanted = self.bench.cell.frames[frame].prompt
        if wanted == trained_with:
            return trained
        return with_prompt(trained, own_prompt(self.base) if wanted is None else wanted)

    def _measure(self, under: Callable[[str], System], frames: Sequence[str]) -> tuple[Scores, Scores]:
        cell = self.bench.cell
        scores = {name: self._scores(under(name), name, cell.cases, "under") for name in frames}
        watched = [name for name in frames if name in cell.background_frames]
        return scores, {name: self._scores(under(name), name, cell.background, "background under") for name in watched}

    def _scores(self, system: System, frame: str, cases: Sequence[Case], what: str) -> dict[str, float]:
        put = [framed(case, self.bench.cell.frames[frame]) for case in cases]
        return {id: result.value for id, result in self.bench.scored(system, put, f"{what} {frame}").items()}
