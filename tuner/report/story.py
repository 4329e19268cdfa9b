"""A case's tries on a terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tuner.core.text import clip, count
from tuner.report.terminal import Terminal

if TYPE_CHECKING:
    from tuner.core.messages import Message
    from tuner.loop.story import CaseStory, ShownTry

_WIDTH = 400


def show_story(terminal: Terminal, story: CaseStory, *, full: bool = False) -> None:
    case = story.case
    facts = [f"revision {case.rev}", case.split, *filter(None, [case.class_]), story.state]
    terminal.line((case.id, "bold"), (f"  {', '.join(dict.fromkeys(facts))}", "dim"))
    terminal.field("input", _text(case.text, full))
    if case.answer is not None:
        terminal.field("expected", _text(case.answer, full))
    for round in story.rounds:
        changed = "" if round.key == case.key else f" (of revision {round.rev})"
        terminal.field(f"round {round.number}", f"{round.state}{': ' if round.why else ''}{round.why}{changed}")
    for note in story.notes:
        terminal.field("note", note.text)
    for number, result in enumerate(story.tries, 1):
        terminal.line()
        _show_try(terminal, number, result, full)
    if not story.tries:
        terminal.line(("It has not been run on this machine.", "dim"))


def _show_try(terminal: Terminal, number: int, result: ShownTry, full: bool) -> None:
    word, style = ("failed", "red") if result.failed else ("passed", "green") if result.passed else ("missed", "yellow")
    score = f" with {result.value:.2f}" if 0 < result.value < 1 else ""
    round = f", {result.draw.replace('-', ' ')}" if result.draw.startswith("round") else ""
    details = f"  {result.stage}{round}, revision {result.rev}, {count(result.usage.tokens, 'token')}"
    terminal.line((f"try {number} on {result.version}: ", "bold"), (word + score, style), (details, "dim"))
    turns = result.trajectory.turns
    first_reply = next((n for n, message in enumerate(turns) if message.role == "assistant"), len(turns))
    for message in result.trajectory.messages if full else turns[first_reply:]:
        _show_message(terminal, message, full)
    if result.trajectory.finish == "length":
        terminal.field("", ("cut off at `max_tokens`", "yellow"))
    terminal.field("  error" if result.failed else "  feedback", _text(result.feedback, full))


def _show_message(terminal: Terminal, message: Message, full: bool) -> None:
    if message.text or not message.tool_calls:
        terminal.field(f"  {'reply' if message.role == 'assistant' else message.role}", _text(message.text, full))
    for call in message.tool_calls:
        terminal.field("  calls", (call.name, "cyan"), f" {_text(call.arguments, full)}")


def _text(text: str, full: bool) -> str:
    return text if full else clip(text, _WIDTH)
