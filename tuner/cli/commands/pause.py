import click

from tuner.cli.app import App, pass_app


@click.command("pause")
@click.option("--wait", type=click.FloatRange(0), default=60, metavar="SECONDS", help="How long to wait for it.")
@pass_app
def command(app: App, wait: float) -> None:
    """Pause the run at its next checkpoint; `start` resumes it.

    \b
    Examples:
      tuner pause
    """
    asked, running = app.project.pause(wait=wait), app.project.workspace.running
    text = "Paused. `tuner start` resumes." if asked else "No run is going on."
    text = "Asked the run to pause; it will at its next checkpoint." if running else text
    app.show({"asked": asked, "running": running}, lambda terminal, _: terminal.line(text))
