from typing import Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.limits import limit_options
from tuner.cli.watching import watching
from tuner.report.page.refresh import refreshing
from tuner.report.runs import show_proof


@click.command("prove")
@click.option("-N", "--workers", type=click.IntRange(1, 1024), metavar="N", help="How many cases run at once.")
@limit_options
@pass_app
def command(app: App, **options: Any) -> None:
    """Prove a continuous run as it stands, on the test split.

    A run that is going on gives the proof when its present step ends, within its own limits. Each proof on the same
    test cases is held to a stricter level.

    \b
    Examples:
      tuner prove
    """
    with watching(app), refreshing(app.project.root, app.emit):
        proof = app.project.prove(**options)
    app.show(proof, lambda terminal, shown: show_proof(terminal, shown.model_dump()))
