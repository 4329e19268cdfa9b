from functools import partial
from pathlib import Path

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import FILE, VERSION
from tuner.report.blame import show_blame


@click.command("blame")
@click.argument("file", type=FILE)
@click.argument("version", metavar="[V]", type=VERSION, required=False)
@click.option("--full", is_flag=True, help="Name every case.")
@pass_app
def command(app: App, file: Path, version: str | None, full: bool) -> None:
    """Show the version and the cases behind each line of a prompt.

    V defaults to the working files.

    \b
    Examples:
      tuner blame agents/main.md
    """
    app.show(app.project.blame(file, version), partial(show_blame, full=full))
