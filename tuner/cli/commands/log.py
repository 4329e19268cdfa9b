import click

from tuner.cli.app import App, pass_app
from tuner.report.versions import show_log


@click.command("log")
@pass_app
def command(app: App) -> None:
    """List the versions with their scores.

    \b
    Examples:
      tuner log
    """
    app.show(app.project.log(), show_log)
