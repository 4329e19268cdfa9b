import click

from tuner.cli.app import App, pass_app


@click.command("stop")
@click.option("--wait", type=click.FloatRange(0), default=60, metavar="SECONDS", help="How long to wait for it.")
@pass_app
def command(app: App, wait: float) -> None:
    """Stop the run, once its calls in flight are stored.

    \b
    Examples:
      tuner stop
    """
    asked = app.project.stop(wait=wait)
    running = app.project.workspace.running
    text = "Stopped. `tuner start` goes on from here." if asked else "No run is going on."
    if running:
        text = "Asked the run to stop; it is finishing its calls in flight. `tuner status` says if it has stalled."
    app.show({"asked": asked, "running": running}, lambda terminal, _: terminal.line(text))
