"""Default prices, for what `budget.prices` leaves out."""

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tuner.core.config.budget import Price

_LIST = "model_prices_and_context_window_backup.json"
_HOSTED = ("openai", "anthropic", "azure", "openrouter", "litellm")
_RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
    "reasoning": "output_cost_per_reasoning_token",
}
_CLAUDE_CACHE = {"cached": 0.1, "cache_write": 1.25, "cache_write_1h": 2.0}
"""What Anthropic charges for its cache, as multiples of the price of input."""


@cache
def listed_price(kind: str, name: str) -> Price | None:
    """Look a model up in the price list that comes with LiteLLM, if that is installed."""
    if kind not in _HOSTED:
        return None
    listed = _price_list()
    entry = listed.get(f"{kind}/{name}") or (kind != "openrouter" and listed.get(name))
    if not entry and kind == "litellm":  # The list leaves the provider out of many names.
        provider, _, rest = name.partition("/")
        entry = listed.get(rest, {}).get("litellm_provider", "").startswith(provider) and listed[rest]
    rates = {ours: entry[theirs] * 1e6 for ours, theirs in _RATES.items() if theirs in entry} if entry else {}
    return Price(**rates) if rates.keys() >= {"input", "output"} else None


def with_cache_rates(price: Price, kind: str, name: str) -> Price:
    """Fill in the cache rates that a price of one of Anthropic's models leaves out."""
    if kind != "anthropic" and "claude" not in name:
        return price
    missing = {rate: times * price.input for rate, times in _CLAUDE_CACHE.items() if getattr(price, rate) is None}
    return price.model_copy(update=missing)


@cache
def _price_list() -> dict[str, Any]:
    """Read the list from the package's folder. Importing the package takes seconds, and would download a newer one."""
    spec = find_spec("litellm")
    return dict(json.loads(Path(spec.origin).with_name(_LIST).read_bytes())) if spec and spec.origin else {}
