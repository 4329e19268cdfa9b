"""`experiment`: freeze the plan or take it up again, run the cells that are left, and write the results."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.core.case import Case
from tuner.core.errors import InputError, TunerError
from tuner.core.events import Event
from tuner.core.hashing import digest
from tuner.core.record import Record
from tuner.core.system import System
from tuner.core.text import count, some
from tuner.evaluation.heldout import record_use
from tuner.evaluation.pairs import UndecidedError
from tuner.evaluation.proof import unit_of
from tuner.experiments.analysis import analyse
from tuner.experiments.cells import run_cell, run_seeds
from tuner.experiments.folder import EXPERIMENTS, Folder, write
from tuner.experiments.jobs import Cell, Outcome
from tuner.experiments.overlap import Overlap
from tuner.experiments.plan import Plan, as_jobs
from tuner.experiments.planning import basis_of, make_plan, with_live
from tuner.experiments.plot import plot
from tuner.experiments.reading import read_spec
from tuner.experiments.results import Results
from tuner.levers.loading import lever_class
from tuner.loop.engine import Engine
from tuner.loop.workspace import Workspace
from tuner.models.ledger import Spent
from tuner.models.limits import Amount
from tuner.storage import durable
from tuner.storage.locks import locked
from tuner.systems.tracking import covers
from tuner.systems.working import scan

if TYPE_CHECKING:
    from tuner.evaluation.cluster.joining import Cluster

_REPLAN = "add --replan to make a new plan. Results that the change does not affect are reused."


class Report(Results):
    """What `experiment` returns: the results, their files, and what was spent."""

    files: dict[str, Path]
    """`plan`, `json` and `svg`."""
    usage: Spent
    seconds: float


class PlannedArm(Record):
    """One condition in a preview."""

    condition: str
    levers: list[str]
    train_cases: int
    """The most that any seed draws."""
    trained_under: list[str]
    done: int
    """How many of its seeds have run."""


class Preview(Record):
    """What an experiment would run."""

    name: str
    plan: int
    frozen: bool
    version: str
    arms: list[PlannedArm]
    frames: list[str]
    seeds: list[int]
    cases: int
    background: int
    tries: int
    """What scoring the remaining cells takes, without training, second trainings and stored replies."""
    overlap: list[Overlap]
    warnings: list[str]


@dataclass(frozen=True)
class Study:
    """Previews or runs the experiment in one file."""

    workspace: Workspace
    file: Path
    cluster: "Cluster | None" = None

    def __post_init__(self) -> None:
        if not self.file.is_file():
            hint = "Name an experiment's YAML file. `tuner init --example personas` brings one."
            raise InputError(f"There is no file {self.file}.", hint)
        if not self.file.stem.strip(". "):
            raise InputError(f"An experiment is named after its file, and {self.file} gives no name.", "Rename it.")

    @property
    def _folder(self) -> Folder:
        return Folder(self.workspace.layout.root / EXPERIMENTS / self.file.stem)

    def preview(self, *, replan: bool) -> Preview:
        plan, frozen = self._plan(replan)
        cells = self._jobs(plan)
        left = [cell for cell in cells if self._folder.outcome(cell) is None]
        arms = [
            PlannedArm(
                condition=name,
                levers=arm.condition.lever,
                train_cases=max(len(cell.lesson) for cell in plan.cells if cell.arm == name),
                trained_under=plan.trained_under(name),
                done=len(plan.spec.seed_list) - sum(cell.condition == name for cell in left),
            )
            for name, arm in plan.arms.items()
        ]
        return Preview(
            name=plan.name,
            plan=plan.number,
            frozen=frozen,
            version=plan.version,
            arms=arms,
            frames=list(plan.spec.frames),
            seeds=plan.spec.seed_list,
            cases=len(plan.evaluate),
            background=len(plan.background),
            tries=sum(map(_tries, left)),
            overlap=plan.overlap,
            warnings=plan.warnings,
        )

    def run(self, workers: int | None, limits: Amount, *, replan: bool) -> Report:
        """Run the cells that are left. It has its own lock and writes no version, so it can run beside the loop."""
        began, folder = time.monotonic(), self._folder
        scratch = self.workspace.layout.local / EXPERIMENTS / self.file.stem
        with locked(scratch / "experiment.lock", wait=0.3, busy=f"The experiment {self.file.stem} is already running."):
            plan, frozen = self._plan(replan)
            cells = self._jobs(plan)
            left = [cell for cell in cells if folder.outcome(cell) is None]
            self._require_ready(left, limits)
            if not frozen:
                self.workspace.cases.mark_seen(id for cell in plan.cells for id, _ in cell.lesson)
                self._record_scoring(plan, cells)
                folder.freeze(plan)
            self._introduce(plan, frozen, len(left))
            usage = self._run_cells(left, workers, limits, scratch)
            outcomes = {(c.condition, c.seed): outcome for c in cells if (outcome := folder.outcome(c))}
            units = {case.id: unit_of(case) for case in self.workspace.cases.with_units(cells[0].cases)}
            results = analyse(plan, outcomes, units)
            files = {suffix: folder.results_file(plan.number, suffix) for suffix in ("json", "svg")}
            write(files["json"], results)
            durable.write_atomic(files["svg"], plot(results).encode())
        files = {"plan": folder.plan_file(plan.number), **files}
        return Report(**dict(results), files=files, usage=usage, seconds=round(time.monotonic() - began, 1))

    def _record_scoring(self, plan: Plan, cells: Sequence[Cell]) -> None:
        """Record each condition as a look at the test cases, and other cases as used: results steer their reader."""
        store, evidence = self.workspace.cases, self.workspace.evidence()
        scored = [store.get(id) for id in sorted({case.id for cell in cells for case in cell.scored})]
        record_use(evidence, scored)
        if tested := [case.id for case in scored if case.split == "test"]:
            for name in plan.spec.conditions:
                evidence.add_once("look", {"id": digest(plan.name, plan.number, plan.hash, name), "on": tested})

    def _plan(self, replan: bool) -> tuple[Plan, bool]:
        """Return the plan to run, and whether it is frozen already."""
        workspace, folder = self.workspace, self._folder
        document, spec = read_spec(self.file, workspace.layout.root)
        if covers(workspace.roots, (place := folder.plan_file(1).relative_to(workspace.layout.root).as_posix())):
            raise InputError(
                f"`track:` covers {place}, so results would change the system.",
                "Change `track:` in tuner.yaml so that it leaves out experiments/.",
            )
        number = folder.last_number()
        if number and not replan:
            plan = folder.plan(number)
            if moved := _differences(plan.spec.model_dump(), spec.model_dump()):
                raise InputError(
                    f"{self.file.name} has changed since its plan was frozen: {some(moved, 4)}.",
                    f"Undo the change, give the file another name, or {_REPLAN}",
                )
            return plan, True
        with Engine(workspace, cluster=self.cluster) as engine:
            plan = make_plan(workspace, engine, document, spec, self.file.stem)
            workspace.stop.check()  # An engine forgets a request to stop when it closes.
        # An unchanged plan keeps its number, so that a killed command can be repeated as it stands.
        with suppress(TunerError):
            if number and (last := folder.plan(number)).is_like(plan):
                return last, True
        return plan.model_copy(update={"number": number + 1, "informed": folder.has_cells()}), False

    def _jobs(self, plan: Plan) -> list[Cell]:
        versions = self.workspace.versions
        if plan.version == "working" and not versions.drafts.find(plan.hash):  # A clone has the files, not the objects.
            versions.working(self.workspace.roots)
        cases = {id: self._case(id, rev, key) for id, (rev, key) in plan.revisions.items()}
        return list(as_jobs(plan, versions.system(plan.hash), cases))

    def _case(self, id: str, rev: int, key: str) -> Case:
        """Return a case as it was when the plan was frozen, and without what can move under one revision."""
        try:
            case = self.workspace.cases.get(id, rev)
        except InputError:
            case = None
        if case is None or case.key != key:
            raise InputError(
                f"Case {id} was changed or removed after the plan was frozen.", f"Put it back, or {_REPLAN}"
            )
        return case.model_copy(update={"split": "train", "source": None})

    def _engine(self, cell: Cell, workers: int | None, limits: Amount) -> Engine:
        settings = with_live(cell.settings, self.workspace.settings)
        return Engine(self.workspace, workers, limits=limits, settings=settings, cluster=self.cluster)

    def _require_ready(self, cells: Sequence[Cell], limits: Amount) -> None:
        for _, (first, *others) in groupby(cells, lambda cell: cell.condition):
            with self._engine(first, None, limits) as engine:
                if any(basis_of(engine, cell) != cell.basis for cell in (first, *others)):
                    what = "The code of a grader, a tool or the application, or a source of training data,"
                    raise InputError(f"{what} has changed since the plan was frozen.", f"Undo the change, or {_REPLAN}")
                levers = first.lesson.levers if first.lesson else []
                roles = [role for lever in levers for role in lever_class(lever, engine.layout.root).models]
                engine.check_models(System(first.system, self.workspace.versions.drafts), *roles)
                self.workspace.stop.check()

    def _introduce(self, plan: Plan, frozen: bool, left: int) -> None:
        emit = self.workspace.emit
        cells = f"{left} of {count(len(plan.cells), 'cell')} to run, on {plan.version}"
        emit(Event("notice", f"Plan {plan.number} of {plan.name} {'was' if frozen else 'is now'} frozen: {cells}."))
        if plan.spec.version is None and scan(self.workspace.layout, self.workspace.roots).hash != plan.hash:
            emit(Event("warning", "The working files have changed since then. --replan would study them as they are."))
        for warning in plan.warnings if left else ():
            emit(Event("warning", warning))

    def _run_cells(self, cells: Sequence[Cell], workers: int | None, limits: Amount, scratch: Path) -> Spent:
        """Run the cells, a condition at a time. One that outside errors hold up does not hold up the others."""
        began, spent = time.monotonic(), Spent()
        undecided: list[str] = []
        for _, (first, *others) in groupby(cells, lambda cell: cell.condition):
            left = replace(limits, seconds=limits.seconds - (time.monotonic() - began))
            with self._engine(first, workers, left) as engine:
                engine.meter.spent = spent  # The limits are for all conditions together.
                run_seeds(self.file.stem, [first, *others], engine, partial(self._run_cell, scratch, undecided))
                spent = engine.meter.spent
        if undecided:
            raise TunerError(
                f"Errors left {count(len(undecided), 'cell')} unfinished: {'; '.join(undecided[:3])}.",
                "Fix them, then run the same command to resume.",
            )
        return spent

    def _run_cell(self, scratch: Path, undecided: list[str], cell: Cell, engine: Engine) -> None:
        try:
            outcome = run_cell(cell, engine, scratch)
        except UndecidedError as error:
            undecided.append(cell.label)
            self.workspace.emit(Event("warning", f"{cell.label}: {error.message}"))
        else:
            self._folder.record(cell, outcome)
            self.workspace.emit(Event("notice", f"{cell.label}: {_describe(outcome)}."))
        self.workspace.stop.check()


def _tries(cell: Cell) -> int:
    checked = cell.lesson.checked_on if cell.lesson and cell.lesson.checked_on != cell.cases else []
    return len(cell.cases) * len(cell.frames) + len(cell.background) * len(cell.background_frames) + len(checked)


def _describe(outcome: Outcome) -> str:
    """Tell only a cell's check, so that nobody is tempted to stop or replan on half of the scores."""
    checks = [
        f"{attempt.standing} ({attempt.strength:.0%})" for attempt in outcome.attempts if attempt.strength is not None
    ]
    return ", and trained again, ".join(checks) or "done"


def _differences(before: object, after: object, at: str = "") -> list[str]:
    if not (isinstance(before, Mapping) and isinstance(after, Mapping)):
        return [] if before == after else [f"`{at}`"]
    keys = dict.fromkeys([*before, *after])
    return [p for key in keys for p in _differences(before.get(key), after.get(key), f"{at}.{key}".lstrip("."))]
