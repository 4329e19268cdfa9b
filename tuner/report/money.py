"""Shows spending on a terminal: the estimate before a run, and the accounts after it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tuner.core.text import count, money, some
from tuner.report.terminal import Terminal

if TYPE_CHECKING:
    from tuner.models.ledger import Spent
    from tuner.project.estimate import Estimate, Figures
    from tuner.project.spend import Spending

_FIGURES = ("calls", "input", "cached", "output", "reasoning", "cost")
_LISTED = 40


def show_estimate(terminal: Terminal, estimate: Estimate) -> None:
    from tuner.project.estimate import UNSEEN_MODEL

    if not estimate.stages:
        terminal.line("Nothing to do: the system has already been tuned on every train case.")
        return
    rows = [
        [
            stage.stage,
            stage.model,
            f"{stage.calls:,}",
            f"{stage.tokens:,}",
            "-" if stage.cost is None else money(stage.cost),
        ]
        for stage in estimate.stages
    ]
    terminal.table(["stage", "model", "calls", "tokens", "cost"], rows, right=["calls", "tokens", "cost"])
    terminal.line()
    terminal.field("Estimate", (_figures(estimate), "bold"))
    terminal.field("Best case", f"{_figures(estimate.least)}, if every case passes at once")
    basis = "as last measured" if estimate.measured else "a guess, until you run `tuner eval`"
    terminal.field("Assumes", f"{estimate.misses:.0%} of the train cases miss ({basis}), and no reply is cached.")
    terminal.field("Levers", ", ".join(estimate.levers) or "none")
    for name, why in estimate.skipped.items():
        terminal.field("", (f"Skipping {name}, because {why}.", "dim"))
    if UNSEEN_MODEL in estimate.unpriced:
        terminal.field("No price", "Run `tuner eval` first, so that tuner sees which model your application calls.")
    if named := [name for name in estimate.unpriced if name != UNSEEN_MODEL]:
        terminal.field("No price", f"To see the cost, add {some(named)} under budget.prices in tuner.yaml.")
    for warning in estimate.warnings:
        terminal.line((warning, "yellow"))


def show_spending(terminal: Terminal, spending: Spending) -> None:
    lines = spending.lines
    if "case" in spending.by:
        lines = sorted(lines, key=lambda line: (-line.spent.cost, -line.spent.tokens))
    shown = lines[:_LISTED] if "case" in spending.by else lines
    if shown:
        rows = [[*(getattr(line, part) or "-" for part in spending.by), *_cells(line.spent)] for line in shown]
        terminal.table([*spending.by, *_FIGURES], rows, right=_FIGURES)
        terminal.more(len(lines) - len(shown))
        terminal.line()
    terminal.field("In all", spend(spending.total))
    if spending.total.unpriced:
        terminal.field("", ("A call's cost is unknown if its model had no price, or no reply came.", "dim"))
    limits = [
        money(most) if name == "max_cost" else count(int(most), name.removeprefix("max_")[:-1])
        for name, most in spending.budget.items()
    ]
    if limits:
        terminal.field("Budget", ", ".join(limits))


def spend(usage: Spent) -> str:
    """Put calls, tokens and cost into words."""
    cost = f", {money(usage.cost)}" if usage.cost > 0 else ""
    if usage.unpriced and not (cost or usage.tokens):
        return f"{count(usage.calls, 'call')}, cost unknown"
    if usage.unpriced and cost:
        cost += f" and {count(usage.unpriced, 'call')} of unknown cost"
    return f"{count(usage.calls, 'call')}, {count(usage.tokens, 'token')}{cost}"


def _cells(spent: Spent) -> list[str]:
    counts = (spent.calls, spent.input_tokens, spent.cached_tokens, spent.output_tokens, spent.reasoning_tokens)
    cost = [money(spent.cost)] * (spent.cost > 0 or not spent.unpriced) + ["unknown"] * bool(spent.unpriced)
    return [*(f"{number:,}" for number in counts), " + ".join(cost)]


def _figures(figures: Figures) -> str:
    cost = "" if figures.cost is None else f", {money(figures.cost)}"
    return f"{count(figures.calls, 'call')}, {count(figures.tokens, 'token')}{cost}"
