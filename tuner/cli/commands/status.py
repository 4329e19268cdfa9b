import click

from tuner.cli.app import App, pass_app
from tuner.report.runs import show_status


@click.command("status")
@pass_app
def command(app: App) -> None:
    """Say where things stand.

    \b
    tuner status --json
    """
    app.show(app.project.status(), show_status)
