"""The commands that hold graders to people's verdicts."""

from pathlib import Path
from typing import Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import FILE, VERSION
from tuner.cli.options import limit_options, workers_option
from tuner.core.errors import InputError
from tuner.report.audit import show_alignment, show_audit, show_instructions
from tuner.report.models import show_judge_check


@click.command("audit")
@click.argument("a", type=VERSION)
@click.argument("b", type=VERSION)
@click.option("--size", type=int, metavar="N", help="How many replies to rate, two per case (default: 200).")
@click.option("--out", "-o", type=FILE, help="Write the replies to a .csv or .xlsx file for the raters.")
@click.option("--ratings", type=FILE, multiple=True, help="Read a filled-in sheet. Repeat it for several raters.")
@click.option("--rater", metavar="NAME", help="Who filled in the sheet (default: the file's name).")
@workers_option
@limit_options
@pass_app
def audit(app: App, a: str, b: str, **options: Any) -> None:
    """Check a gain against people's ratings.

    This draws a blind, shuffled sample of test replies from versions A and B. People rate them in `tuner review` or in
    a spreadsheet. tuner then uses the ratings to correct the grader's scores, so the result doesn't depend on the
    grader being right.

    \b
    Examples:
      tuner audit v01 v04 --size 200 --out sheet.csv
      tuner audit v01 v04 --ratings sheet.csv
    """
    with app.watching():
        result = app.project.audit(a, b, **options)
    app.show(result, show_audit)


@click.group("judge")
def judge() -> None:
    """Measure or tune the LLM judge against your own verdicts.

    \b
    Examples:
      tuner judge check verdicts.csv
      tuner judge align
    """


@judge.command("check")
@click.argument("file", type=FILE)
@click.option("-N", "--workers", type=click.IntRange(1, 1024), metavar="N", help="How many rows are judged at once.")
@pass_app
def check_judge(app: App, file: Path, workers: int | None) -> int:
    """Measure how often the judge agrees with your verdicts.

    Each row of FILE has a `reply` and your `verdict` (pass or fail). It also needs either `case` (an id), or `input`
    and `rubric`.

    \b
    Examples:
      tuner judge check verdicts.csv
    """
    with app.watching():
        result = app.project.check_judge(file, workers=workers)
    app.show(result, show_judge_check)
    return int(bool(result.errors))


@judge.command("align")
@click.argument("file", type=FILE, required=False)
@click.option("--undo", is_flag=True, help="Restore the instructions from before the last alignment.")
@workers_option
@limit_options
@pass_app
def align_judge(app: App, file: Path | None, undo: bool, **options: Any) -> None:
    """Tune the judge's instructions to agree with people.

    It learns from the ratings given in `tuner review`, and from those in FILE. That file has the same columns as for
    `judge check`, and may add a `note`. Ratings of test cases are never used. The result is measured on ratings that
    tuning didn't see.

    \b
    Examples:
      tuner judge align
      tuner judge align verdicts.csv --max-cost 2
    """
    if undo and file:
        raise InputError("--undo takes no file.", "Give one or the other.")
    if undo:
        app.show(app.project.undo_alignment(), show_instructions)
        return
    with app.watching():
        result = app.project.align_judge(file, **options)
    app.show(result, show_alignment)
