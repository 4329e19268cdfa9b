from typing import Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.limits import limit_options
from tuner.cli.watching import watching
from tuner.core.errors import StoppedError
from tuner.report.money import show_estimate
from tuner.report.runs import show_summary


@click.command("start")
@click.option("--lever", "levers", metavar="NAME", multiple=True, help="Use only this lever. May be repeated.")
@click.option("-N", "--workers", type=click.IntRange(1, 1024), metavar="N", help="How many cases run at once.")
@click.option("--class", "classes", metavar="C", multiple=True, help="Work only on this class. May be repeated.")
@click.option("--id", "ids", metavar="GLOB", multiple=True, help="Work only on these cases. May be repeated.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Work only on the sampler's first N train cases.")
@click.option("--seed", type=int, metavar="N", help="For the sampler and the levers.")
@click.option(
    "--continuous/--finish",
    default=None,
    help="Go on learning from cases as they are added; or bring such a run to its end and its proof.",
)
@click.option("--dry-run", is_flag=True, help="Estimate calls, tokens and cost, and call no model.")
@limit_options
@click.option("--tries", type=click.IntRange(1), metavar="N", help="Steps that a lever may spend on one case.")
@click.option("--apply-at", type=click.IntRange(1), metavar="N", help="Parked cases that a prose step waits for.")
@click.option("--recheck", type=click.IntRange(0), metavar="N", help="Completed cases that an edit must still pass.")
@click.option("--mem-tries", type=click.IntRange(1), metavar="N", help="Tries that a case gets with memory.")
@click.option("--merge-every", type=click.IntRange(1), metavar="N", help="Cases whose notes are merged at once.")
@click.option("--force", is_flag=True, help="Start although the cases' source files have changed.")
@pass_app
def command(app: App, dry_run: bool, **options: Any) -> int:
    """Run or resume the loop, and prove the result on the test split.

    Every limit includes the proof, and enough is held back for it.

    \b
    tuner start --dry-run
    tuner start --lever examples -N 16 --max-cost 5 --max-time 20m
    """
    if dry_run:
        app.show(app.project.estimate(**options), show_estimate)
        return 0
    with watching(app):
        summary = app.project.start(**options)
    if summary.message:
        app.err.line((summary.message, "yellow"))
    app.show(summary, show_summary)
    if summary.ending == "stopped":
        return StoppedError.exit_code
    return int(summary.ending == "unfinished" or bool(summary.failed))
