"""The `--margin` option."""

import click


def _parse(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    from tuner.evaluation.margin import parse_margin

    return parse_margin(text)


margin_option = click.option(
    "--margin", metavar="M", callback=_parse, help="Test whether it is less than M lower. One point is 1% or 0.01."
)
"""Gives a command `margin`, as a share."""
