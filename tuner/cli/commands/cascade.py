"""The command that fits a cascade's threshold."""

from typing import Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import VERSION
from tuner.cli.options import limit_options, margin_option, placing_options
from tuner.report.cascade import show_cascade


@click.command("cascade")
@click.option("--to", type=VERSION, metavar="V", help="First make a cascade that hands on to this version's agent.")
@margin_option
@placing_options
@limit_options
@pass_app
def cascade(app: App, **options: Any) -> None:
    """Fit a cascade's threshold.

    The first agent answers when it is sure, and hands the rest on. This finds, on the dev cases, how much it can answer
    while the score stays within the margin (default: 2%) of the second agent's, and records that as a version.

    \b
    Examples:
      tuner cascade --margin 1%
      tuner cascade --to v03
    """
    with app.watching():
        result = app.project.cascade(**{name: value for name, value in options.items() if value is not None})
    app.show(result, show_cascade)
