"""Scores a system on dev beside the version that it must hold, and says what it costs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import fmean
from typing import Any

from tuner.core.case import Case
from tuner.core.config.models import Route
from tuner.core.config.variables import expand
from tuner.core.errors import InputError
from tuner.core.events import Event
from tuner.core.system import System
from tuner.core.text import count, some
from tuner.core.tries import Try
from tuner.evaluation.cascade import fit, unseen
from tuner.evaluation.effort import effort, uses
from tuner.evaluation.heldout import look_number, record_use
from tuner.evaluation.holding import Bar
from tuner.evaluation.pairs import Pair, Side, UndecidedError, compare_resolved, numbered_draws
from tuner.evaluation.proof import ALPHA
from tuner.levers.cascade import joined
from tuner.levers.model import CASCADE
from tuner.loop.engine import Engine
from tuner.loop.pools import Pools
from tuner.loop.search.state import Goal, Point
from tuner.systems.history import Version

STAGE = "race"


def next_alpha(engine: Engine, pools: Pools) -> float:
    """Return the level that the next proof on these test cases will be held to."""
    return ALPHA / look_number(engine.cases, engine.evidence, "", [case.id for case in pools.test])


def require_prices(engine: Engine, routes: Sequence[Route]) -> None:
    """Refuse models whose cost cannot be known. OpenRouter says with each reply what it charged."""
    unpriced = (route for route in routes if route.provider.type != "openrouter" and not engine.meter.price(route))
    if names := list(dict.fromkeys(expand(route.model.name, strict=False) for route in unpriced)):
        raise InputError(
            f"Costs cannot be compared without a price for {some(names, 10)}.",
            f'Add `"{names[0]}": {{input: …, output: …}}`, for a million tokens, under budget.prices in tuner.yaml.',
        )


@dataclass(frozen=True)
class Measurer:
    """Compares systems with `reference` on the dev cases."""

    engine: Engine
    pools: Pools
    reference: Version
    goal: Goal
    margin: float

    @cached_property
    def bar(self) -> Bar:
        return Bar(self.margin, len(self.pools.test), next_alpha(self.engine, self.pools))

    @cached_property
    def cases(self) -> list[Case]:
        """The gate's cases, on which every system is scored."""
        return self.pools.gate(self.engine.settings.gate)[0]

    @cached_property
    def all_cases(self) -> list[Case]:
        """The cases that decide on a system that comes close: as many as the proof has, unless the user set a limit."""
        gate = self.engine.settings.gate
        most = gate.max_cases if "max_cases" in gate.model_fields_set else max(len(self.cases), len(self.pools.test))
        return self.pools.gate(gate.model_copy(update={"max_cases": most}))[0]

    def measure(self, system: System, name: str, model: str, levers: Sequence[str]) -> tuple[Point, dict[str, Any]]:
        """Return the system's point, and the figures that the gate gives a candidate."""
        engine = self.engine
        if self.goal == "cost":  # Only a reply shows which model an application calls, and whether tokens are counted.
            self._require_cost(system, engine.runner.run(system, self.cases[:1], STAGE))
        pairs = self._compare(system, name, self.cases)
        resolved = [pair for pair in pairs if not pair.error]
        tries = [result for pair in resolved for result in pair.after.tries]
        if self.goal == "cost":
            self._require_cost(system, tries)
        is_reference = system.hash == self.reference.hash
        split = ("dev" if self.pools.gates_on_dev else "all") if is_reference else None
        engine.evidence.add_outcomes(tries, split, code=engine.target.fingerprint(system))
        if not is_reference and len(self.all_cases) > len(self.cases) and self.bar.may_hold(pairs):
            pairs = self._compare(system, name, self.all_cases)
        taken, holds = effort(engine.meter, system, tries), is_reference or self.bar.holds(pairs)
        point = Point(
            name=name,
            hash=system.hash,
            model=model,
            levers=list(levers),
            score=fmean(pair.after.score for pair in resolved),
            cost_per_1000=None if taken.cost is None else taken.cost * 1000,
            effort=taken,
            holds=holds,
            narrowly=holds and not (is_reference or self.bar.is_safe(pairs)),
            why="" if is_reference else self._why(pairs),
        )
        return point, {
            "state": "passed" if holds else "rejected",
            "why": point.why,
            "gated": True,
            "gained": [pair.case.id for pair in pairs if pair.difference > 0],
            "lost": [pair.case.id for pair in pairs if pair.difference < 0 and not pair.error],
            "merit": fmean(pair.difference for pair in pairs),
            "tokens": fmean(pair.after.tokens for pair in resolved),
        }

    def cascade(self, model: str, cheap: System, dear: System) -> System | None:
        """Join two systems, and fit the threshold on the dev cases. Where that cannot be done, a notice says why."""
        engine, why = self.engine, "its confidence does not tell its right answers from its wrong ones"
        cases = unseen(self.all_cases, engine.versions.history.versions) if self.pools.gates_on_dev else []
        try:
            if not cases:
                why = "there are no dev cases to fit its threshold on"
            elif found := fit(joined(cheap, dear), partial(engine.runner.run, stage=CASCADE), cases, self.bar):
                return found.system
        except (InputError, UndecidedError) as error:
            why = error.message
        engine.emit(Event("notice", f"No cascade from {model}: {why.rstrip('.')}."))
        return None

    def _compare(self, system: System, name: str, cases: Sequence[Case]) -> list[Pair]:
        engine, draws = self.engine, numbered_draws(self.engine.settings.gate.trials)
        before = Side(engine.versions.system(self.reference.hash), self.reference.version, draws)
        record_use(engine.evidence, cases)
        return compare_resolved(engine.runner, before, Side(system, name, draws), cases, STAGE, f"The race of {name}")

    def _why(self, pairs: Sequence[Pair]) -> str:
        change, allowed = fmean(pair.difference for pair in pairs) * 100, self.bar.allowed_loss(pairs) * 100
        cases = count(len(pairs), "dev case" if self.pools.gates_on_dev else "case")
        said = f"scored {change:+.1f} points against {self.reference.version} on {cases}"
        return said + (f", and may lose {allowed:.1f}" if allowed >= 0.05 else ", and may lose none") * (change < 0)

    def _require_cost(self, system: System, tries: Sequence[Try]) -> None:
        for result in tries:
            if not result.failed and effort(self.engine.meter, system, [result]).cost is None:
                routes = [route for route, _ in uses(system, result)]
                require_prices(self.engine, routes)
                names = some([route.model.name for route in routes]) or "the application's model"
                raise InputError(
                    f"Costs cannot be compared, because {names} does not report its tokens.",
                    "Use a provider that does, or search with --goal latency.",
                )
