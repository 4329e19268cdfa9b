"""The try stayed within limits on its turns, tool calls and tokens."""

from typing import Self

from pydantic import Field, model_validator

from tuner.core.case import Case
from tuner.core.protocols import Context, Model
from tuner.core.tries import Score, Trajectory
from tuner.graders.base import BaseGrader, verdict


class Limits(BaseGrader):
    turns: int | None = Field(None, ge=0)
    """The agent's messages, with or without tool calls."""
    tool_calls: int | None = Field(None, ge=0)
    tokens: int | None = Field(None, ge=0)
    """Input and output, over all of the try's model calls."""
    output_tokens: int | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if all(limit is None for limit in (self.turns, self.tool_calls, self.tokens, self.output_tokens)):
            raise ValueError("needs one of `turns`, `tool_calls`, `tokens` and `output_tokens`")
        return self

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        own = [message for message in trajectory.own_turns(case) if message.role == "assistant"]
        usage = trajectory.usage
        used = [
            ("Turns", len(own), self.turns),
            ("Tool calls", sum(len(message.tool_calls) for message in own), self.tool_calls),
            ("Tokens", usage.tokens, self.tokens),
            ("Output tokens", usage.output_tokens, self.output_tokens),
        ]
        over = [
            f"{what}: {n:,}, over the limit of {most:,}." for what, n, most in used if most is not None and n > most
        ]
        return verdict(not over, "The try stayed within its limits.", " ".join(over))


GRADER = Limits
