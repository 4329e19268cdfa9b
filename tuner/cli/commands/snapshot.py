import click

from tuner.cli.app import App, pass_app


@click.command("snapshot")
@click.option("-m", "--message", default="", metavar="TEXT", help="What changed, for the log.")
@pass_app
def command(app: App, message: str) -> None:
    """Record the working files as a version, if they moved.

    \b
    tuner snapshot -m "Ask for one word"
    """
    result = app.project.snapshot(message)
    text = f"{'Recorded' if result.changed else 'Nothing has changed since'} {result.version} ({result.hash[:8]})."
    app.show(result, lambda terminal, _: terminal.line(text))
