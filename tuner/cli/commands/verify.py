import click

from tuner.cli.app import App, pass_app
from tuner.report.upkeep import show_repair, show_verification


@click.command("verify")
@click.option("--repair", is_flag=True, help="Mend what can be derived. Damaged bytes move to .tuner/damaged/.")
@pass_app
def command(app: App, repair: bool) -> int:
    """Check every store against its hashes.

    The exit code is 1 if there is damage, or with --repair, if some is left.

    \b
    Examples:
      tuner verify
      tuner verify --repair
    """
    tell = app.listener
    app.listener = lambda event: None if event.data.get("damage") else tell(event)  # The result names it.
    if repair:
        app.show(mended := app.project.repair(), show_repair)
        return int(not mended.ok)
    app.show(result := app.project.verify(), show_verification)
    return int(not result.ok)
