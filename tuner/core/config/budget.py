"""The project's budget, and what models cost."""

from pydantic import Field

from tuner.core.messages import Usage
from tuner.core.record import Record

_MILLION = 1_000_000


class Price(Record):
    """What a model costs for a million tokens."""

    input: float = Field(ge=0, allow_inf_nan=False)
    """Input tokens."""
    output: float = Field(ge=0, allow_inf_nan=False)
    """Output tokens."""
    cached: float | None = Field(None, ge=0, allow_inf_nan=False)
    """Cache reads. The default is the `input` price."""
    cache_write: float | None = Field(None, ge=0, allow_inf_nan=False)
    """Cache writes. The default is the `input` price."""
    cache_write_1h: float | None = Field(None, ge=0, allow_inf_nan=False)
    """One-hour cache writes. The default is the `cache_write` price."""
    reasoning: float | None = Field(None, ge=0, allow_inf_nan=False)
    """Reasoning tokens. The default is the `output` price."""

    def of(self, usage: Usage) -> float:
        write = self.input if self.cache_write is None else self.cache_write
        parts = (
            (usage.cached_tokens, self.cached, self.input),
            (usage.cache_write_tokens, write, self.input),
            (usage.cache_write_1h_tokens, self.cache_write_1h, write),
            (usage.reasoning_tokens, self.reasoning, self.output),
        )
        beyond = sum(tokens * (own - usual) for tokens, own, usual in parts if own is not None)
        return (usage.input_tokens * self.input + usage.output_tokens * self.output + beyond) / _MILLION

    def times(self, factor: float) -> "Price":
        return self if factor == 1 else Price(**{name: rate and rate * factor for name, rate in self})

    @property
    def dearest(self) -> tuple[float, float]:
        """The most that one token in, and one token out, can cost."""
        read = max(self.input, self.cached or 0, self.cache_write or 0, self.cache_write_1h or 0)
        return read / _MILLION, max(self.output, self.reasoning or 0) / _MILLION


class BudgetSettings(Record):
    """The limits on spending. They hold for all commands together, over all runs."""

    max_calls: int | None = Field(None, ge=0)
    """The most model calls."""
    max_tokens: int | None = Field(None, ge=0)
    """The most tokens."""
    max_cost: float | None = Field(None, ge=0, allow_inf_nan=False)
    """The most money."""
    prices: dict[str, Price] = {}
    """A model's prices per million tokens. The key is the model's `name`.

    Changing a price makes no new version.
    """
