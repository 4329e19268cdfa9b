"""Shows on a terminal what a search for a cheaper or faster system tried, and what it saves."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tuner.core.text import clip, count, money
from tuner.report.terminal import Span, Terminal, percent

if TYPE_CHECKING:
    from tuner.evaluation.effort import Efforts
    from tuner.loop.search.state import Frontier, Point


def show_frontier(terminal: Terminal, frontier: Frontier) -> None:
    """Draw a table of all that was tried, the dearest first, and say which was kept or came closest."""
    by_cost, first = frontier.goal == "cost", frontier.points[0]
    ordered = sorted(frontier.points, key=lambda p: -((p.cost_per_1000 or 0) if by_cost else p.effort.median_seconds))
    columns = ["dev score", "cost per 1,000", "median"]
    rows = [
        [p.name, percent(p.score), _cost(p.cost_per_1000), _time(p.effort.median_seconds), _state(frontier, p), p.label]
        for p in ordered
    ]
    terminal.line()
    terminal.table(["", *columns, "holds", "system"], rows, right=columns)
    terminal.line()
    named, saving = {point.name: point for point in frontier.points}, "cheaper" if by_cost else "faster"
    if chosen := named.get(frontier.chosen or ""):
        terminal.field("Kept", (frontier.version or "", "bold"), f" {chosen.label}, which {chosen.why}")
    elif closest := named.get(frontier.closest or ""):
        terminal.field("Kept", f"nothing{'' if frontier.complete else ' so far'}: no {saving} system holds")
        terminal.field("Closest", (closest.name, "bold"), f" {closest.label}: {clip(closest.why, 200)}")
    elif frontier.complete:
        terminal.field("Kept", f"nothing: no system was {saving} than {first.name} or the one in place")
    else:
        terminal.field("Kept", "nothing so far")


def show_saving(terminal: Terminal, frontier: Frontier, efforts: Efforts) -> None:
    """Say what the kept system saves on the cases of the proof, and when that has paid for the search."""
    before, after = efforts.before, efforts.after
    if before.cost is not None and after.cost is not None:
        costs = f"{money(before.cost * 1000)} → {money(after.cost * 1000)} for 1,000 requests"
        terminal.field("Cost", costs, _factor(before.cost, after.cost, "cheaper"))
    times = f"{_time(before.median_seconds)} → {_time(after.median_seconds)} at the median"
    slowest = f"; {_time(before.p95_seconds)} → {_time(after.p95_seconds)} at the 95th percentile"
    terminal.field("Latency", times, _factor(before.median_seconds, after.median_seconds, "faster"), slowest)
    if after.handed_on is not None:
        terminal.field("Cascade", f"hands on {percent(after.handed_on)} of the requests")
    if frontier.break_even is not None:
        unknown = f", not counting {count(n, 'call')} of unknown cost" if (n := frontier.spent.unpriced) else ""
        paid = f"the search cost {money(frontier.spent.cost)}, which is saved after"
        terminal.field("Pays off", f"{paid} {count(frontier.break_even, 'request')}{unknown}")


def _state(frontier: Frontier, point: Point) -> Span:
    if point is frontier.points[0]:
        return "baseline", "dim"
    if point.name == frontier.chosen:
        return "yes, kept", "bold green"
    return ("yes", "green") if point.holds else ("no", "yellow")


def _factor(before: float, after: float, word: str) -> Span:
    return (f", {before / after:,.1f} times {word}", "bold") if 0 < 1.1 * after < before else ""


def _cost(cost: float | None) -> str:
    return "no price" if cost is None else money(cost)


def _time(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
