import click

from tuner.cli.app import App, pass_app
from tuner.cli.watching import watching
from tuner.report.runs import show_proof


@click.command("prove")
@click.option("-N", "--workers", type=click.IntRange(1, 1024), metavar="N", help="How many cases run at once.")
@pass_app
def command(app: App, workers: int | None) -> None:
    """Prove a continuous run as it stands, on the test split.

    A run that is going on gives the proof when its present step ends. Each proof on the same test cases is held to
    a stricter level.

    \b
    tuner prove
    """
    with watching(app):
        proof = app.project.prove(workers=workers)
    app.show(proof, lambda terminal, shown: show_proof(terminal, shown.model_dump()))
