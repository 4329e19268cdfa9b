"""Which graders a case gets, and how their scores become one."""

import importlib
import pkgutil
from collections.abc import Iterable, Iterator
from functools import cache

from pydantic import ValidationError

from tuner import graders
from tuner.core.case import Case, Check
from tuner.core.config.document import Location, Problem, explain
from tuner.core.episodes import is_episode
from tuner.core.errors import InputError, suggest
from tuner.core.hashing import digest
from tuner.core.protocols import Context, Model
from tuner.core.tries import Score, Trajectory
from tuner.graders.base import BaseGrader
from tuner.graders.judge import Judge
from tuner.sandbox.sources import episode_fingerprint

_DEFAULT = Check(type="exact")
_RUBRIC = Check(type="judge")
_ROUNDING = 1e-9


@cache
def grader_types() -> dict[str, type[BaseGrader]]:
    modules = {
        m.name: importlib.import_module(f"tuner.graders.{m.name}") for m in pkgutil.iter_modules(graders.__path__)
    }
    return {name: module.GRADER for name, module in modules.items() if hasattr(module, "GRADER")}


def problems(check: Check, at: Location = ()) -> Iterator[Problem]:
    """What is wrong with a check's type or options."""
    if (kind := grader_types().get(check.type)) is None:
        yield Problem((*at, "type"), f"there is no grader '{check.type}'.", suggest(check.type, grader_types()))
        return
    try:
        kind.model_validate(check.model_dump())
    except ValidationError as error:
        yield from explain(kind, error, at)


class Grading:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._built: dict[str, tuple[BaseGrader, str]] = {}
        self._episodes: dict[str, str] = {}

    def can_grade(self, case: Case) -> bool:
        return bool(self._graders(case))

    def check(self, cases: Iterable[Case]) -> None:
        """Raise, before anything is spent, if a grader of these cases cannot work."""
        for grader in {mark: grader for case in cases for grader, mark in self._graders(case)}.values():
            self._check(grader)

    def fingerprint(self, case: Case) -> str:
        """Of all that a score rests on outside the case and the system: graders, and an episode's repo or source."""
        marks = [mark for _, mark in self._graders(case)]
        if is_episode(case):
            if (setup := digest(case.setup)) not in self._episodes:
                self._episodes[setup] = episode_fingerprint(case, self._context)
            marks.append(self._episodes[setup])
        return digest(marks, self._context.settings.pass_at)

    def judges(self, case: Case) -> list[Judge]:
        return [grader for grader, _ in self._graders(case) if isinstance(grader, Judge)]

    def is_exact(self, case: Case) -> bool:
        return all(grader.type == _DEFAULT.type for grader, _ in self._graders(case))

    def passes(self, score: Score) -> bool:
        return score.value >= self._context.settings.pass_at - _ROUNDING

    def grade(self, case: Case, trajectory: Trajectory, model: Model) -> Score:
        """The weighted mean. Feedback comes from the graders that were not satisfied, if there are any."""
        scored = [(g, _signed(g, self._score(g, case, trajectory, model))) for g, _ in self._graders(case)]
        if len(scored) == 1:
            return scored[0][1]
        value = sum(grader.weight * score.value for grader, score in scored) / sum(g.weight for g, _ in scored)
        scores = [score for _, score in scored]
        parts = {f"{n}.{grader.type}": score.value for n, (grader, score) in enumerate(scored, 1)}
        return Score(
            value=min(value, 1),
            feedback=" ".join(score.feedback for score in [s for s in scores if s.value < 1] or scores),
            parts=parts | {name: part for score in scores for name, part in score.parts.items()},
        )

    def _check(self, grader: BaseGrader) -> None:
        grader.check(self._context)

    def _score(self, grader: BaseGrader, case: Case, trajectory: Trajectory, model: Model) -> Score:
        return grader.grade(case, trajectory, self._context, model)

    def _graders(self, case: Case) -> list[tuple[BaseGrader, str]]:
        """The project's and the case's own. Where there are neither, `expected` must be matched exactly."""
        checks = [*self._context.settings.graders, *case.checks]
        if case.rubric and not any(c.type == _RUBRIC.type and not c.model_dump().get("rubric") for c in checks):
            checks.append(_RUBRIC)
        built = [self._build(check, case) for check in checks or [_DEFAULT]]
        return [(grader, mark) for grader, mark in built if grader.applies(case)]

    def _build(self, check: Check, case: Case) -> tuple[BaseGrader, str]:
        text = check.model_dump_json()
        if text not in self._built:
            for problem in problems(check):
                raise InputError(f"Case {case.id} has a check that cannot run: {problem.cause}", problem.hint)
            grader = grader_types()[check.type].model_validate(check.model_dump())
            self._built[text] = grader, digest(grader.compact(), grader.fingerprint(self._context))
        return self._built[text]


def _signed(grader: BaseGrader, score: Score) -> Score:
    if not grader.negate:
        return score
    return Score(value=1 - score.value, feedback=f"{score.feedback} {'It must not.' if score.value else 'Rightly so.'}")
