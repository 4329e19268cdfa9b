"""The command that fits a cascade's threshold."""

from typing import Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import VERSION
from tuner.cli.options import limit_options, margin_option, placing_options
from tuner.report.cascade import show_cascade


@click.command("cascade")
@click.option("--to", type=VERSION, metavar="V", help="First create a cascade whose second agent is this version's.")
@margin_option
@placing_options
@limit_options
@pass_app
def cascade(app: App, **options: Any) -> None:
    """Choose when a cheap model hands over to a stronger one.

    In a cascade, the first agent answers when it is confident, and passes the other inputs to a second agent. This uses
    the validation (dev) cases to find how much the first can answer while the score stays within the margin (default:
    2%) of the second agent's. The threshold is saved as a new version.

    \b
    Examples:
      tuner cascade --margin 1%
      tuner cascade --to v03
    """
    with app.watching():
        result = app.project.cascade(**{name: value for name, value in options.items() if value is not None})
    app.show(result, show_cascade)
