"""Shows a fitted cascade on a terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tuner.core.text import count, money
from tuner.report.money import spend
from tuner.report.terminal import Terminal, percent

if TYPE_CHECKING:
    from tuner.project.cascade import FittedCascade


def show_cascade(terminal: Terminal, result: FittedCascade) -> None:
    cases = count(result.cases, "dev case")
    terminal.field("Version", (result.version, "bold"), f", with a threshold of {result.threshold}")
    terminal.field("Hands on", f"{percent(result.effort.handed_on)} of {cases}")
    alone = f"the first agent scores {percent(result.first_alone)}, and the second {percent(result.second_alone)}"
    terminal.field("Score", f"{percent(result.score)}. Alone, {alone}")
    if result.effort.cost is not None:
        terminal.field("Cost", f"{money(result.effort.cost * 1000)} for 1,000 requests")
    proof = f"tuner compare V {result.version} --split test --margin {result.margin * 100:g}%"
    terminal.field("Next", f"`{proof}` proves it, where V is the version that it replaces")
    terminal.line((f"Spent {spend(result.usage)}.", "dim"))
