"""Shows a paired comparison or a proof on a terminal."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tuner.core.text import clip, count, money, some
from tuner.report.money import spend
from tuner.report.scores import bound, interval, score, scores
from tuner.report.terminal import Span, Terminal, percent, points

if TYPE_CHECKING:
    from tuner.evaluation.breakdown import Change, Labelling, Labels
    from tuner.evaluation.effort import Effort
    from tuner.evaluation.proof import Proof
    from tuner.project.compare import Comparison

VERDICT_STYLES = {"better": "bold green", "worse": "bold red", "unproven": "bold yellow"}
_LISTED = 8
_ROWS = 12
_WIDEST_MATRIX = 10


def show_comparison(terminal: Terminal, result: Comparison, *, full: bool = False) -> None:
    terminal.field("Verdict", (result.verdict, VERDICT_STYLES[result.verdict]), f": {scores(result.model_dump())}")
    terminal.field("", interval(dict(result)))
    terminal.field("", (result.note or _significance(result.p, result.alpha, result.number), "dim"))
    if not result.counted and result.split != "test" and result.p <= result.alpha and result.verdict != "worse":
        terminal.field("", ("--split test compares on those, and counts as a proof", "dim"))
    if result.margin is not None:
        terminal.field("Margin", *margin_answer(dict(result)))
    if result.trials > 1:
        terminal.field("Trials", f"{result.trials} a case; they disagreed on {count(len(result.noisy), 'case')}")
    if result.units < result.cases:
        terminal.field("Groups", f"the cases count as {count(result.units, 'piece', 'pieces')} of evidence")
    for title, ids, style in (("Gained", result.gained, "green"), ("Lost", result.lost, "red")):
        terminal.field(title, (f"{len(ids):,}", style), f": {some(ids, len(ids) if full else _LISTED)}" if ids else "")
    if result.unresolved:
        terminal.field("Missing", (f"could not be run, and counted against it: {some(result.unresolved)}", "yellow"))
    if len(result.classes) > 1:
        show_changes(terminal, "class", result.classes, result, full=full)
    if result.fields:
        show_changes(terminal, "field", result.fields, result, full=full)
    if result.labels:
        _show_labels(terminal, result, result.labels, full)
    terminal.line()
    columns = ["calls", "tokens in", "tokens out", "cost per 1,000", "median", "95th percentile"]
    rows = [[result.first, *_effort(result.effort.before)], [result.last, *_effort(result.effort.after)]]
    terminal.table(["a try of", *columns], rows, right=columns)
    for label, took in ((result.first, result.effort.before), (result.last, result.effort.after)):
        if took.handed_on is not None:
            terminal.line(f"{label} is a cascade, and handed on {percent(took.handed_on)} of the cases.")
    terminal.line()
    terminal.line((f"Spent {spend(result.usage)}.", "dim"))


def show_proof(terminal: Terminal, proof: Mapping[str, Any]) -> None:
    """Show a proof's verdict, scores and test. It is given as plain data, since `status` reads it from the log."""
    cases = count(proof["cases"], "test case" if proof["split"] == "test" else "case")
    verdict = (proof["verdict"], VERDICT_STYLES[proof["verdict"]])
    if proof["low"] == proof["high"]:
        alone = score(proof["after"], cases, (proof.get("passed") or {}).get("after"))
        terminal.field("Proof", verdict, f": {proof['note']}. {proof['last']} scores {alone}.")
        return
    # A search asks whether the score has held, so `unproven`, which is about a gain, would read as a failure.
    searched = bool(proof.get("effort") and proof.get("margin"))
    if searched:
        terminal.field("Margin", *margin_answer(proof))
    quiet = searched and proof["verdict"] == "unproven"
    terminal.field("Score" if searched else "Proof", *(() if quiet else (verdict, ": ")), scores(proof))
    terminal.field("", interval(proof))
    test = proof["note"] or ("" if quiet else _significance(proof["p"], proof["alpha"], proof["number"]))
    moved = f"{count(len(proof['gained']), 'case')} improved and {len(proof['lost']):,} got worse"
    terminal.field("", (f"{moved} ({test})." if test else f"{moved}.", "dim"))
    if proof["unresolved"]:
        missing = some(proof["unresolved"], _LISTED)
        terminal.field("", (f"Some cases could not be run, and counted against it: {missing}.", "yellow"))
    if proof.get("margin") and not searched:
        terminal.field("Margin", *margin_answer(proof))


def _significance(p: float, alpha: float, number: int = 1) -> str:
    which = f"proof {number} on these cases" if number > 1 else "a proof"
    return f"p = {p:.2g}; {which} needs {alpha:.2g} or less"


def margin_answer(proof: Mapping[str, Any]) -> list[Span]:
    """Say whether a proof that was given a margin shows the drop to be smaller."""
    from tuner.evaluation.margin import fewest_cases

    width = f"{proof['margin'] * 100:g} point{'' if proof['margin'] == 0.01 else 's'}"
    claim = f"{proof['last']} is less than {width} below {proof['first']}"
    test = f" ({_significance(proof['p_margin'], proof['alpha'])})"
    if proof["within_margin"]:
        return [("shown", "bold green"), f": {claim}{test}"]
    if proof["verdict"] == "worse":
        return [("not shown", "bold red"), f": {proof['last']} scores worse than {proof['first']}"]
    why = test if proof["p_margin"] > proof["alpha"] else ", since this is no proof"
    if proof["cases"] < (fewest := fewest_cases(proof["margin"], proof["alpha"])):
        why += f". Even two systems that agree on every case need over {fewest - 1:,} cases for that"
    return [("not shown", "bold yellow"), f" that {claim}{why}"]


def worst_first(changes: Mapping[str, Change]) -> list[tuple[str, Change]]:
    return sorted(changes.items(), key=lambda item: item[1].after - item[1].before)


def change_cells(change: Change) -> list[str]:
    """Return the cells of a row: cases, before, after, the change and its interval."""
    moved, bounds = points(change.after - change.before), f"{bound(change.low)} to {bound(change.high)}"
    return [f"{change.cases:,}", percent(change.before), percent(change.after), moved, bounds]


def show_changes(terminal: Terminal, what: str, changes: Mapping[str, Change], proof: Proof, *, full: bool) -> None:
    """Draw a table of the change by class or field. Where they are too many, it has those that moved most."""
    moved = sorted(changes, key=lambda name: -abs(changes[name].after - changes[name].before))
    shown = {name: changes[name] for name in (moved if full else moved[:_ROWS])}
    columns = ["cases", clip(proof.first, 12), clip(proof.last, 12), "change", "95% interval"]
    terminal.line()
    rows = [[clip(name, 32) or "(none)", *change_cells(change)] for name, change in worst_first(shown)]
    terminal.table([what, *columns], rows, right=columns)
    _more(terminal, len(changes) - len(shown))


def _show_labels(terminal: Terminal, proof: Proof, labels: Labels, full: bool) -> None:
    terminal.line()
    terminal.field("Macro-F1", f"{proof.first} {labels.before.macro_f1:.3f} → {proof.last} {labels.after.macro_f1:.3f}")
    sides = labels.before, labels.after
    given = {said for side in sides for row in side.confusion.values() for said in row}
    names = [*labels.after.confusion, *sorted(given - labels.after.confusion.keys())]
    if len(names) <= _WIDEST_MATRIX:
        for label, side in zip((proof.first, proof.last), sides, strict=True):
            _show_matrix(terminal, label, side, names)
        return
    cells = sorted({(row, said) for side in sides for row, counts in side.confusion.items() for said in counts})
    wrong = [(row, said, [side.confusion[row].get(said, 0) for side in sides]) for row, said in cells if row != said]
    wrong.sort(key=lambda cell: cell[2][::-1], reverse=True)
    if shown := wrong if full else wrong[:_ROWS]:
        terminal.line()
        rows = [[clip(row, 30), clip(said, 30), *map(str, tries)] for row, said, tries in shown]
        terminal.table(["expected", "given", proof.first, proof.last], rows, right=[proof.first, proof.last])
        _more(terminal, len(wrong) - len(shown))


def _show_matrix(terminal: Terminal, label: str, side: Labelling, names: list[str]) -> None:
    def cell(expected: str, said: str) -> Span:
        tries = side.confusion[expected].get(said, 0)
        return (str(tries), "green" if said == expected else "red") if tries else ("·", "dim")

    numbers = [str(number) for number in range(1, len(names) + 1)]
    # Columns go by the rows' numbers, which keeps the matrix narrow. Only a label that has no row is spelt out.
    columns = [n if name in side.confusion else clip(name, 10) for n, name in zip(numbers, names, strict=True)]
    rows = [
        [f"{number} {clip(expected, 28)}", *(cell(expected, said) for said in names), f"{side.f1[expected]:.2f}"]
        for number, expected in zip(numbers, side.confusion, strict=False)
    ]
    terminal.line()
    terminal.table([f"expected ↓, {label} gave →", *columns, "F1"], rows, right=[*columns, "F1"])


def _effort(effort: Effort) -> list[str]:
    cost = "no price" if effort.cost is None else money(effort.cost * 1000)
    times = [f"{seconds:.2f} s" for seconds in (effort.median_seconds, effort.p95_seconds)]
    return [f"{effort.calls:.1f}", f"{effort.input_tokens:,.0f}", f"{effort.output_tokens:,.0f}", cost, *times]


def _more(terminal: Terminal, number: int) -> None:
    if number:
        terminal.line((f"and {number:,} more; --full shows them", "dim"))
