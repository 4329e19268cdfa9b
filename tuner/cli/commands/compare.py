from functools import partial
from typing import Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import VERSION
from tuner.cli.limits import limit_options
from tuner.cli.pairing import pairing_options
from tuner.cli.watching import watching
from tuner.report.comparing import show_comparison


@click.command("compare")
@click.argument("a", type=VERSION)
@click.argument("b", type=VERSION, required=False)
@pairing_options
@click.option("--full", is_flag=True, help="Leave out no class, field, confusion or case.")
@limit_options
@pass_app
def command(app: App, a: str, b: str | None, full: bool, **options: Any) -> int:
    """Compare two versions, case by case.

    B defaults to the working files. On cases that tuning has not used this is a proof, and each further proof on the
    same cases is held to a stricter level.

    \b
    Examples:
      tuner compare v01 v04
      tuner compare api small --split test --margin 1%
    """
    with watching(app):
        result = app.project.compare(a, b, **options)
    app.show(result, partial(show_comparison, full=full))
    return int(bool(result.unresolved))
