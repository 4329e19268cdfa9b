"""Shows how models answer: the doctor's findings, the way to one reply, and the judge's agreement with a user."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tuner.core.text import clip, count
from tuner.report.money import spend
from tuner.report.terminal import Terminal, percent

if TYPE_CHECKING:
    from tuner.project.doctor import Checkup
    from tuner.project.judge import JudgeCheck
    from tuner.project.run import Answer

_LISTED = 10


def show_checkup(terminal: Terminal, checkup: Checkup) -> None:
    for health in checkup.models:
        state = ("problem", "bold red") if health.problem else ("ok", "bold green")
        served = f" as {health.served_by}" if health.served_by not in ("", health.model) else ""
        answered = "" if health.seconds is None else f", answered{served} in {health.seconds:.1f} s"
        named = f": {health.model} ({health.provider}){answered}"
        terminal.line((state[0].ljust(11), state[1]), (health.role, "bold"), named)
        if health.problem:
            terminal.field("", (health.problem, "red"))
        for note in health.notes:
            terminal.field("", (f"It {note}.", "dim"))
    if checkup.app:
        terminal.field("app", checkup.app)
    for problem in checkup.problems:
        terminal.field("problem", (problem, "red"))
    terminal.line((f"Spent {spend(checkup.usage)}.", "dim"))


def show_steps(terminal: Terminal, answer: Answer) -> None:
    """Show the tool calls and the cost of an answer, but not the reply itself."""
    if answer.transcript:
        terminal.line((answer.transcript, "dim"))
    for message in [] if answer.transcript else answer.turns:
        for call in message.tool_calls:
            terminal.field("calls", (call.name, "cyan"), f" {clip(call.arguments, 200)}")
        if message.role == "tool":
            terminal.field("result", (clip(message.text, 200), "dim"))
    if answer.finish == "length":
        terminal.line(("The reply was cut off at `max_tokens`.", "yellow"))
    paid = spend(answer.usage) if answer.usage.calls else "no new call; --fresh asks again"
    terminal.line((f"{answer.version}: {paid}", "dim"))


def show_judge_check(terminal: Terminal, check: JudgeCheck) -> None:
    if check.verdicts:
        interval = f" of {count(check.verdicts, 'verdict')}, 95% interval {percent(check.low)} to {percent(check.high)}"
        terminal.field("Agrees on", (percent(check.agreement), "bold"), interval)
        if check.kappa is None:
            terminal.field(
                "Kappa", ("none: give both passes and fails, or a judge that never varies looks good", "yellow")
            )
        else:
            terminal.field("Kappa", f"{check.kappa:.2f}", (" (0 is chance, 1 is full agreement)", "dim"))
        terminal.field(
            "Too kind", f"it passes {check.false_passes:,} of the {check.verdicts - check.passes:,} you fail"
        )
        terminal.field("Too harsh", f"it fails {check.false_fails:,} of the {check.passes:,} you pass")
    if check.errors:
        terminal.field("No verdict", (f"on {count(len(check.errors), 'row')}, left out of the figures", "red"))
    listed = [*check.errors, *check.disagreements]
    for judged in listed[:_LISTED]:
        terminal.line()
        theirs = "gave no verdict" if judged.judges is None else "passes it" if judged.judges else "fails it"
        terminal.line(
            (f"row {judged.row}", "bold"), f": you {'pass' if judged.yours else 'fail'} it, the judge {theirs}"
        )
        for title, text in (("rubric", judged.rubric), ("reply", judged.reply), ("reason", judged.reason)):
            terminal.field(f"  {title}", clip(text, 300))
    terminal.more(len(listed) - _LISTED)
    terminal.line((f"Spent {spend(check.usage)}.", "dim"))
