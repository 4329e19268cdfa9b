"""Shows where a project and its run stand, once or for as long as the run goes on."""

from __future__ import annotations

import time
from collections.abc import Iterable
from datetime import UTC, datetime
from io import StringIO
from typing import TYPE_CHECKING

from tuner.core.text import clip, count
from tuner.report.comparing import show_proof
from tuner.report.money import spend
from tuner.report.terminal import Span, Terminal, duration

if TYPE_CHECKING:
    from tuner.loop.watch.health import Health
    from tuner.project.status import Status

STATES = ("completed", "difficult", "failed", "pending")
_LEFT = (("difficult", "still missed after tuning"), ("failed", "hit an error"), ("pending", "still to do"))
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
    terminal.field("Train", tally(status))
    if status.last_proof:
        show_proof(terminal, status.last_proof)
    if old := status.outdated_proof:
        said = f": the test cases or graders of {old['first']} → {old['last']} have changed, or can no longer prove."
        terminal.field("Proof", ("out of date", "bold yellow"), said)
        terminal.field("", f"Run `tuner start --baseline {old['first']}` to make a new one.")
    if len(status.classes) > 1 and not (status.goal and status.cases.pending):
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
        then = "" if status.running else " Then run `tuner start` to resume."
        return f"{status.waiting} is waiting for your approval. Decide with `tuner approve` or `tuner review`.{then}"
    if step := _next_for_run(status):
        return f"{step} {go_back(status)}" if status.restore_to and not status.running else step
    if not any(status.splits.values()):
        return "Run `tuner dataset add FILE` to add cases."
    if status.splits["ungradable"] == sum(status.splits.values()):
        return "Run `tuner review` to give the cases an answer or a rubric."
    if status.restore_to:
        return go_back(status)
    if status.goal and status.cases.pending and not status.edited:
        return "Run `tuner export` to use this version, or `tuner start` to tune it for a higher score."
    if status.cases.pending or status.cases.failed:
        return f"Run `tuner start` to {'tune on the pending' if status.cases.pending else 'retry the failed'} cases."
    if status.edited:
        return "Run `tuner eval` to score your edits, or `tuner snapshot` to save them as a version."
    if status.cases.difficult:
        return "Run `tuner retry --difficult` to give the difficult cases another round."
    return "Run `tuner dataset add FILE` to add more cases to learn from."


def go_back(status: Status) -> str:
    """Say that a search left an unproven model in place, and how to undo that."""
    doubt = f"{status.version} is in place, but has not been shown to be within the margin."
    return f"{doubt} Run `tuner restore {status.restore_to}` to go back."


def tally(status: Status) -> str:
    """Say how many train cases are in each state."""
    if (counts := status.cases).pending and status.goal:
        return f"The last run was a search by {status.goal}, which doesn't work through the train cases."
    if not (total := sum(getattr(counts, state) for state in STATES)):
        return "There are no train cases."
    if counts.pending == total:
        return f"Tuning has yet to go through the {count(total, 'train case')} (pending)."
    sentences = [f"{counts.completed:,} of {count(total, 'train case')} passed."]
    sentences += [f"{number:,} {words} ({state})." for state, words in _LEFT if (number := getattr(counts, state))]
    return " ".join(sentences)


def show_health(terminal: Terminal, health: Health) -> None:
    terminal.field("Run", *_headline(health))
    if health.message:
        terminal.field("", (clip(health.message, 400), "dim"))
    if death := health.death:
        if death.cause in ("killed", "memory") and (pulse := health.pulse) and pulse.at_work and pulse.memory_mb:
            terminal.field("", f"It had used up to {pulse.memory_mb:,} MB of memory.")
        terminal.field("", death.advice)
        for number, line in enumerate(death.tail):
            terminal.field("" if number else "Output", (line, "dim"))


def _next_for_run(health: Health) -> str | None:
    """Suggest what to do, if the state of the run decides that."""
    if health.state == "blocked":
        return "Fix the cause, and then run `tuner start --unblock` to resume."
    if health.state == "stalled" and health.pulse:
        return f"Run `tuner stop` to end the run (process {health.pulse.pid}). You can resume it later."
    if health.state == "paused":
        return "Run `tuner start` to resume, or `tuner start --finish` to end the run with its proof."
    if health.state == "idle":
        return "Add cases with `tuner dataset add FILE`, test the gain with `tuner prove`, or stop with `tuner pause`."
    if health.running:
        return "Follow the run with `tuner status --watch` or `tuner report`, or end it with `tuner stop`."
    if health.message and health.state in ("new", "finished"):
        return "Fix the cause, and then run `tuner start` again."
    return "Run `tuner start` to resume the run." if health.state in ("dead", "stopped") else None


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
    notes = {"idle": ": waiting for cases to learn from", "waiting": " for approval", "stopped": " before it finished"}
    return ["not started yet"] if health.state == "new" else [state, notes.get(health.state, "")]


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
