"""Shows an experiment on a terminal: its plan, and its results."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from tuner.core.text import count, some
from tuner.report.money import spend
from tuner.report.terminal import Span, Terminal, duration, percent, points, styled

if TYPE_CHECKING:
    from tuner.experiments.overlap import Overlap
    from tuner.experiments.results import Estimate, Results, Row, Training
    from tuner.experiments.study import Preview, Report

_STANDINGS = {"strong": "green", "middling": "yellow", "weak": "red"}


def show_preview(terminal: Terminal, preview: Preview) -> None:
    rows = [
        [
            arm.condition,
            ", ".join(arm.levers) or "-",
            f"{arm.train_cases:,}" if arm.levers else "-",
            f"{arm.done} of {len(preview.seeds)}",
            ", ".join(arm.trained_under) or "-",
        ]
        for arm in preview.arms
    ]
    terminal.table(["condition", "lever", "train cases", "seeds done", "trained under"], rows, right=["train cases"])
    terminal.line()
    terminal.field("Plan", f"{preview.plan}, on {preview.version}; {'' if preview.frozen else 'not yet '}frozen")
    background = f", and {count(preview.background, 'background case')}" if preview.background else ""
    terminal.field("Scored", f"{count(preview.cases, 'case')} under {', '.join(preview.frames)}{background}")
    terminal.field("To run", f"up to {count(preview.tries, 'try', 'tries')}, beside training and retraining")
    _show_overlap(terminal, preview.overlap)
    for warning in preview.warnings:
        terminal.line((warning, "yellow"))


def show_experiment(terminal: Terminal, report: Report) -> None:
    if report.question:
        terminal.line((report.question.strip(), "bold"))
        terminal.line()
    _show_cells(terminal, report)
    rows = [[name, *(_score(report.row(name, frame), report) for frame in report.frames)] for name in report.conditions]
    _table(terminal, ["condition", *report.frames], rows, 1)
    level = f"{100 * (1 - report.alpha):g}% intervals over {count(report.cases, 'case')}"
    marked = " * marks a frame that was trained under." if any(row.trained for row in report.rows) else ""
    terminal.line((f"{level} and {count(len(report.seeds), 'seed')}.{marked}", "dim"))
    terminal.line()
    _show_contrasts(terminal, report)
    for sentence in [*report.cautions, *report.warnings]:
        terminal.line((sentence, "yellow"))
    _show_overlap(terminal, report.overlap)
    terminal.field("Spent", f"{spend(report.usage)}, {duration(report.seconds)}")
    terminal.field("Results", f"{_short(report.files['json'])} and {_short(report.files['svg'])}")


def _show_cells(terminal: Terminal, results: Results) -> None:
    cells = [cell for cell in results.cells if cell.standing != "untrained"]
    if not cells:
        return
    background = ["background"] if any(cell.background for cell in cells) else []
    figures = ["seed", "strength", *results.frames, *background]
    rows = [_cell(cell, results)[: len(figures) + 2] for cell in cells]
    _table(terminal, ["cell", *figures[:2], "check", *figures[2:]], rows, 2, figures)
    for cell in cells:
        if cell.effort == 1 and cell.untouched:
            terminal.line((f"{cell.condition}, seed {cell.seed}: {cell.summary}.", "yellow"))
    if not all(cell.counted for cell in cells):
        terminal.line(("A training in brackets is not counted below.", "dim"))
    terminal.line()


def _table(
    terminal: Terminal, headers: list[str], rows: Sequence[Sequence[Span]], keys: int, right: Sequence[str] = ()
) -> None:
    """Draw a table in as many parts as the width takes, each with the first `keys` columns, so no figure is cut."""
    widths = [max(styled(span).cell_len for span in column) + 2 for column in zip(headers, *rows, strict=True)]
    parts = [list(range(keys + 1))]
    for column in range(keys + 1, len(headers)):
        if sum(widths[n] for n in (*parts[-1], column)) - 2 > terminal.console.width:
            parts.append(list(range(keys)))
        parts[-1].append(column)
    for number, part in enumerate(parts):
        if number:
            terminal.line()
        terminal.table([headers[n] for n in part], [[row[n] for n in part] for row in rows], right=right)


def _cell(cell: Training, results: Results) -> list[Span]:
    name = cell.condition + (f", trained {cell.effort}x" if cell.effort > 1 else "")
    fell = any((f.condition, f.seed, f.effort) == (cell.condition, cell.seed, cell.effort) for f in results.falls)
    background = percent(fmean(cell.background.values()) if cell.background else None)
    return [
        name if cell.counted else (f"({name})", "dim"),
        str(cell.seed),
        percent(cell.strength),
        (cell.standing, _STANDINGS.get(cell.standing, "dim")),
        *(percent(cell.scores.get(frame)) for frame in results.frames),
        (f"fell: {background}", "yellow") if fell else background,
    ]


def _score(row: Row, results: Results) -> str:
    if (score := row.score) is None:
        return "-"
    seeds = "" if score.seeds == results.seeds else f", {count(len(score.seeds), 'seed')}"
    interval = f"{score.low * 100:.0f} to {score.high * 100:.0f}"
    return f"{percent(score.mean):>6}{'*' if row.trained else ' '} ({interval}{seeds})"


def _show_contrasts(terminal: Terminal, results: Results) -> None:
    for contrast in results.contrasts:
        style = "bold green" if contrast.passed else "yellow" if contrast.p else "dim"
        test = f", {contrast.chance} (it needs {contrast.level:.2g} or less)" if contrast.level else ""
        figure = f", {_difference(contrast.difference)}" if contrast.difference else ""
        title = "Primary" if contrast.primary else "Secondary"
        terminal.field(title, (f"{contrast.name}: ", "bold"), (contrast.verdict, style), figure, test)
        terminal.field("", (contrast.compares, "dim"))
        if contrast.before_retraining:
            terminal.field("", (f"before retraining: {_difference(contrast.before_retraining)}", "dim"))
        if contrast.note:
            terminal.field("", (contrast.note, "yellow"))
    if results.contrasts:
        terminal.line()


def _difference(estimate: Estimate) -> str:
    return f"{points(estimate.mean)} points ({points(estimate.low)} to {points(estimate.high)})"


def _show_overlap(terminal: Terminal, overlap: Sequence[Overlap]) -> None:
    if overlap:
        ids = some([case.id for case in overlap], 3)
        terminal.field("Overlap", f"{count(len(overlap), 'train case')} left out, as too like a scored one: {ids}")


def _short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
