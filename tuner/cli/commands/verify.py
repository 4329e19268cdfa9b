import click

from tuner.cli.app import App, pass_app


@click.command("verify")
@pass_app
def command(app: App) -> int:
    """Check every store against its hashes.

    \b
    tuner verify
    """
    result = app.project.verify()
    text = ("Every store is intact.", "green") if result.ok else ("\n".join(result.problems), "red")
    app.show(result, lambda terminal, _: terminal.line(text))
    return int(not result.ok)
