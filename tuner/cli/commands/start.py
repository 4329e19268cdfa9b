import sys
from typing import Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import LEVER, VERSION
from tuner.cli.limits import limit_options
from tuner.cli.margin import margin_option
from tuner.cli.placing import placing_options
from tuner.cli.watching import watching
from tuner.core.errors import InputError, StoppedError
from tuner.report.money import show_estimate
from tuner.report.page.refresh import refreshing
from tuner.report.runs import show_summary


@click.command("start")
@click.option(
    "--lever", "levers", type=LEVER, metavar="NAME", multiple=True, help="Use only this lever. May be repeated."
)
@placing_options
@click.option("--class", "classes", metavar="C", multiple=True, help="Work only on this class. May be repeated.")
@click.option("--id", "ids", metavar="GLOB", multiple=True, help="Work only on these cases. May be repeated.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Work only on the sampler's first N train cases.")
@click.option("--seed", type=int, metavar="N", help="For the sampler and the levers.")
@click.option(
    "--continuous/--finish",
    default=None,
    help="Go on learning from cases as they are added; or bring such a run to its end and its proof.",
)
@click.option(
    "--baseline", type=VERSION, metavar="V", help="Prove the result against this version, not the run's first."
)
@margin_option
@click.option("--commit/--no-commit", default=None, help="Make a git commit for each kept version.")
@click.option("--dry-run", is_flag=True, help="Estimate calls, tokens and cost, and call no model.")
@limit_options
@click.option("--tries", type=click.IntRange(1), metavar="N", help="Steps that a lever may spend on one case.")
@click.option("--apply-at", type=click.IntRange(1), metavar="N", help="Parked cases that a prose step waits for.")
@click.option("--recheck", type=click.IntRange(0), metavar="N", help="Completed cases that an edit must still pass.")
@click.option("--mem-tries", type=click.IntRange(1), metavar="N", help="Tries that a case gets with memory.")
@click.option("--merge-every", type=click.IntRange(1), metavar="N", help="Cases whose notes are merged at once.")
@click.option("--force", is_flag=True, help="Start although the cases' source files have changed.")
@click.option("--unblock", is_flag=True, help="Go on with a run that died three times at the same place.")
@click.option("--webhook", metavar="URL", help="Post phase, progress and heartbeat to this address.")
@click.option(
    "--events",
    type=click.Path(allow_dash=True),
    metavar="FILE",
    help="Add the run's events to this file as JSON lines; - is stdout.",
)
@pass_app
def command(app: App, dry_run: bool, **options: Any) -> int:
    """Run or resume the loop, and prove the result on the test split.

    Every limit includes the proof, and enough is held back for it.

    \b
    Examples:
      tuner start --dry-run
      tuner start --lever examples -N 16 --max-cost 5 --max-time 20m
      tuner start --baseline v01 --margin 1%
      tuner start --cluster tcp://127.0.0.1:8786
    """
    if dry_run:
        app.show(app.project.estimate(**options), show_estimate)
        return 0
    if options["events"] == "-":
        if app.as_json:
            raise InputError("--json and `--events -` would both write to stdout.", "Give --events a file.")
        options["events"], app.out = sys.stdout, app.err
    with watching(app), refreshing(app.project.root, app.emit):
        summary = app.project.start(**options)
    if summary.message:
        app.err.line((summary.message, "yellow"))
    app.show(summary, show_summary)
    if summary.ending == "stopped":
        return StoppedError.exit_code
    return int(summary.ending in ("unfinished", "blocked") or bool(summary.failed))
