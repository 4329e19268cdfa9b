"""The cases that must not get worse."""

from pydantic import Field

from tuner.core.record import Record


class RetentionSettings(Record):
    """A case is in the suite if it has one of the tags, classes or ids. Test cases never are."""

    tags: list[str] = ["retain"]
    classes: list[str] = []
    ids: list[str] = []
    """Ids, or globs of them."""
    max_drop: float = Field(0.03, ge=0, le=1)
    """How far the suite's mean score may fall below the parent's."""
