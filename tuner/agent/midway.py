"""A case part of the way through its episode."""

from pydantic import Field

from tuner.core.case import Case
from tuner.core.episodes import EpisodeSetup
from tuner.core.messages import Message


class Midway(Case):
    """Its input is the conversation so far, so only `origin` can tell which cases are its duplicates."""

    origin: Case = Field(exclude=True)

    @classmethod
    def of(cls, case: Case, messages: list[Message]) -> "Midway":
        setup = {key: value for key, value in case.setup.items() if key not in EpisodeSetup.model_fields}
        return cls(**dict(case) | {"input": messages, "setup": setup}, origin=case)


def as_written(case: Case) -> Case:
    return case.origin if isinstance(case, Midway) else case
