"""Which cases a step trains on, and how hard."""

import random
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain, zip_longest

from pydantic import JsonValue

from tuner.core.case import Case
from tuner.core.config.weights import GrpoSettings, WeightsSettings
from tuner.core.hashing import derive_seed
from tuner.core.protocols import LeverContext
from tuner.core.record import Record
from tuner.core.system import System
from tuner.dataset.suspects import doubtful
from tuner.levers.weights.recipe import LABEL_PACE, closed_set, for_labels
from tuner.levers.weights.sources import has_answer

_MENDING_PACE = 0.25
_REPEATS = 3
_LEAST_REPLAY = 48
_NOVELTY = 8
"""With fewer cases than this that the adapter has never seen, a step only mends."""


class Plan(Record):
    """The cases, epochs and pace of one training."""

    seed: int
    fresh: list[str]
    """A case is listed once for each time that an epoch sees it."""
    replay: list[str] = []
    epochs: int
    pace: float = 1.0
    rounds: dict[str, int] = {}
    """Of the cases that are known to miss."""
    labels: list[str] = []
    """The closed set that the answers were found to be, for an agent that has none."""
    chosen: dict[str, JsonValue] = {}
    """The settings that were chosen from the cases."""

    def applied(self, settings: WeightsSettings) -> WeightsSettings:
        return settings.model_copy(update={**self.chosen, "epochs": self.epochs})


def make_plan(context: LeverContext, settings: WeightsSettings, *, continuous: bool) -> Plan:
    room = settings.grpo.steps * settings.grpo.prompts if settings.method == "grpo" else None
    most = min(settings.fresh, room or settings.fresh) if continuous else None
    missed = [miss.case for miss in context.parked][:most]
    rounds = {miss.case.id: miss.round for miss in context.parked}
    plan = partial(Plan, seed=context.seed, rounds=rounds)
    if context.system.config.agents[context.system.config.entry].adapter is None:
        chosen = {case.id for case in [*missed, *(case for case in context.cases if case.id not in rounds)][:most]}
        fresh = [case.id for case in context.cases if case.id in chosen]
        return _first(context, settings, plan(fresh=fresh, epochs=settings.epochs))
    seen = {id for c in context.earlier if c.lever == "weights" and c.state == "kept" for id in c.cases}
    mends = sum(case.id not in seen for case in missed) < _NOVELTY
    # A label that is probably wrong gets no extra weight for being missed.
    repeated = {case.id for case in missed} - set(doubtful(context.cases)) if mends else set()
    fresh = [case.id for case in missed for _ in range(_REPEATS if case.id in repeated else 1)]
    size = max(_LEAST_REPLAY, round(settings.replay * len(fresh))) if settings.replay else 0
    if room:  # GRPO plays only so many cases, and those that always pass teach it nothing.
        fresh = list(dict.fromkeys(fresh))
        size = max(0, min(size, len(fresh), room - len(fresh)))
    replay = [case.id for case in balanced(_verified(context, settings, set(fresh)), size, context.seed)]
    return plan(fresh=fresh, replay=replay, epochs=settings.epochs, pace=_MENDING_PACE if mends else 1)


def _first(context: LeverContext, settings: WeightsSettings, plan: Plan) -> Plan:
    """Fit the plan of a first adapter to its cases."""
    system, fresh = context.system, set(plan.fresh)
    labels = closed_set(system, context.cases, settings)
    held = labels or system.config.agents[system.config.entry].labels
    chosen = for_labels(system, [case for case in context.cases if case.id in fresh], settings) if held else {}
    pace = LABEL_PACE if "epochs" in chosen and not settings.learning_rate else 1.0
    # Any earlier step was rejected, so this one trains for longer.
    epochs = chosen.pop("epochs", settings.epochs) * (2 if context.step else 1)
    return plan.model_copy(update={"labels": labels, "chosen": chosen, "epochs": epochs, "pace": pace})


def unused(settings: WeightsSettings, system: System, plan: Plan) -> list[str]:
    """Warn of each setting that the user has given to no effect."""
    idle = sorted(settings.compact().keys() - settings.recipe.keys() - {"steps", "trim", "gradient_checkpointing"})
    said = [f"With `method: {settings.method}`, these do nothing: {', '.join(idle)}."] if idle else []
    if settings.among_labels and system.config.agents[system.config.entry].labels is None and not plan.labels:
        said.append("`weights.among_labels` does nothing, since the agent has no `labels`.")
    return said


def balanced(cases: Sequence[Case], size: int, seed: int) -> list[Case]:
    """Sample cases with the classes taking turns, so that a large one does not crowd out a small one."""
    classes = defaultdict(list)
    for case in random.Random(seed).sample(list(cases), len(cases)):
        classes[case.class_].append(case)
    return [case for case in chain(*zip_longest(*classes.values())) if case][:size]


def prompt_order(cases: Sequence[Case], settings: GrpoSettings, seed: int) -> list[Case]:
    """Order the cases for all the steps of GRPO: pass after pass, with the classes mixed evenly."""
    order: list[Case] = []
    while len(order) < settings.steps * settings.prompts:
        order += balanced(cases, len(cases), derive_seed(seed, len(order)))
    return order[: settings.steps * settings.prompts]


def _verified(context: LeverContext, settings: WeightsSettings, fresh: set[str]) -> list[Case]:
    """Pick the cases whose right reply is known: it was given, or the system in place gives it."""
    completed, answers = {case.id for case in context.completed}, "answers" in settings.sources
    others = (case for case in context.cases if case.id not in fresh)
    return [case for case in others if case.id in completed or (answers and has_answer(context.system, case))]
