"""Shows the kinds of failure on a terminal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tuner.core.text import clip, count
from tuner.report.terminal import Span, Terminal

if TYPE_CHECKING:
    from tuner.project.modes import Count, FailureMode, FailureModes

_KINDS = 25
_VERSIONS = 4
_WIDTH = 300
_ORIGINS = {"rule": "grouped by a rule", "wording": "grouped by similar wording", "analyst": "named by the analyst"}


def show_modes(terminal: Terminal, found: FailureModes) -> None:
    if not found.kinds:
        advice = "`tuner eval --split train` runs the cases, and `tuner review` takes your notes."
        terminal.line(f"No failures on train or dev cases are known. {advice}")
        return
    places = list(range(len(found.versions)))
    places = places[:1] + places[1:][1 - _VERSIONS :]
    versions = [found.versions[place] for place in places]
    shown = found.kinds[:_KINDS]
    rows = [[(k.id, "dim"), f"{len(k.cases):,}", *(_cell(k.counts[n]) for n in places), k.name] for k in shown]
    terminal.table(["id", "cases", *versions, "kind"], rows, right=["cases", *versions])
    terminal.more(len(found.kinds) - _KINDS, "kinds")
    terminal.line()
    terminal.line(("Under each version: the cases that fail in this way, of those that were run or rated.", "dim"))
    if found.unseen:
        terminal.line(f"`tuner modes group` has the analyst sort {count(found.unseen, 'new failure')}.")
    elif found.unsaved:
        terminal.line("`tuner modes group` stores these kinds, so that they stay the same as failures come in.")
    terminal.line("`tuner modes show KIND` shows examples.")


def _cell(counted: Count | None) -> Span:
    return (f"{counted.failed:,}/{counted.of:,}", "" if counted.failed else "dim") if counted else ("-", "dim")


def show_kind(terminal: Terminal, kind: FailureMode, versions: Sequence[str]) -> None:
    facts = [kind.id, count(len(kind.cases), "case"), _ORIGINS.get(kind.origin or "")]
    terminal.line((kind.name, "bold"), (f"  {', '.join(filter(None, facts))}", "dim"))
    counts = [f"{name} {n.failed:,} of {n.of:,}" for name, n in zip(versions, kind.counts, strict=True) if n]
    fields = {"about": kind.description, "fails on": ", ".join(counts)}
    if trend := kind.trend:
        both = f"{count(trend.of, 'case')} {'rated' if kind.rated_only else 'run'} on both"
        fields["change"] = f"{trend.before:,} on {trend.first}, {trend.after:,} on {trend.last}, of the {both}"
    fields |= {"rubric": "\n".join(kind.rubric)} if kind.rubric else {"suggested": kind.suggested_line}
    for title, text in fields.items():
        if text:
            terminal.field(title, text)
    for example in kind.examples:
        terminal.line()
        terminal.line((example.case, "cyan"), (f"  {', '.join([example.split, *example.versions])}", "dim"))
        texts = {"input": example.input, "expected": example.expected, "reply": example.reply or "(empty)"}
        texts |= {"feedback": example.feedback, "note": " | ".join(example.notes), "cause": example.cause}
        for title, text in texts.items():
            if text:
                terminal.field(f"  {title}", clip(text, _WIDTH))
