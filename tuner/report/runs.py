"""Shows the outcome of `start`, `eval` and `retry` on a terminal."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tuner.core.text import clip, count, some
from tuner.report.comparing import show_proof
from tuner.report.frontier import show_frontier, show_saving
from tuner.report.money import spend
from tuner.report.status import go_back, next_step, show_health, tally
from tuner.report.terminal import Terminal, duration, percent

if TYPE_CHECKING:
    from tuner.loop.search.state import Frontier
    from tuner.project.eval import Evaluation
    from tuner.project.retry import RetryPlan
    from tuner.project.start import Summary
    from tuner.project.status import Status

_LISTED = 8
_CLASSES = 20
_RESUME = "Run `tuner start` to resume the search. To leave a model out, add --models with the others."


def show_summary(terminal: Terminal, summary: Summary) -> None:
    if summary.ending == "blocked":
        show_health(terminal, summary)
        terminal.field("Next", next_step(summary))
        return
    if summary.frontier:
        _show_search(terminal, summary, summary.frontier)
        return
    if summary.ending == "nothing to do":
        terminal.line(f"Nothing to do: {summary.version} has already been tuned on every train case.")
    terminal.line()
    kept = [candidate for candidate in summary.candidates if candidate.version]
    for number, candidate in enumerate(kept):
        terminal.field("" if number else "Kept", (f"{candidate.version}", "bold"), f" {candidate.summary}")
        terminal.field("", (f"In validation it {candidate.why}.", "dim"))
        if candidate.audit:
            terminal.field("", (candidate.audit, "dim"))
    if not kept:
        decided = sum(candidate.state in ("rejected", "dropped") for candidate in summary.candidates)
        tried = f" tuner tried {count(decided, 'candidate')}." if decided else ""
        terminal.field("Kept", f"No change {'was kept' if summary.proof else 'has been kept so far'}.{tried}")
    if summary.proof:
        show_proof(terminal, summary.proof.model_dump())
    terminal.field("Train", tally(summary))
    _show_troubles(terminal, "Difficult", [([case.id], case.feedback, case.why) for case in summary.difficult])
    failed = _by_cause((case.id, case.feedback) for case in summary.failed)
    _show_troubles(terminal, "Failed", [(ids, cause, "") for cause, ids in failed.items()])
    terminal.field("Spent", f"{spend(summary.usage)}, {duration(summary.seconds)}")
    if summary.stale_threshold:
        terminal.field("Cascade", "Its threshold was chosen before these changes. Run `tuner cascade` to fit it again.")
    steps = [] if summary.ending in ("stopped", "unfinished") else _after_proof(summary)
    for number, step in enumerate([*steps, *([next_step(summary)] if _has_next(summary) or not steps else [])]):
        terminal.field("" if number else "Next", step)


def _show_search(terminal: Terminal, summary: Summary, frontier: Frontier) -> None:
    if summary.ending == "nothing to do":
        terminal.line(f"Nothing to do: this search has already been made. You are on {summary.version}.")
    show_frontier(terminal, frontier)
    proof, steps = summary.proof, [go_back(summary)] if summary.restore_to else []
    if proof:
        show_proof(terminal, proof.model_dump())
    if proof and proof.effort and frontier.version:
        show_saving(terminal, frontier, proof.effort)
        if not (proof.within_margin or summary.restore_to):  # The files have changed since the model did.
            steps.append(f"Run `tuner restore {proof.first}` to go back.")
        steps.append(_see_changes(proof.first, proof.last))
    if proof and frontier.closest:
        steps.append(f"Run `tuner show {frontier.closest}` to see the closest. It may pass with a wider --margin.")
    if not frontier.complete:
        resume = "Run `tuner start` to finish the proof." if frontier.version else _RESUME
        steps.append("Run the same command to try the rest." if proof else resume)
    terminal.field("Spent", f"{spend(summary.usage)}, {duration(summary.seconds)}")
    for number, step in enumerate(steps):
        terminal.field("" if number else "Next", step)


def show_evaluation(terminal: Terminal, result: Evaluation) -> None:
    errors = f", {count(result.errors, 'error')}" if result.errors else ""
    passed = f" on {result.split}: {result.passed:,} of {count(result.cases, 'case')} passed{errors}"
    terminal.line(
        (result.version, "bold"),
        " has a mean score of " if result.partial else " scores ",
        (percent(result.score), "bold"),
        passed,
    )
    if result.handed_on is not None:
        terminal.line(f"The cascade handed on {percent(result.handed_on)} of them.")
    if len(result.classes) > 1:
        terminal.line()
        worst = sorted(result.classes.items(), key=lambda item: item[1].score or 0)[:_CLASSES]
        rows = [[name or "(none)", f"{t.passed}/{t.cases}", percent(t.score)] for name, t in worst]
        columns = ["passed", "mean score" if result.partial else "score"]
        terminal.table(["class", *columns], rows, right=columns)
        terminal.more(len(result.classes) - _CLASSES, "classes")
    terminal.line()
    failed = _by_cause((fault.id, fault.feedback) for fault in result.faults if fault.score is None)
    lines = [(ids, cause, "", "red") for cause, ids in failed.items()]
    lines += [([miss.id], miss.feedback, miss.input, "yellow") for miss in result.faults if miss.score is not None]
    for ids, feedback, asked, style in lines[:_LISTED]:
        terminal.line((some(ids, 2), style), f"  {clip(feedback, 160)}")
        if asked:
            terminal.line((f"  Input: {asked}", "dim"))
    terminal.more(sum(len(ids) for ids, *_ in lines[_LISTED:]), "cases")
    terminal.line((f"Spent {spend(result.usage)}.", "dim"))


def show_retry_plan(terminal: Terminal, plan: RetryPlan) -> None:
    for skip in plan.skip[: _LISTED * 2]:
        terminal.line((f"Skipping {skip.id}: {skip.why}.", "yellow"))
    terminal.more(len(plan.skip) - _LISTED * 2, "cases")
    if plan.take:
        terminal.line(f"{count(len(plan.take), 'difficult case')}: {some(plan.take, _LISTED)}")
        terminal.line(f"Their last round took about {count(plan.tokens, 'token')}. Testing changes costs extra.")
    else:
        terminal.line("Nothing to retry.")


def _by_cause(failures: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Group failed cases by their feedback, since an outage fails many in the same words."""
    ids = defaultdict(list)
    for id, cause in failures:
        ids[cause].append(id)
    return ids


def _show_troubles(terminal: Terminal, title: str, troubles: Sequence[tuple[list[str], str, str]]) -> None:
    for number, (ids, feedback, why) in enumerate(troubles[:_LISTED]):
        reason = (f" ({clip(why, 160)})" if why else "", "dim")
        terminal.field("" if number else title, (some(ids, 2), "bold"), f": {clip(feedback, 160)}", reason)
    if more := sum(len(ids) for ids, _, _ in troubles[_LISTED:]):
        terminal.field("", (f"and {more:,} more; --json lists them", "dim"))


def _after_proof(summary: Summary) -> list[str]:
    proof, steps = summary.proof, []
    if proof and proof.first != proof.last:
        steps.append(_see_changes(proof.first, proof.last))
    if proof and proof.verdict == "worse" and not summary.baseline:
        steps.append(f"Run `tuner restore {proof.first}` to go back.")
    if summary.candidates and all(candidate.state != "kept" for candidate in summary.candidates):
        steps.append(f"Run `tuner show {summary.candidates[-1].label}` to see why that candidate was not kept.")
    if summary.difficult:
        steps.append(f"Run `tuner show {shlex.quote(summary.difficult[0].id)}` to read the replies to that case.")
    return steps


def _see_changes(first: str, last: str) -> str:
    return f"Run `tuner diff {first} {last}` to see what changed, or `tuner report` for the whole run."


def _has_next(status: Status) -> bool:
    return bool(status.cases.pending or status.cases.failed or status.cases.difficult)
