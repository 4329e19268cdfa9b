from pathlib import Path

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import FILE
from tuner.cli.watching import watching
from tuner.report.judge import show_judge_check


@click.group("judge")
def command() -> None:
    """Measure the judge against your own verdicts.

    \b
    Examples:
      tuner judge check verdicts.csv
    """


@command.command("check")
@click.argument("file", type=FILE)
@click.option("-N", "--workers", type=click.IntRange(1, 1024), metavar="N", help="How many rows are judged at once.")
@pass_app
def check(app: App, file: Path, workers: int | None) -> int:
    """Compare the judge's verdicts with those in FILE.

    Each row has a `reply` and your `verdict` (pass or fail), with either `case` (an id) or `input` and `rubric`.

    \b
    Examples:
      tuner judge check verdicts.csv
    """
    with watching(app):
        result = app.project.check_judge(file, workers=workers)
    app.show(result, show_judge_check)
    return int(bool(result.errors))
