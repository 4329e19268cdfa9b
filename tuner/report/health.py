"""How a run is faring, on a terminal."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from tuner.core.text import clip
from tuner.report.terminal import Span, Terminal, duration

if TYPE_CHECKING:
    from tuner.loop.watch.health import Health

_STYLES = {"running": "green", "stalled": "bold yellow", "dead": "bold red", "blocked": "bold red"}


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


def next_for(health: Health) -> str | None:
    """What to do, if the state of the run decides that."""
    if health.state == "blocked":
        return "mend the cause; `tuner start --unblock` then goes on with the run"
    if health.state == "stalled" and health.pulse:
        return f"`tuner stop` ends the run, or failing that `kill -9 {health.pulse.pid}`; it can be resumed"
    if health.state == "paused":
        return "`tuner start` goes on learning; `tuner start --finish` ends the run with its proof"
    if health.state == "idle":
        return "`tuner dataset add FILE` adds cases, `tuner prove` proves the run so far, `tuner pause` stops it"
    if health.running:
        return "`tuner status --watch` follows the run, `tuner report` shows it in a browser, `tuner stop` ends it"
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
    notes = {"idle": ": waiting for cases to learn from", "stopped": " before its proof"}
    return ["none yet"] if health.state == "new" else [state, notes.get(health.state, "")]


def _ago(moment: datetime) -> str:
    return f"{duration(max((datetime.now(UTC) - moment).total_seconds(), 0))} ago"
