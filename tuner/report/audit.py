"""Shows an audit's result, and what aligning the judge did."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tuner.core.text import count
from tuner.report.comparing import VERDICT_STYLES
from tuner.report.money import spend
from tuner.report.terminal import Terminal, percent

if TYPE_CHECKING:
    from tuner.project.align import Alignment, Instructions
    from tuner.project.audit import Audit

_LINE_STYLES = {"+": "green", "-": "red", "@": "dim"}


def show_audit(terminal: Terminal, audit: Audit) -> None:
    if audit.rated or not audit.size:
        terminal.field("Verdict", (audit.verdict, VERDICT_STYLES[audit.verdict]), f": {audit.summary}")
        for remark in audit.remarks:
            terminal.field("", (remark, "dim"))
    else:
        drawn = f"{count(audit.size, 'reply', 'replies')} of {audit.first} and {audit.last}, mixed and unnamed"
        same = f" To {audit.identical:,} of those, both reply the same, which needs no rating." * bool(audit.identical)
        terminal.field("To rate", f"{drawn}, from {count(audit.cases, 'test case')}.{same}")
    command = f"tuner audit {audit.first} {audit.last}"
    if audit.sheet and audit.size:
        terminal.field("Next", f"Write pass or fail in its `verdict` column. Then: {command} --ratings {audit.sheet}")
    elif audit.rated < audit.size:
        terminal.field("Next", f"Rate them under Audit in `tuner review`, or in a sheet: {command} --out sheet.csv")


def show_alignment(terminal: Terminal, result: Alignment) -> None:
    columns = ["agreement", "95% interval", "kappa", "on their passes", "on their fails"]
    rows = [
        [
            name,
            percent(found.agreement),
            f"{percent(found.low)} to {percent(found.high)}",
            "-" if found.kappa is None else f"{found.kappa:.2f}",
            percent(found.on_passes),
            percent(found.on_fails),
        ]
        for name, found in (("before", result.before), ("after", result.after))
    ]
    held_out, passes = result.after.verdicts, result.after.passes
    terminal.line(f"Agreement with people on {count(held_out, 'held-out rating')}, {passes:,} of them passes:")
    terminal.table(["", *columns], rows, right=columns)
    if result.left_out:
        counts = ", ".join(f"{number:,} ({why})" for why, number in result.left_out.items())
        terminal.line((f"Ratings left out: {counts}.", "dim"))
    terminal.line()
    if result.changed:
        show_instructions(terminal, result)
        terminal.line("`tuner judge align --undo` takes this back.")
    else:
        terminal.line((f"The instructions stay as they were: {result.why}.", "yellow"))
    terminal.line((f"Spent {spend(result.usage)}.", "dim"))


def show_instructions(terminal: Terminal, result: Instructions) -> None:
    terminal.line(("Changed `judge_instructions` in tuner.yaml:", "bold"))
    for line in result.diff.split("\n")[2:]:
        terminal.line((line, _LINE_STYLES.get(line[:1], "")))
    terminal.line("The next `eval`, `compare` or `start` grades the stored replies by these instructions.")
