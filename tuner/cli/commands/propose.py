from pathlib import Path
from typing import Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.limits import limit_options
from tuner.cli.watching import watching
from tuner.report.page.refresh import refreshing
from tuner.report.story import show_candidate


@click.command("propose")
@click.argument("edit", type=click.Path(allow_dash=True, path_type=Path))
@click.option("-m", "--message", default="", metavar="TEXT", help="What the edit does, for the log.")
@click.option("--id", "ids", metavar="GLOB", multiple=True, help="The train cases that it must mend. May be repeated.")
@click.option("-N", "--workers", type=click.IntRange(1, 1024), metavar="N", help="How many cases run at once.")
@limit_options
@pass_app
def command(app: App, edit: Path, **options: Any) -> None:
    """Put your own edit through the checks and the gate.

    EDIT is a patch, - for one on standard input, or a folder laid out like the project. The edit becomes a version
    only if it passes, and either way the exit code is 0.

    \b
    Examples:
      tuner propose refunds.patch -m "Refunds go to billing"
      tuner propose ../draft --id "refund-*" --max-calls 500
    """
    with watching(app), refreshing(app.project.root, app.emit):
        story = app.project.propose(edit, **options)
    app.show(story, show_candidate)
