"""The limits on spending."""

from pydantic import Field

from tuner.core.record import Record


class BudgetSettings(Record):
    max_calls: int | None = Field(None, ge=0)
