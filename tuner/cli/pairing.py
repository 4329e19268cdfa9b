"""The options that `compare` and `check` share."""

from collections.abc import Callable

import click

from tuner.cli.margin import margin_option
from tuner.cli.placing import placing_options

_OPTIONS = (
    click.option("--split", type=click.Choice(["train", "dev", "test", "all"]), help="Which cases (default: dev)."),
    margin_option,
    click.option("--trials", type=click.IntRange(1, 100), metavar="K", help="Tries a case, for a noisy model."),
    click.option("--fresh", is_flag=True, help="Ask the model again on both sides, and reuse nothing."),
    placing_options,
)


def pairing_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function
