import click

from tuner.cli.app import App, pass_app
from tuner.report.money import show_spending


@click.command("spend")
@click.option(
    "--by",
    type=click.Choice(["step", "stage", "model", "case"]),
    multiple=True,
    help="Split it by this. May be repeated.",
)
@click.option("--case", metavar="ID", help="Only what this case took.")
@pass_app
def command(app: App, by: tuple[str, ...], case: str | None) -> None:
    """Show where calls, tokens and money went.

    \b
    Examples:
      tuner spend
      tuner spend --by step --by stage
      tuner spend --case msg-017
    """
    app.show(app.project.spend(by or ("stage", "model"), case=case), show_spending)
