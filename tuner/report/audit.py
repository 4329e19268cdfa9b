"""Shows an audit's result, and what aligning the judge did."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tuner.core.text import count
from tuner.report.comparing import VERDICT_STYLES
from tuner.report.terminal import Terminal

if TYPE_CHECKING:
    from tuner.project.audit import Audit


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
