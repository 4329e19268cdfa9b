"""Shows a candidate that waits for approval, and the decision on it, on a terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tuner.core.text import clip, count
from tuner.report.terminal import Terminal
from tuner.report.versions import show_files

if TYPE_CHECKING:
    from tuner.project.approve import Decision, Flip, Held

_WIDTH = 300
_LOST, _GAINED = 20, 5


def show_held(terminal: Terminal, held: Held, *, full: bool = False) -> None:
    terminal.line()
    terminal.line((f"{held.name} waits for your approval", "bold"), (f"  {held.lever}, on {held.on}", "dim"))
    terminal.field("edit", held.summary)
    terminal.field("gate", "; ".join(filter(None, [held.why, held.audit])))
    terminal.line()
    if held.diff:
        show_files(terminal, held.diff, full=full)
    for gained, verb, style, most in ((True, "gains", "green", _GAINED), (False, "loses", "red", _LOST)):
        flips = [flip for flip in held.flips if flip.gained == gained]
        terminal.line((f"It {verb} {count(len(flips), 'case') if flips else 'no case'}.", f"bold {style}"))
        for flip in flips if full else flips[:most]:
            _show_flip(terminal, flip, full)
        if not full and len(flips) > most:
            terminal.line((f"and {len(flips) - most:,} more; `tuner approve --full` shows all", "dim"))
        terminal.line()


def _show_flip(terminal: Terminal, flip: Flip, full: bool) -> None:
    terminal.line((flip.id, "cyan"), (f"  {flip.split}", "dim"))
    texts = {"input": flip.input, "expected": flip.expected}
    texts |= {title: reply.text for title, reply in (("before", flip.before), ("after", flip.after)) if reply}
    texts |= {"feedback": flip.after.feedback or None} if flip.after and not flip.gained else {}
    for title, text in texts.items():
        if text is not None:
            terminal.field(f"  {title}", text if full else clip(text, _WIDTH))


def show_decision(terminal: Terminal, decision: Decision) -> None:
    then = "The run goes on." if decision.running else "`tuner start` goes on with the run."
    terminal.line(f"{decision.candidate} is {'approved' if decision.approved else 'rejected'}. {then}")
    if decision.reason:
        terminal.line((f"The analyst is told: {decision.reason}", "dim"))
