"""Defines the options that several commands share."""

import math
import re
from collections.abc import Callable
from typing import Any

import click

_NUMBER = r"\d+\.?\d*|\.\d+"
_SECONDS = {"h": 3600, "m": 60, "s": 1, "": 1}
_MULTIPLES = {"k": 1_000, "m": 1_000_000, "": 1}

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


class _Quantity(click.ParamType):  # type: ignore[type-arg]
    """Parses an amount with its unit, such as 500k or 20m."""

    def __init__(self, name: str, example: str, read: Callable[[str], float | None]) -> None:
        self.name, self._example, self._read = name, example, read

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        found = self._read(str(value).strip().lower()[:40])
        if found is None:
            self.fail(f"'{value}' is not {self._example}.", param, ctx)
        return found


def _count(text: str) -> int | None:
    found = re.fullmatch(rf"({_NUMBER})([km]?)", re.sub(r"[,_](?=\d{3})", "", text))
    return math.floor(round(float(found[1]) * _MULTIPLES[found[2]], 6)) if found else None


def _cost(text: str) -> float | None:
    return float(found[1]) if (found := re.fullmatch(rf"\$?({_NUMBER})", text)) else None


def _seconds(text: str) -> float | None:
    if not re.fullmatch(rf"((?:{_NUMBER})(h|min|m|s) ?)+|{_NUMBER}", text):
        return None
    return float(sum(float(number) * _SECONDS[unit] for number, unit in re.findall(rf"({_NUMBER})([hms]?)", text)))


def _margin(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    from tuner.evaluation.margin import parse_margin

    return parse_margin(text)


def _together(*options: Decorator) -> Decorator:
    """Make one decorator of several options, which `--help` lists in this order."""

    def add(function: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            function = option(function)
        return function

    return add


_COUNT = _Quantity("N", "a number such as 2000, 500k or 2M", _count)
_COST = _Quantity("COST", "an amount such as 5 or 0.50", _cost)
_TIME = _Quantity("TIME", "a time such as 90s, 20m or 1h30m", _seconds)

limit_options = _together(
    click.option("--max-calls", type=_COUNT, help="Make at most N model calls, including retries."),
    click.option("--max-tokens", type=_COUNT, help="Use at most N tokens in all, such as 500k."),
    click.option("--max-cost", type=_COST, help="Spend at most this much, at the prices in tuner.yaml."),
    click.option("--max-time", type=_TIME, help="Take at most this long, such as 20m."),
)
workers_option = click.option(
    "-N", "--workers", type=click.IntRange(1, 1024), metavar="N", help="How many cases run at once."
)
placing_options = _together(
    workers_option, click.option("--cluster", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
)
split_option = click.option(
    "--split",
    type=click.Choice(["train", "dev", "test", "all"]),
    help="Which cases to use (default: dev, the validation set).",
)
margin_option = click.option(
    "--margin", metavar="M", callback=_margin, help="How big a drop in score you accept, such as 1% or 0.01."
)
pairing_options = _together(
    split_option,
    margin_option,
    click.option(
        "--trials",
        type=click.IntRange(1, 100),
        metavar="K",
        help="Run each case K times, for a model whose replies vary.",
    ),
    click.option("--fresh", is_flag=True, help="Ask the model again for both sides instead of using cached replies."),
    placing_options,
)
