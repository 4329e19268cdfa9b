"""Shows the story of a case or a candidate on a terminal."""

from __future__ import annotations

from textwrap import indent
from typing import TYPE_CHECKING

from tuner.core.text import clip, count, some
from tuner.report.terminal import Terminal
from tuner.report.versions import show_diff

if TYPE_CHECKING:
    from tuner.core.case import Case
    from tuner.core.messages import Message
    from tuner.core.protocols import Candidate
    from tuner.project.show import CandidateStory, CaseStory, ShownAnalysis, ShownTry

_WIDTH = 400
_LISTED = 8
_STATES = {"kept": "green", "rejected": "yellow"}


def show_case(terminal: Terminal, story: CaseStory, *, full: bool = False) -> None:
    case = story.case
    facts = [f"revision {case.rev}", case.split, *filter(None, [case.class_]), story.state]
    terminal.line((case.id, "bold"), (f"  {', '.join(dict.fromkeys(facts))}", "dim"))
    terminal.field("input", _text(case.text, full))
    if case.answer is not None:
        terminal.field("expected", _text(case.answer, full))
    for round in story.rounds:
        changed = "" if round.key == case.key else f" (of revision {round.rev})"
        why = round.why or {"parked": round.outage or round.waits, "failed": round.feedback}.get(round.state)
        terminal.field(f"round {round.number}", f"{round.state}{f': {why}' if why else ''}{changed}")
    for note in story.notes:
        terminal.field("note", note.text)
    phases, untold = any(result.phase == "mem" for result in story.tries), list(story.analyses)
    candidates = {candidate.label: candidate for candidate in story.candidates}
    for number, result in enumerate(story.tries, 1):
        terminal.line()
        _show_try(terminal, number, result, case, full, phases)
        for analysis in [a for a in untold if (a.system, a.draw, a.key) == (result.system, result.draw, result.key)]:
            untold.remove(analysis)
            _show_analysis(terminal, "  analysis", analysis, full)
            for label in analysis.led_to:
                _show_mention(terminal, "  led to", candidates.pop(label))
    if candidates:
        terminal.line()
    for number, candidate in enumerate(candidates.values()):
        _show_mention(terminal, "" if number else "behind", candidate)
    if not story.tries:
        terminal.line(("It has not been run on this machine.", "dim"))


def show_candidate(terminal: Terminal, story: CandidateStory, *, full: bool = False) -> None:
    terminal.line((story.name, "bold"), (f"  {story.lever}, on {story.on}", "dim"))
    terminal.field("edit", story.summary)
    terminal.field("outcome", (_outcome(story), _STATES.get(story.state, "")), f": {story.why}" if story.why else "")
    lists = {"made for": story.cases, "mended": story.mended, "broke": story.broke}
    for title, ids in (lists | {"gate won": story.gained, "gate lost": story.lost}).items():
        if ids:
            terminal.field(title, some(ids, len(ids) if full else _LISTED))
    for other in story.relatives:
        merges = "merges" if other.number in story.parts else "part of" if story.number in other.parts else ""
        _show_mention(terminal, merges or ("builds on" if other.number == story.builds_on else "led to"), other)
    for analysis in story.analyses[: None if full else _LISTED]:
        terminal.line()
        terminal.line((analysis.case, "bold"))
        _show_analysis(terminal, "  analysis", analysis, full)
    terminal.line()
    if story.diff and story.diff.files:
        show_diff(terminal, story.diff, full=full)
    else:
        terminal.line(("It changed no file." if story.diff else "Its files are not on this machine.", "dim"))


def _outcome(candidate: Candidate) -> str:
    return f"kept as {candidate.version}" if candidate.version else candidate.state


def _show_mention(terminal: Terminal, title: str, candidate: Candidate) -> None:
    # A part that was kept is `dropped` as a candidate of its own, which would read as its opposite.
    outcome = candidate.why if candidate.state == "dropped" else f"{_outcome(candidate)}: {candidate.why}".rstrip(": ")
    terminal.field(title, (candidate.label, "cyan"), f" {clip(candidate.summary, 120)} ", (f"({outcome})", "dim"))


def _show_analysis(terminal: Terminal, title: str, analysis: ShownAnalysis, full: bool) -> None:
    terminal.field(title, (analysis.kind.replace("_", " "), "magenta"), f": {_text(analysis.cause, full)}")
    if analysis.edit:
        terminal.field("  suggests", _text(analysis.edit, full))


def _show_try(terminal: Terminal, number: int, result: ShownTry, case: Case, full: bool, phases: bool) -> None:
    from tuner.core.transcript import transcript

    word, style = ("failed", "red") if result.failed else ("passed", "green") if result.passed else ("missed", "yellow")
    score = f" with {result.value:.2f}" if 0 < result.value < 1 else ""
    round = f", {result.draw.partition('+')[0].replace('-', ' ')}" if result.draw.startswith("round") else ""
    phase = f", {result.phase}" if phases else ""
    details = f"  {result.stage}{phase}{round}, revision {result.rev}, {count(result.usage.tokens, 'token')}"
    terminal.line((f"try {number} on {result.version}: ", "bold"), (word + score, style), (details, "dim"))
    if "calls" in result.trajectory.state or "stderr" in result.trajectory.state:
        terminal.line(indent(transcript(result.trajectory, limit=None if full else _WIDTH), "  "))
    else:
        _show_turns(terminal, result, case, full)
    if result.trajectory.finish == "length":
        terminal.field("", ("cut off at `max_tokens`", "yellow"))
    terminal.field("  error" if result.failed else "  feedback", _text(result.feedback, full))


def _show_turns(terminal: Terminal, result: ShownTry, case: Case, full: bool) -> None:
    from tuner.core.episodes import is_episode

    turns = result.trajectory.turns
    first_reply = next((n for n, message in enumerate(turns) if message.role == "assistant"), len(turns))
    if is_episode(case) and first_reply and not full:  # Its first observation was joined to the input.
        terminal.field("  observed", _text(turns[first_reply - 1].text.removeprefix(case.text).strip(), full))
    first = -result.trajectory.start if full else first_reply
    for place, message in enumerate(result.trajectory.messages if full else turns[first_reply:], first):
        if thinking := result.trajectory.thinking.get(place):
            terminal.field("  thinking", (_text(thinking, full), "dim"))
        _show_message(terminal, message, full)
    for title, key in (("  recalled", "recalled"), ("  noted", "memory")):
        if isinstance(notes := result.trajectory.state.get(key), list) and notes:
            terminal.field(title, _text(" | ".join(map(str, notes)), full))


def _show_message(terminal: Terminal, message: Message, full: bool) -> None:
    if message.text or not message.tool_calls:
        terminal.field(f"  {'reply' if message.role == 'assistant' else message.role}", _text(message.text, full))
    for call in message.tool_calls:
        terminal.field("  calls", (call.name, "cyan"), f" {_text(call.arguments, full)}")


def _text(text: str, full: bool) -> str:
    return text if full else clip(text, _WIDTH)
