import click

from tuner.cli.app import App, pass_app
from tuner.report.models import show_checkup


@click.command("doctor")
@pass_app
def command(app: App) -> int:
    """Try every configured model, and say what is wrong.

    It makes one or two short calls to each.

    \b
    Examples:
      tuner doctor
    """
    checkup = app.project.doctor()
    app.show(checkup, show_checkup)
    return int(not checkup.ok)
