"""The levers there are, cheapest first."""

import importlib
from collections.abc import Sequence
from importlib.util import find_spec

from tuner.core.errors import InputError, suggest
from tuner.core.protocols import Context, Lever
from tuner.levers import BY_COST


def lever_names() -> list[str]:
    return [name for name in BY_COST if find_spec(f"tuner.levers.{name}")]


def in_order(wanted: Sequence[str] | None) -> list[str]:
    names = lever_names()
    for name in wanted or ():
        if name not in names:
            raise InputError(f"There is no lever '{name}'.", suggest(name, names))
    return [name for name in names if wanted is None or name in wanted]


def make_lever(name: str, context: Context) -> Lever:
    lever: Lever = importlib.import_module(f"tuner.levers.{name}").LEVER(context)
    return lever
