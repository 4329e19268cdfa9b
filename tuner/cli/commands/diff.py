from functools import partial

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import VERSION
from tuner.report.versions import show_diff


@click.command("diff")
@click.argument("a", type=VERSION, required=False)
@click.argument("b", type=VERSION, required=False)
@click.option("--full", is_flag=True, help="Leave nothing out of data files and lists of cases.")
@pass_app
def command(app: App, a: str | None, b: str | None, full: bool) -> None:
    """Show what changed: files, adapters, and cases gained and lost.

    A defaults to the latest version, and B to the working files.

    \b
    Examples:
      tuner diff v01 v03
    """
    app.show(app.project.diff(a, b), partial(show_diff, full=full))
