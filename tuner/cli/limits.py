"""The options that limit what one command may spend."""

import math
import re
from collections.abc import Callable
from typing import Any

import click

_NUMBER = r"\d+\.?\d*|\.\d+"
_SECONDS = {"h": 3600, "m": 60, "s": 1, "": 1}
_MULTIPLES = {"k": 1_000, "m": 1_000_000, "": 1}


class _Quantity(click.ParamType):  # type: ignore[type-arg]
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


def limit_options(function: Callable[..., None]) -> Callable[..., None]:
    count = _Quantity("N", "a number such as 2000, 500k or 2M", _count)
    cost = _Quantity("COST", "an amount such as 5 or 0.50", _cost)
    time = _Quantity("TIME", "a time such as 90s, 20m or 1h30m", _seconds)
    options = [
        click.option("--max-calls", type=count, help="Send at most N requests, retries included."),
        click.option("--max-tokens", type=count, help="Use at most N tokens in all, such as 500k."),
        click.option("--max-cost", type=cost, help="Spend at most this, at the prices in tuner.yaml."),
        click.option("--max-time", type=time, help="Take at most this long, such as 20m."),
    ]
    for option in reversed(options):
        function = option(function)
    return function
