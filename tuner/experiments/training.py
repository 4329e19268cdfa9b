"""Trains a cell: its levers take their steps as in the loop, and there is no gate.

A gate would keep only the changes that help, and so bias the very effect that the experiment measures.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from tuner.core.case import Case
from tuner.core.config.settings import Settings
from tuner.core.frozen import Frozen
from tuner.core.hashing import canonical, derive_seed, digest
from tuner.core.protocols import Candidate, LeverContext, Miss, Proposal, TrainingContext, UserEdit
from tuner.core.record import Record
from tuner.core.system import System
from tuner.evaluation.pairs import UndecidedError
from tuner.experiments.jobs import Cell, Lesson
from tuner.experiments.overlap import OverlapFilter
from tuner.experiments.runner import STAGE, CellRunner
from tuner.levers.loading import lever_class, load_lever, name_of
from tuner.loop.engine import Engine
from tuner.loop.pools import Pools
from tuner.loop.step import check_drafts, lever_context
from tuner.loop.training import LoopTraining
from tuner.storage import durable


class Progress(Record):
    """How far a training is. Stored after every step, since a lever can repeat only its last one."""

    files: dict[str, str]
    steps: int = 0
    candidates: list[Candidate] = []
    said: list[str] = []
    finished: list[str] = []


def train(runner: CellRunner, lesson: Lesson, start: System, effort: int, folder: Path) -> tuple[System, str]:
    """Return the trained system, and what was done. Its work in `folder` serves any cell with the same training."""
    settings, steps = _stretched(runner.cell.settings, lesson, effort, runner.engine.layout.root)
    seed, cases = runner.cell.seed, [case.compact() for case in lesson.cases]
    folder /= digest(start.hash, settings.compact(), lesson.levers, steps, seed, cases, runner.cell.basis)
    trainer, file = _Trainer(runner, lesson, settings, start, folder), folder / "progress.json"
    progress = Progress.model_validate_json(file.read_bytes()) if file.exists() else Progress(files=dict(start.files))
    turns = [(lever, step) for lever in lesson.levers for step in range(steps)]
    for lever, step in turns[progress.steps :]:
        if lever not in progress.finished:
            progress = trainer.take(lever, step, progress)
        progress = progress.model_copy(update={"steps": progress.steps + 1})
        durable.write_atomic(file, canonical(progress.compact()))
    return System(progress.files, start.objects), "; ".join(progress.said)


def _stretched(settings: Settings, lesson: Lesson, effort: int, root: Path) -> tuple[Settings, int]:
    """Multiply the epochs, or else the steps, by `effort`. A lever's limit on steps gives way to the condition's."""
    steps, data = lesson.steps, settings.model_dump(exclude_unset=True)
    if not any(lever_class(lever, root).trains for lever in lesson.levers):
        steps *= effort
    elif settings.weights.method == "grpo":
        data["weights"].setdefault("grpo", {})["steps"] = settings.weights.grpo.steps * effort
    else:
        data.setdefault("weights", {})["epochs"] = settings.weights.epochs * effort
    # Holding the agent to labels would pass for something that the adapter had learnt, in every frame.
    data.setdefault("weights", {}).setdefault("find_labels", False)
    for lever in lesson.levers:
        if hasattr(getattr(settings, lever, None), "steps"):
            data.setdefault(lever, {})["steps"] = steps
    return Settings.model_validate(data), steps


@dataclass(frozen=True)
class _Trainer:
    runner: CellRunner
    lesson: Lesson
    settings: Settings
    origin: System
    folder: Path

    def take(self, reference: str, step: int, progress: Progress) -> Progress:
        """Take one step of a lever, keeping the first draft that passes its checks."""
        lever, system = name_of(reference), System(progress.files, self.origin.objects)
        proposal = self._ask(reference, step, system, progress.candidates)
        faults = [draft.fault for draft in check_drafts(self.runner.engine, system, proposal.drafts)]
        place = faults.index("") if "" in faults else 0
        if proposal.failed and "" not in faults:
            raise UndecidedError(f"An error stopped the {lever} lever. {next(iter(proposal.failed.values()))}")
        if not proposal.drafts:
            reasons = [proposal.done, *proposal.difficult.values(), *proposal.waiting.values(), "it proposed nothing"]
            why = next(filter(None, reasons))
            said = [*progress.said, f"{lever} {'stopped' if step else 'changed nothing'}: {why}"]
            return progress.model_copy(update={"said": said, "finished": [*progress.finished, reference]})
        draft, fault = proposal.drafts[place], faults[place]
        draft.system.objects.put(draft.system.manifest)
        candidate = Candidate(
            number=len(progress.candidates) + 1,
            lever=lever,
            parent=system.hash,
            hash=draft.system.hash,
            summary=draft.summary,
            cases=list(draft.cases),
            state="rejected" if fault else "kept",
            why=fault,
        )
        return Progress(
            files=dict((system if fault else draft.system).files),
            steps=progress.steps,
            candidates=[*progress.candidates, candidate],
            said=[*progress.said, f"a draft of {lever} was refused: {fault}" if fault else draft.summary],
            finished=progress.finished,
        )

    def _ask(self, reference: str, step: int, system: System, earlier: Sequence[Candidate]) -> Proposal:
        """Run train cases a wave at a time, until the lever has seen enough to propose."""
        engine, seed, wave = self.runner.engine, self.runner.cell.seed, self.settings.wave
        lever = load_lever(reference, replace(engine.context, settings=self.settings))
        training = cell_training(engine, lever.name, self.runner.cell, self.lesson)
        parked: list[Miss] = []
        completed: list[Case] = []
        proposal = Proposal(done="no train case is missed")
        for first in range(0, len(self.lesson.cases), wave):
            played, upcoming = self.lesson.cases[first : first + wave], self.lesson.cases[first + wave :]
            tries = self.runner.scored(system, played)
            parked += [Miss(case, tries[case.id]) for case in played if case.id in tries and not tries[case.id].passed]
            completed += [case for case in played if case.id in tries and tries[case.id].passed]
            if not parked:
                continue
            given = LeverContext(
                system=system,
                cases=self.lesson.cases,
                parked=list(parked),
                completed=list(completed),
                upcoming=upcoming,
                pending=len(upcoming),
                run=self.runner.run,
                step=step,
                seed=derive_seed(seed, lever.name, step),
                earlier=earlier,
                user_edits=lambda: [UserEdit(None, self.origin)],
                model=engine.role_model(STAGE, f"seed-{seed}"),
                training=training,
                scratch=self.folder / lever.name,
                emit=self.runner.emit,
            )
            proposal = lever.propose(lever_context(engine, lever.name, given))
            if proposal.again:
                raise UndecidedError("The model's files or a grader changed during the training.")
            if proposal.drafts or proposal.done or proposal.failed:
                break
        return proposal


def cell_training(engine: Engine, lever: str, cell: Cell, lesson: Lesson) -> TrainingContext:
    """Return what a cell offers to a lever that trains."""
    return _CellTraining(engine, lever, Pools(lesson.cases, [], [], [], []), cell=cell, lesson=lesson)


@dataclass(frozen=True, kw_only=True)
class _CellTraining(LoopTraining):
    cell: Cell
    lesson: Lesson

    def freeze(self, system: System) -> Frozen:
        """Freeze all but the project's splits, since a cell brings its own cases."""
        return super().freeze(system).model_copy(update={"splits": {}})

    def baseline(self, system: System) -> dict[str, float]:
        """Return no scores, as there is no gate to prepare for."""
        return {}

    def is_held_out(self, case: Case) -> bool:
        return self._overlap.find(case) is not None

    def record(self, training: Mapping[str, object]) -> None:
        """Record nothing: the project's evidence is about its versions and candidates, and a cell is neither."""

    @cached_property
    def _overlap(self) -> OverlapFilter:
        return OverlapFilter(self.cell.scored, self.lesson.overlap)
