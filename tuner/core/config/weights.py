"""The settings of the `weights` lever."""

from pydantic import Field

from tuner.core.record import Record


class WeightsSettings(Record):
    rank: int = Field(16, gt=0)
    alpha: int = Field(32, gt=0)
    learning_rate: float | None = Field(None, gt=0)
    """The peak rate. Without one, it follows the model's width: 1e-3 for SmolLM2-135M, less for wider models."""
    warmup: float = Field(0.1, ge=0, lt=1)
    """The share of the steps over which the rate rises."""
    max_grad_norm: float = Field(1.0, gt=0)
    epochs: int = Field(3, gt=0)
    batch_size: int = Field(8, gt=0)
    max_length: int = Field(2048, gt=0)
    """An example with more tokens than this is left out and reported."""
    steps: int = Field(2, gt=0)
    """How many adapters a run may train."""
