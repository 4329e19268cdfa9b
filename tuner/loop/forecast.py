"""Forecasts what a try will take, from the latest tries where there are any, and else from the prompt and cases."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from tuner.agent.prompt import opening
from tuner.core.case import Case
from tuner.core.config.agents import AgentsConfig
from tuner.core.config.models import ModelSpec, Provider, Route
from tuner.core.errors import TunerError
from tuner.core.messages import Message, Usage
from tuner.core.system import System
from tuner.core.tries import Trajectory, Try
from tuner.loop.engine import Engine
from tuner.loop.pools import Pools
from tuner.models.limits import FREE, Amount
from tuner.models.sizes import likely_tokens

_LATEST = 64
_SAMPLE = 16
_FREE_REPLY = 200
_VERDICT = 60
_CALLS_WITH_TOOLS = 3
_DENSEST = 1.5


@dataclass(frozen=True)
class Use:
    """The calls and tokens that one model takes. The figures are means, and so need not be whole."""

    route: Route | None
    calls: float
    read: float
    written: float

    def __mul__(self, times: float) -> "Use":
        return Use(self.route, self.calls * times, self.read * times, self.written * times)

    def part(self, share: "Use") -> "Use":
        """Return what falls to one model, given its share of each figure."""
        return Use(share.route, self.calls * share.calls, self.read * share.read, self.written * share.written)


@dataclass(frozen=True)
class Forecast:
    """What one try is likely to take of the system's models, the judge and the clock."""

    agent: Use
    """Of all the system's models together."""
    shares: list[Use]
    """Each model's fraction of that."""
    judge: Use
    seconds: float | None
    """With all workers busy."""

    def by_model(self, agent: Use) -> list[Use]:
        return [agent.part(share) for share in self.shares]

    def times(self, tries: int) -> list[Use]:
        """Return what so many tries take of each model, the judge included."""
        return [*self.by_model(self.agent * tries), self.judge * tries]


class Forecaster:
    """Forecasts tries and prices them, without calling a model."""

    def __init__(self, engine: Engine, pools: Pools, known: Sequence[Try] = ()) -> None:
        self._engine, self._known = engine, known
        self._cases = {case.id: case for case in (*pools.train, *pools.dev, *pools.test)}
        self.latest = [t for t in engine.runner.tries.latest(_LATEST) if not t.failed and t.case in self._cases]

    def a_try(self, system: System, cases: Sequence[Case]) -> Forecast:
        sample, routes = cases[:: max(len(cases) // _SAMPLE, 1)], self._engine.runner.routes(system)
        config, prompt = system.config, _prompt_tokens(system, sample)
        agents = [config.routes[name] for name in callable_models(config)]
        route, even = next(iter(agents), None), 1 / (len(agents) or 1)
        shares = [Use(each, even, even, even) for each in agents] or [Use(None, 1, 1, 1)]
        if measured := self._measured(system):
            ran_on, tries = measured
            calls, read, written = _means([result.trajectory.usage for result in tries])
            then = _prompt_tokens(ran_on, [self._cases[result.case] for result in tries[:_SAMPLE]])
            # The ratio shows how this tokenizer counts, up to a point; beyond it lie tools and later turns.
            ratio = min(read / ((calls * then) or 1), _DENSEST)
            agent = Use(route, calls, max(read + (prompt - then) * ratio * calls, read / 2), written)
            batches = [2 * route.provider.batch_size for route in routes if self._engine.client.traits(route).batches]
            seconds = fmean(t.seconds for t in tries) / min(max(batches or [self._engine.runner.workers]), len(cases))
            slower = max(agent.read / (read or 1), 1) if batches else 1  # An endpoint's time is mostly its output's.
            judge = self._judging(cases, sample, written)
            return Forecast(agent, _shares(config, tries) or shares, judge, seconds * slower)
        acts = any(agent.tools or agent.skills or agent.handoffs for agent in config.agents.values())
        written = fmean(_FREE_REPLY if c.answer is None else len(c.answer) / 4 + 2 for c in sample)
        agent = Use(route, 1, prompt, min(written, (route and route.model.max_tokens) or written))
        calls = max(_CALLS_WITH_TOOLS if acts else 1, len(agents))
        return Forecast(agent * calls, shares, self._judging(cases, sample, written), None)

    def amount(self, *uses: Use) -> Amount:
        """Add up the calls, tokens and cost. A model without a price adds no cost."""
        total = Amount()
        for use in uses:
            price = (use.route and self._engine.meter.price(use.route)) or FREE
            cost = price.of(Usage(input_tokens=round(use.read), output_tokens=round(use.written)))
            total += Amount(use.calls, use.read + use.written, cost)
        return total

    def _measured(self, system: System) -> tuple[System, list[Try]] | None:
        """Return tries of this system, or else of the one that ran last, if that has the same models."""
        if own := [result for result in self.latest if result.system == system.hash] or [
            result
            for result in self._known
            if result.system == system.hash and not result.failed and result.case in self._cases
        ]:
            return system, own
        with suppress(TunerError, IndexError):
            other = self._engine.versions.system(self.latest[0].system)
            if self._engine.runner.routes(other) == self._engine.runner.routes(system):
                return other, [result for result in self.latest if result.system == other.hash]
        return None

    def _judging(self, cases: Sequence[Case], sample: Sequence[Case], reply: float) -> Use:
        grading, route = self._engine.grading, self._engine.roles.get("judge")
        lines = fmean(sum(len(judge.lines(case)) for judge in grading.judges(case)) for case in cases)
        asked = [
            likely_tokens(judge.messages(judge.lines(case)[0], case, Trajectory()))
            for case in sample
            for judge in grading.judges(case)
        ]
        use = Use(route, 1, fmean(asked or [0]) + reply + _VERDICT, _VERDICT)
        calls, read, written = _means([t.usage for t in self.latest], less=[t.trajectory.usage for t in self.latest])
        return (replace(use, read=read / calls, written=written / calls) if calls > 0 else use) * lines


def callable_models(config: AgentsConfig) -> list[str]:
    """List the models that a try can reach, the first one first."""
    if config.app:
        return [config.app.model] if config.app.model else list(config.models)
    reached = [config.entry, *([config.cascade.to] if config.cascade else [])]
    for name in reached:
        reached += [other for other in config.agents[name].handoffs if other not in reached]
    return list(dict.fromkeys(config.agents[name].model for name in reached))


def _own_shares(tries: Sequence[Try]) -> list[Use]:
    """Share an application's use among the models that it chose itself, by the lengths of its recorded calls."""
    recorded: list[Any] = [t.trajectory.state.get("calls", []) for t in tries]
    calls = [call for each in recorded for call in each]
    sizes: dict[str, Usage] = {}
    for call in calls:
        size = Usage(calls=1, input_tokens=len(str(call["messages"])), output_tokens=len(str(call.get("reply", ""))))
        sizes[call["model"]] = sizes.get(call["model"], Usage()) + size
    whole = sum(sizes.values(), Usage())
    return [
        Use(
            Route(Provider(), ModelSpec(provider="app", name=name)),
            size.calls / whole.calls,
            size.input_tokens / whole.input_tokens,
            size.output_tokens / (whole.output_tokens or 1),
        )
        for name, size in sizes.items()
    ]


def _shares(config: AgentsConfig, tries: Sequence[Try]) -> list[Use]:
    """Return each model's fraction of the calls and tokens of these tries, where they recorded it."""
    if not config.models:
        return _own_shares(tries)
    used = {name: [t.by_model[name] for t in tries if name in t.by_model] for name in config.models}
    whole = sum((usage for usages in used.values() for usage in usages), Usage())
    figures = whole.calls or 1, whole.input_tokens or 1, whole.output_tokens or 1
    return [
        Use(config.routes[name], *(mean * len(usages) / of for mean, of in zip(_means(usages), figures, strict=True)))
        for name, usages in used.items()
        if usages
    ]


def _means(usages: Sequence[Usage], less: Sequence[Usage] = ()) -> tuple[float, float, float]:
    total, part, size = sum(usages, Usage()), sum(less, Usage()), len(usages) or 1
    calls, read = total.calls - part.calls, total.input_tokens - part.input_tokens
    return calls / size, read / size, (total.output_tokens - part.output_tokens) / size


def _prompt_tokens(system: System, cases: Sequence[Case]) -> float:
    """Estimate a try's first request. For an application, the tracked files stand in for its prompt."""
    if agent := system.config.agents.get(system.config.entry):
        return fmean(sum(map(likely_tokens, opening(system, agent, case))) for case in cases)
    files = [path for path in system.files if path != system.document.name and not path.startswith("adapters/")]
    prompt = likely_tokens(Message(role="system", content=system.text(path)) for path in files)
    return prompt + fmean(likely_tokens(case.messages) for case in cases)
