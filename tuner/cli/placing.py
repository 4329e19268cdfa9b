"""The options that say where cases run, and how many at once."""

from collections.abc import Callable

import click

_OPTIONS = (
    click.option("-N", "--workers", type=click.IntRange(1, 1024), metavar="N", help="How many cases run at once."),
    click.option("--cluster", metavar="ADDRESS", help="Run on the workers of this Dask scheduler."),
)


def placing_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function
