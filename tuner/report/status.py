"""Shows where a project and its run stand, once or for as long as the run goes on."""

from __future__ import annotations

import time
from collections.abc import Iterable
from datetime import UTC, datetime
from io import StringIO
from typing import TYPE_CHECKING

from tuner.core.text import clip
from tuner.report.comparing import show_proof
from tuner.report.money import spend
from tuner.report.terminal import Span, Terminal, duration

if TYPE_CHECKING:
    from tuner.loop.rounds import Counts
    from tuner.loop.watch.health import Health
    from tuner.project.status import Status

STATES = ("completed", "difficult", "failed", "pending")
_SPLITS = ("train", "dev", "test")
_CLASSES = 20
_STYLES = {
    "running": "green",
    "waiting": "bold cyan",
    "stalled": "bold yellow",
    "dead": "bold red",
    "blocked": "bold red",
}
_QUIET_SECONDS = 20.0


def show_status(terminal: Terminal, status: Status) -> None:
    edits = ", with unsaved edits" if status.edited and not status.running else ""
    short = f" ({status.hash[:8]})" if status.hash else ""
    terminal.field("Version", (status.version or "none", "bold"), f"{short}{edits}")
    show_health(terminal, status)
    if status.running and status.pulse:
        terminal.field("Spent", f"{spend(status.pulse.usage)}, {duration(status.pulse.seconds)}")
    sizes, to_review = [f"{n:,} {name}" for name in _SPLITS if (n := status.splits[name])], status.splits["ungradable"]
    terminal.field("Cases", ", ".join(sizes) or ("none that can be graded" if to_review else "none"))
    if to_review:
        from tuner.core.case import REVIEW_STEP, need_review

        terminal.field("Review", f"{need_review(to_review)} {REVIEW_STEP}")
    terminal.field("Train", tally(status.cases))
    if status.last_proof:
        show_proof(terminal, status.last_proof)
    if old := status.outdated_proof:
        said = f": the test cases or graders of {old['first']} → {old['last']} have changed, or can no longer prove."
        terminal.field("Proof", ("out of date", "bold yellow"), said)
        terminal.field("", f"`tuner start --baseline {old['first']}` makes a new one")
    if len(status.classes) > 1:
        terminal.line()
        worst = sorted(status.classes.items(), key=lambda item: -item[1].difficult - item[1].failed)[:_CLASSES]
        rows = [[name or "(none)", *(str(getattr(counts, s)) for s in STATES)] for name, counts in sorted(worst)]
        terminal.table(["class", *STATES], rows, right=STATES)
        terminal.more(len(status.classes) - _CLASSES, "classes")
    terminal.line()
    terminal.field("Next", next_step(status))


def next_step(status: Status) -> str:
    """Suggest the command to run next."""
    if status.waiting and status.state not in ("stalled", "blocked"):
        then = "" if status.running else "; `tuner start` then goes on"
        return f"{status.waiting} waits for your approval: decide with `tuner approve`, or in `tuner review`{then}"
    if step := _next_for_run(status):
        return step
    if not any(status.splits.values()):
        return "`tuner dataset add FILE` adds cases"
    if status.splits["ungradable"] == sum(status.splits.values()):
        return "`tuner review` gives the cases an answer or a rubric"
    if status.cases.pending or status.cases.failed:
        return f"`tuner start` runs the {'pending' if status.cases.pending else 'failed'} cases"
    if status.edited:
        return "`tuner eval` scores your edits, and `tuner snapshot` records them"
    if status.cases.difficult:
        return "`tuner retry --difficult` gives the difficult cases another round"
    return "`tuner dataset add FILE` adds more cases to learn from"


def tally(counts: Counts) -> str:
    """Say how many train cases are in each state."""
    return ", ".join(f"{getattr(counts, state):,} {state}" for state in STATES)


def show_health(terminal: Terminal, health: Health) -> None:
    terminal.field("Run", *_headline(health))
    if health.message:
        terminal.field("", (clip(health.message, 400), "dim"))
    if death := health.death:
        if death.cause in ("killed", "memory") and health.pulse and health.pulse.memory_mb:
            terminal.field("", f"By its last heartbeat it had held up to {health.pulse.memory_mb:,} MB.")
        terminal.field("", death.advice)
        for number, line in enumerate(death.tail):
            terminal.field("" if number else "Output", (line, "dim"))


def _next_for_run(health: Health) -> str | None:
    """Suggest what to do, if the state of the run decides that."""
    if health.state == "blocked":
        return "mend the cause; `tuner start --unblock` then goes on with the run"
    if health.state == "stalled" and health.pulse:
        return f"`tuner stop` ends the run, which is process {health.pulse.pid}; it can be resumed"
    if health.state == "paused":
        return "`tuner start` goes on learning; `tuner start --finish` ends the run with its proof"
    if health.state == "idle":
        return "`tuner dataset add FILE` adds cases, `tuner prove` proves the run so far, `tuner pause` stops it"
    if health.running:
        return "`tuner status --watch` follows the run, `tuner report` shows it in a browser, `tuner stop` ends it"
    if health.message and health.state in ("new", "finished"):
        return "mend the cause, and run `tuner start` again"
    return "`tuner start` goes on with the run" if health.state in ("dead", "stopped") else None


def _headline(health: Health) -> list[Span]:
    state, pulse = (health.state, _STYLES.get(health.state, "")), health.pulse
    if health.death:
        ago = f" Its last heartbeat was {_ago(pulse.heartbeat)}." if pulse else ""
        return [state, f". {health.death.sentence}{ago}"]
    if pulse and health.state == "stalled":
        return [state, f" at {pulse.where}: last progress {_ago(pulse.moved)}, last heartbeat {_ago(pulse.heartbeat)}"]
    if pulse and health.state == "running":
        left = f", about {duration(pulse.seconds_left)} left" if pulse.seconds_left else ""
        return [state, f": {pulse.where}{left}"]
    if health.message and health.state in ("new", "finished"):
        return [("the last `tuner start` ended in an error", "bold red")]
    notes = {"idle": ": waiting for cases to learn from", "waiting": " for approval", "stopped": " before its proof"}
    return ["none yet"] if health.state == "new" else [state, notes.get(health.state, "")]


def _ago(moment: datetime) -> str:
    return f"{duration(max((datetime.now(UTC) - moment).total_seconds(), 0))} ago"


def follow(terminal: Terminal, statuses: Iterable[Status]) -> Status | None:
    """Show each status, as a panel on a terminal or a line in a pipe. Return the last, which is left in full."""
    last = _redrawing(terminal, statuses) if terminal.is_live else _line_by_line(terminal, statuses)
    if last:
        show_status(terminal, last)
    return last


def _redrawing(terminal: Terminal, statuses: Iterable[Status]) -> Status | None:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    status = None
    with Live(console=terminal.console, transient=True, auto_refresh=False) as live:
        for status in statuses:
            page = Terminal(text := StringIO())
            page.console = Console(file=text, force_terminal=True, width=terminal.console.width, highlight=False)
            show_status(page, status)
            live.update(Text.from_ansi(text.getvalue()), refresh=True)
    return status


def _line_by_line(terminal: Terminal, statuses: Iterable[Status]) -> Status | None:
    status, shown, then = None, None, 0.0
    for status in statuses:
        doing = status.state, status.version, status.pulse and (status.pulse.phase, status.pulse.task)
        is_due = status.state == "running" and time.monotonic() - then >= _QUIET_SECONDS
        if status.running and (doing != shown or is_due):
            show_health(terminal, status)
            shown, then = doing, time.monotonic()
    return status
