from typing import Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.watching import watching
from tuner.core.errors import StoppedError
from tuner.report.runs import show_summary


@click.command("start")
@click.option("--lever", "levers", metavar="NAME", multiple=True, help="Use only this lever. May be repeated.")
@click.option("-N", "--workers", type=click.IntRange(1, 1024), metavar="N", help="How many cases run at once.")
@click.option("--class", "classes", metavar="C", multiple=True, help="Work only on this class. May be repeated.")
@click.option("--id", "ids", metavar="GLOB", multiple=True, help="Work only on these cases. May be repeated.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Work only on the sampler's first N train cases.")
@click.option("--seed", type=int, metavar="N", help="For the sampler and the levers.")
@click.option("--max-calls", type=click.IntRange(0), metavar="N", help="Make at most N model calls, proof included.")
@click.option("--force", is_flag=True, help="Start although the cases' source files have changed.")
@pass_app
def command(app: App, **options: Any) -> int:
    """Run or resume the loop, and prove the result on the test split.

    \b
    tuner start
    tuner start --lever examples -N 16 --max-calls 2000
    """
    with watching(app):
        summary = app.project.start(**options)
    if summary.message:
        app.err.line((summary.message, "yellow"))
    app.show(summary, show_summary)
    if summary.ending == "stopped":
        return StoppedError.exit_code
    return int(summary.ending == "unfinished" or bool(summary.failed))
