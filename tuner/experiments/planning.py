"""Makes a plan from an experiment's file and the project as it is now."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from tuner.core.case import Case, Split
from tuner.core.config.document import Document, Location, Problem
from tuner.core.config.settings import Settings
from tuner.core.errors import InputError
from tuner.core.fingerprints import known_part
from tuner.core.hashing import digest, hash_file
from tuner.core.system import System
from tuner.core.text import count
from tuner.dataset.queries import Filter, select
from tuner.dataset.sampler import order, order_ids
from tuner.dataset.store import CaseStore
from tuner.experiments.jobs import Cell
from tuner.experiments.overlap import Overlap, OverlapFilter
from tuner.experiments.plan import Arm, Plan, PlannedCell, as_jobs
from tuner.experiments.reading import doubts, plan_problems, system_problems
from tuner.experiments.spec import BASELINE, Cases, Condition, Part, Pick, Spec
from tuner.experiments.training import cell_training
from tuner.experiments.variants import with_model, with_prompt
from tuner.levers.loading import code_hashes, lever_class, load_lever, require_distinct
from tuner.levers.weights.sources import background_file, teacher_of
from tuner.loop.engine import Engine
from tuner.loop.workspace import Workspace

Drawn = list[tuple[str, str]]
"""Case ids, each with a frame."""
_LIVE = {"budget", "workers", "watch", "cluster"}
"""These decide no result, so they may change while an experiment is under way."""


def make_plan(workspace: Workspace, engine: Engine, document: Document, spec: Spec, name: str) -> Plan:
    label, system = workspace.resolve(spec.version)
    engine.target.check(system)
    settings = _frozen(engine.settings, system)
    document.refuse(system_problems(spec, system, settings))
    chooser = Chooser(document, engine.cases, engine.grading.can_grade)
    evaluate = chooser.scored(spec.evaluate, ("evaluate",))
    background = chooser.scored(spec.background, ("background",)) if spec.background else []
    arms = _arms(spec, system, chooser, evaluate)
    overlap = OverlapFilter(list(chooser.seen.values()), spec.overlap)
    cells = [cell for arm in arms for cell in _cells(spec, arm, arms[arm].condition, chooser, overlap)]
    warnings = list(doubts(spec, system, engine.layout.root))
    if not overlap.exhaustive:
        warnings.append("Some train cases had so many look-alikes that a near-duplicate may have been missed.")
    plan = Plan(
        name=name,
        spec=spec,
        version=label,
        hash=system.hash,
        settings=settings,
        arms=arms,
        cells=cells,
        evaluate=evaluate,
        background=background,
        overlap=list(chooser.dropped.values()),
        revisions={id: (case.rev, case.key) for id, case in chooser.seen.items()},
        warnings=warnings,
    )
    document.refuse(plan_problems(plan, chooser.seen))
    engine.grading.check(chooser.seen.values())
    jobs = list(as_jobs(plan, system, chooser.seen))
    document.refuse({job.condition: problem for job in jobs for problem in _obstacles(engine, job)}.values())
    based = [cell.model_copy(update={"basis": basis_of(engine, job)}) for cell, job in zip(cells, jobs, strict=True)]
    return plan.model_copy(update={"cells": based})


def basis_of(engine: Engine, cell: Cell) -> str:
    """Hash what decides a cell's scores and cannot be frozen: users' code, a teacher's tag, a file of further cases."""
    root, weights = engine.layout.root, cell.settings.weights
    system = System(cell.system, engine.versions.drafts)
    graders = {engine.grading.fingerprint(case) for case in (*cell.scored, *(cell.lesson.cases if cell.lesson else []))}
    marks = [*sorted(graders), known_part(engine.target.fingerprint(system))]
    levers = cell.lesson.levers if cell.lesson else []
    marks += code_hashes(levers, root)
    trainer = next((kind.name for lever in levers if (kind := lever_class(lever, root)).trains), None)
    if cell.lesson and trainer:
        if weights.background:
            file = background_file(root, weights.background)
            marks += [hash_file(file), *(case.key for case in cell.scored)]
        if weights.teacher:
            marks.append(teacher_of(system, weights.teacher, cell_training(engine, trainer, cell, cell.lesson)).hash)
    return digest(marks)


def with_live(frozen: Settings, now: Settings) -> Settings:
    return frozen.model_copy(update={key: getattr(now, key) for key in _LIVE})


def _frozen(settings: Settings, system: System) -> dict[str, Any]:
    """Return the settings with the system's providers, lest analyst and judge look them up in the working files."""
    providers = {name: provider.compact() for name, provider in (system.config.providers | settings.providers).items()}
    return settings.model_dump(mode="json", exclude_unset=True, exclude=_LIVE) | {"providers": providers}


class Chooser:
    """Chooses the cases to score and to learn from. Its errors name the line of the experiment's file."""

    def __init__(self, document: Document, store: CaseStore, can_grade: Callable[[Case], bool]) -> None:
        self._document, self._store, self._can_grade = document, store, can_grade
        self.seen: dict[str, Case] = {}
        self.dropped: dict[str, Overlap] = {}

    def scored(self, wanted: Cases, at: Location) -> list[str]:
        found = self._matching(wanted, None if wanted.split == "all" else wanted.split, at)
        self._require_enough(wanted, found, at)
        chosen = {case.id for case in order(found, 0)[: wanted.size]}
        self.seen |= {case.id: case for case in found if case.id in chosen}
        return [case.id for case in found if case.id in chosen]

    def pool(self, part: Part, at: Location, overlap: OverlapFilter) -> list[Case]:
        """Return the train cases that a part draws from."""
        found = self._matching(part, "train", at)
        dropped = {case.id: alike for case in found if (alike := overlap.find(case))}
        self.dropped |= dropped
        if len(dropped) == len(found):
            first = next(iter(dropped.values()))
            cause = f"every train case overlaps one that is scored, such as {first.id} with {first.like} ({first.why})."
            self._refuse(at, cause, "Score other cases, or if they only look alike, set `overlap: exact`.")
        kept = [case for case in found if case.id not in dropped]
        self._require_enough(part, kept, at, f" once {len(dropped)} that overlap are left out" if dropped else "")
        return kept

    def lesson(self, parts: Sequence[tuple[Part, str, list[Case]]], seed: int) -> Drawn:
        """Draw each part's cases from its pool. Conditions that share a part and a seed get the same cases."""
        drawn = {(case.id, frame): case for part, frame, pool in parts for case in order(pool, seed)[: part.size]}
        self.seen |= {case.id: case for case in drawn.values()}
        named = {f"{id}\n{frame}": (id, frame) for id, frame in drawn}
        rows = ((name, f"{drawn[pair].class_}\n{pair[1]}", bool(drawn[pair].rubric)) for name, pair in named.items())
        return [named[name] for name in order_ids(rows, seed)]

    def _matching(self, pick: Pick, split: Split | None, at: Location) -> list[Case]:
        try:
            wanted = Filter(ids=pick.ids, classes=pick.classes, split=split, tags=pick.tags)
            found = self._store.with_units(select(self._store, wanted))
        except InputError as error:
            self._refuse(at, error.message[0].lower() + error.message[1:], error.hint)
            raise
        gradable = [case for case in found if self._can_grade(case)]
        if not gradable:
            what = f"no {f'{split} ' if split else ''}case {'can be graded' if found else 'matches'}"
            self._refuse(at, f"{what} for `{'.'.join(map(str, at))}`.", "`tuner dataset list` shows each case's split.")
        return gradable

    def _require_enough(self, pick: Pick, found: Sequence[Case], at: Location, why: str = "") -> None:
        if pick.size and pick.size > len(found):
            cause = f"`size` is {pick.size:,}, and there are {count(len(found), 'case')} to draw from{why}."
            self._refuse((*at, "size"), cause, "Lower it, or add cases.")

    def _refuse(self, at: Location, cause: str, hint: str) -> None:
        self._document.refuse([Problem(at, cause, hint)])


def _arms(spec: Spec, system: System, chooser: Chooser, evaluate: list[str]) -> dict[str, Arm]:
    """Return the arms, the untrained ones first. Every model that is trained is also scored as it comes."""
    arms = {BASELINE: Arm(condition=Condition(), baseline=BASELINE)}
    untrained = {system.hash: BASELINE}
    for name, condition in sorted(spec.conditions.items(), key=lambda pair: bool(pair[1].lever)):
        begins = with_model(system, condition).hash
        if not condition.lever:
            untrained.setdefault(begins, name)
            arms[name] = Arm(condition=condition, baseline=BASELINE)
            continue
        baseline = untrained.setdefault(begins, f"{BASELINE}:{name}")
        arms.setdefault(baseline, Arm(condition=Condition(model=condition.model), baseline=baseline))
        checked_on = evaluate if condition.check else []
        if isinstance(condition.check, Cases):
            checked_on = chooser.scored(condition.check, ("conditions", name, "check"))
        elif condition.check and spec.check.cases:
            checked_on = chooser.scored(spec.check.cases, ("check", "cases"))
        arms[name] = Arm(condition=condition, baseline=baseline, checked_on=checked_on)
    return arms


def _cells(spec: Spec, name: str, condition: Condition, chooser: Chooser, overlap: OverlapFilter) -> list[PlannedCell]:
    at: Location = ("conditions", name, "data")
    wanted = (condition.data or [Part()]) if condition.lever else []
    parts = [
        (part, part.frame or spec.home(condition), chooser.pool(part, (*at, n) if condition.data else at, overlap))
        for n, part in enumerate(wanted)
    ]
    return [PlannedCell(arm=name, seed=seed, lesson=chooser.lesson(parts, seed)) for seed in spec.seed_list]


def _obstacles(engine: Engine, cell: Cell) -> Iterable[Problem]:
    system = System(cell.system, engine.versions.drafts)
    engine.target.check(system)
    if cell.lesson:
        system = with_prompt(system, cell.frames[cell.lesson.frame].prompt)
        require_distinct(cell.lesson.levers)
        for name in cell.lesson.levers:
            lever = load_lever(name, replace(engine.context, settings=cell.settings))
            if why := lever.obstacle(system, cell.lesson.cases):
                at = ("conditions", cell.condition, "lever")
                yield Problem(at, f"{name} cannot run: {why}.", "Fix that, or name another lever.")
