import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import VERSION


@click.command("restore")
@click.argument("version", metavar="[V]", type=VERSION, required=False)
@pass_app
def command(app: App, version: str | None) -> None:
    """Put a version back exactly, or undo the last change.

    Unsaved edits are recorded first. Without V, each use goes one change further back.

    \b
    Examples:
      tuner restore
      tuner restore v01
    """
    result = app.project.restore(version)
    text = f"Restored {result.restored} as {result.version}. `tuner restore {result.previous}` takes that back."
    text = text if result.changed else f"The working files are {result.restored} already."
    app.show(result, lambda terminal, _: terminal.line(text))
