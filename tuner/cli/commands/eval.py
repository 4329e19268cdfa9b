from typing import Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import VERSION
from tuner.cli.limits import limit_options
from tuner.cli.placing import placing_options
from tuner.cli.watching import watching
from tuner.report.runs import show_evaluation


@click.command("eval")
@click.argument("version", type=VERSION, metavar="[V]", required=False)
@click.option("--split", type=click.Choice(["train", "dev", "test", "all"]), help="Which cases (default: dev).")
@placing_options
@click.option("--fresh", is_flag=True, help="Ask the model again instead of using stored replies.")
@limit_options
@pass_app
def command(app: App, version: str | None, **options: Any) -> int:
    """Score a version or the working files.

    \b
    Examples:
      tuner eval
      tuner eval v01 --split train -N 16
    """
    with watching(app):
        result = app.project.eval(version, **options)
    app.show(result, show_evaluation)
    return int(result.errors > 0)
