"""The settings of the `weights` lever."""

from pydantic import Field

from tuner.core.record import Record


class WeightsSettings(Record):
    rank: int = Field(16, gt=0)
    alpha: int = Field(32, gt=0)
    learning_rate: float = Field(1e-3, gt=0)
    epochs: int = Field(3, gt=0)
    batch_size: int = Field(8, gt=0)
    max_length: int = Field(2048, gt=0)
    """An example with more tokens than this is left out and reported."""
    steps: int = Field(2, gt=0)
    """How many adapters a run may train."""
