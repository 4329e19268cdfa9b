"""What a try costs and how long it takes. A stored reply counts as it did when it was first drawn."""

import math
from collections.abc import Sequence
from statistics import fmean, median
from typing import TYPE_CHECKING, Any

from tuner.core.config.models import ModelSpec, Provider, Route
from tuner.core.messages import Usage
from tuner.core.record import Record
from tuner.core.system import System
from tuner.core.tries import Try

if TYPE_CHECKING:
    from tuner.models.meter import Meter


class Effort(Record):
    """What one try takes, without its graders. All but the times are means."""

    calls: float
    input_tokens: float
    output_tokens: float
    cost: float | None
    """None where a model has no price."""
    median_seconds: float
    p95_seconds: float
    """What the models took when they first answered. Where no call was metered, the whole try."""
    handed_on: float | None = None
    """For a cascade: the share of tries in which its second agent was asked."""


class Efforts(Record):
    """What a try takes on each of the two systems."""

    before: Effort
    after: Effort


def effort(meter: "Meter", system: System, tries: Sequence[Try]) -> Effort:
    """Sum up these tries of the system, at today's prices."""
    used = [result.trajectory.usage for result in tries]
    costs = [known for result in tries if (known := _cost(meter, system, result)) is not None]
    seconds = sorted(result.waited or result.seconds for result in tries)
    return Effort(
        calls=fmean(usage.calls for usage in used),
        input_tokens=fmean(usage.input_tokens for usage in used),
        output_tokens=fmean(usage.output_tokens for usage in used),
        cost=fmean(costs) if len(costs) == len(tries) else None,
        median_seconds=median(seconds),
        p95_seconds=seconds[math.ceil(0.95 * len(seconds)) - 1],
        handed_on=fmean(bool(result.trajectory.handed_on) for result in tries) if system.config.cascade else None,
    )


def uses(system: System, result: Try) -> list[tuple[Route, Usage]]:
    """List the models that a try called, each with what it used. The list is empty where that was not recorded."""
    routes = system.config.routes
    calls: Any = result.trajectory.state.get("calls", [])
    names = list(routes or {call["model"] for call in calls})
    by_model = result.by_model or ({names[0]: result.trajectory.usage} if len(names) == 1 else {})
    # A name that the system does not define is one that an application asked its own provider for.
    return [
        (routes.get(name) or Route(Provider(), ModelSpec(provider="app", name=name)), usage)
        for name, usage in by_model.items()
    ]


def _cost(meter: "Meter", system: System, result: Try) -> float | None:
    """Price a try's tokens anew. Where that cannot be done, it counts at what it cost when it ran."""
    costs = []
    for route, usage in uses(system, result):
        price = meter.price(route)
        uncounted = price and any(price.dearest) and usage.calls and not usage.tokens
        if price is None or uncounted or route.provider.type == "openrouter":  # OpenRouter says what it charged.
            return result.cost
        costs.append(price.of(usage))
    return sum(costs) if costs else result.cost
