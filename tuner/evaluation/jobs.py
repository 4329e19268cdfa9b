"""One try: run the target, then grade what it did."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tuner.agent.target import ProjectTarget
from tuner.core.case import Case
from tuner.core.config.models import Route
from tuner.core.errors import LimitError, OutsideError
from tuner.core.messages import Reply
from tuner.core.protocols import Model, Target
from tuner.core.system import System
from tuner.core.tries import OverrunError, Score, Trajectory, Try
from tuner.graders.grading import Grading
from tuner.models.client import ModelClient
from tuner.models.replies import Call
from tuner.models.session import Session

Together = Callable[[Call], Reply]

_ENDINGS = {
    "length": "The reply was cut off at `max_tokens`.",
    "too_long": "The reply was stopped, since it was already too long to pass.",
    "filtered": "The provider's filter ended the reply.",
}


@dataclass(frozen=True)
class Job:
    """One try that is to be made: a system, a case and a draw."""

    system: System
    case: Case
    draw: str
    """Tries that differ only in their draw get separate replies."""
    stage: str


@dataclass(frozen=True)
class TryMaker:
    """Makes one try: runs the target on a case, and grades what it did."""

    target: Target
    grading: Grading
    client: ModelClient
    roles: Mapping[str, Route]
    """The models of `tuner.yaml`, which are no part of the system."""
    given: Mapping[str, Route] = field(default_factory=dict)
    """Models that the target reaches beside the system's."""

    def run(self, job: Job, together: Together | None = None, steer: Callable[[Model], Model] | None = None) -> Try:
        """Make the try. `steer` lets a trainer stand between the target and its model."""
        case, config, began = job.case, job.system.config, time.monotonic()
        agent = Session(self.client, {**config.routes, **self.given}, job.draw, job.stage, case.id, together)
        # A cascade would hand on a reply that was stopped, and so would learn something of the expected answer.
        if config.agents and not (config.cascade or case.setup) and isinstance(self.target, ProjectTarget):
            agent.most_letters = self.grading.most_letters(case)  # A reply without tools is then the last word.
        judge = Session(self.client, self.roles, job.draw, "judge", case.id, together)
        trajectory, score, error = Trajectory(messages=case.messages), None, ""
        hidden = {"expected": None, "rubric": [], "checks": self.grading.paths(case), "logged": None}
        blind = case.model_copy(update=hidden)
        try:
            try:
                trajectory = self.target.run(job.system, blind, steer(agent) if steer else agent)
            except LimitError as limit:
                trajectory, score = _overrun(case, limit)
            trajectory = trajectory.model_copy(update={"usage": agent.usage})
            score = score or self._grade(case, trajectory, judge)
        except (OutsideError, LimitError) as outside:  # A limit that reaches here is the judge's, not the system's.
            error = str(outside)
        for files in ("named_files", "left", "changes"):  # Only the graders need them, and they may be large.
            trajectory.state.pop(files, None)
        return Try(
            case=case.id,
            rev=case.rev,
            key=case.key,
            system=job.system.hash,
            graders=self.grading.fingerprint(case),
            draw=job.draw,
            trajectory=trajectory.answered(case),
            score=score,
            passed=score is not None and self.grading.passes(score),
            error=error,
            usage=agent.usage + judge.usage,
            by_model=agent.by_model if len(agent.routes) > 1 else {},
            served=agent.served | judge.served,
            seconds=round(time.monotonic() - began, 3),
            waited=round(agent.waited, 4),
            cost=agent.cost,
        )

    def _grade(self, case: Case, trajectory: Trajectory, judge: Session) -> Score:
        score = self.grading.grade(case, trajectory, judge)
        if score.value < 1 and (ending := _ENDINGS.get(trajectory.finish)):
            return score.model_copy(update={"feedback": f"{ending} {score.feedback}"})
        return score


def _overrun(case: Case, limit: LimitError) -> tuple[Trajectory, Score]:
    """Score a try as a miss, because the system exceeded one of its own limits and left nothing to grade."""
    ran = limit.trajectory if isinstance(limit, OverrunError) and limit.trajectory.messages else None
    return ran or Trajectory(messages=case.messages, finish="limit"), Score(value=0, feedback=str(limit))
