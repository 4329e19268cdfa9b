"""The result of `check` in words, and on a terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tuner.core.text import clip, count
from tuner.report.money import spend
from tuner.report.scores import interval, scores
from tuner.report.terminal import Terminal, percent, points

if TYPE_CHECKING:
    from tuner.evaluation.pins import Pin
    from tuner.project.check import Checked

_LISTED = 8


def show_check(terminal: Terminal, result: Checked) -> None:
    style = "bold red" if not result.ok else "bold yellow" if result.status == "cannot tell" else "bold green"
    terminal.field("Passed" if result.ok else "Failed", (result.status, style), f": {reason(result)}")
    terminal.field("Score", scores(result.model_dump()))
    terminal.field("", f"{change(result)}; gained {len(result.gained):,}, lost {len(result.lost):,}")
    terminal.field("Reach", reach(result))
    _show_cases(terminal, "Broken", [(name or "(none)", class_story(result, name)) for name in result.broken])
    if result.pinned:
        terminal.field("Pinned", pin_tally(result))
    troubled = [(pin.id, pin_story(pin)) for pin in troubled_pins(result)]
    _show_cases(terminal, "", troubled)
    _show_cases(terminal, "Lost", [(id, result.feedback[id]) for id in result.lost])
    _show_cases(terminal, "Missing", [(id, result.feedback[id]) for id in result.unresolved])
    for warning in result.warnings:
        terminal.field("Note", (warning, "yellow"))
    terminal.field("Spent", spending(result))


def reason(result: Checked) -> str:
    margin = f"a drop of {(result.margin or 0) * 100:g} point{'' if result.margin == 0.01 else 's'}"
    missing = {*result.unresolved, *(pin.id for pin in result.pinned if pin.state == "missing")}
    lost = sum(pin.state == "lost" for pin in result.pinned)
    if result.status == "cannot tell" and not result.code_checked:
        return "no drop is confirmed, but the baseline has no record to check the code against"
    drop = [f"the drop (p = {result.p:.2g}; it takes {result.alpha:g} or less)"] if result.verdict == "worse" else []
    broken = [f"that {count(len(result.broken), 'class is', 'classes are')} broken"] if result.broken else []
    return {
        "worse": "repeats confirm " + ", and ".join([*drop, *broken]),
        "pinned case lost": f"repeats confirm the loss of {count(lost, 'pinned case')}",
        "incomplete": f"{count(len(missing), 'case')} could not be run",
        "cannot tell": f"no drop is confirmed, but so few tries cannot rule out {margin}",
        "no worse": f"{margin} or more is ruled out",
        "unchanged": "the working files are the baseline",
    }[result.status]


def change(result: Checked) -> str:
    if result.low == result.high:
        return f"{points(result.high)} points, the same in every repeat"
    return interval(dict(result)) + (f" ({result.note})" if result.note else "")


def reach(result: Checked) -> str:
    return f"the smallest drop that it could have seen is {result.smallest_drop * 100:.1f} points"


def class_story(result: Checked, name: str) -> str:
    moved = result.classes[name]
    return f"fell from {percent(moved.before)} to {percent(moved.after)} on {count(moved.cases, 'case')}"


def pin_tally(result: Checked) -> str:
    return f"{sum(pin.state == 'passes' for pin in result.pinned):,} of {len(result.pinned):,} passed"


def troubled_pins(result: Checked) -> list[Pin]:
    return sorted((pin for pin in result.pinned if pin.state != "passes"), key=lambda pin: pin.state != "lost")


def pin_story(pin: Pin) -> str:
    repeats = f" (passed {pin.after} of {pin.repeats} repeats, the baseline {pin.before})" if pin.repeats else ""
    return f"{pin.state}{repeats}: {pin.feedback}"


def spending(result: Checked) -> str:
    reused = result.reused.before + result.reused.after
    repeated = f"; repeated {count(result.repeated, 'case')}" if result.repeated else ""
    return spend(result.usage) + repeated + (f"; reused {count(reused, 'recorded outcome')}" if reused else "")


def _show_cases(terminal: Terminal, title: str, cases: list[tuple[str, str]]) -> None:
    for number, (id, text) in enumerate(cases[:_LISTED]):
        terminal.field("" if number else title, (id, "bold"), f" {clip(text, 200)}")
    if len(cases) > _LISTED:
        terminal.field("", (f"and {len(cases) - _LISTED:,} more; --json lists them", "dim"))
