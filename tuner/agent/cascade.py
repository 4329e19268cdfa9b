"""A cascade: the first agent answers when it is sure, and otherwise a second agent answers in its place."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tuner.core.config.agents import AgentsConfig
from tuner.core.config.document import Problem
from tuner.core.errors import InputError, LimitError, TunerError
from tuner.core.messages import Reply, Request
from tuner.core.protocols import Model
from tuner.core.tries import Trajectory

if TYPE_CHECKING:
    from tuner.agent.builtin import Conversation

_WHICH_CAN = "A cascade's first model must be a trained encoder, a local model, or a hosted one that returns logprobs."


def unfitted(config: AgentsConfig) -> Iterator[Problem]:
    """Yield a problem if the system is a cascade that has no threshold yet."""
    if config.cascade and config.cascade.threshold is None:
        hint = "Run `tuner cascade --margin 2%` to fit one, or set `threshold` yourself."
        yield Problem(("agents", config.entry, "cascade"), "the cascade has no threshold.", hint)


@dataclass(frozen=True)
class WithConfidence:
    """A `Model` whose answers have a confidence: the model's own, or else the probability of the tokens it wrote.

    A reply that is no whole answer, such as a tool call or a refusal, has a confidence of 0.
    """

    model: Model
    name: str
    is_local: bool

    def complete(self, request: Request, usable: Callable[[Reply], bool] | None = None) -> Reply:
        if request.embed:
            return self.model.complete(request, usable)
        try:
            reply = self.model.complete(request.model_copy(update={"logprobs": not self.is_local}), usable)
        except TunerError as error:
            if "logprobs" not in error.message.lower():
                raise
            raise InputError(f"{self.name} gives no confidence. {error.message}", _WHICH_CAN) from None
        return reply.model_copy(update={"confidence": self._confidence(reply)})

    def _confidence(self, reply: Reply) -> float:
        if reply.finish != "stop" or reply.refused or not reply.answer.strip():
            return 0.0
        if reply.confidence is not None:
            return min(reply.confidence, 1.0)
        if not reply.logprobs:
            raise InputError(f"{self.name} gives no confidence, so tuner cannot tell when to escalate.", _WHICH_CAN)
        return math.exp(min(sum(reply.logprobs), 0))


class CascadeConversation:
    """Answers each of the user's messages with the first agent, or with the second if the first is not sure.

    The second sees the conversation so far with its own prompt and examples, and nothing of the answer it replaces.
    """

    def __init__(self, first: "Conversation", open_second: Callable[[], "Conversation"], threshold: float) -> None:
        self._first = self._last = first
        self._second: Conversation | None = None
        self._open_second = open_second
        self._threshold = threshold
        self._lowest = 1.0

    def hear(self, said: str) -> None:
        if self._last is not self._first:
            self._first.continue_from(self._last.since_opening)
        self._first.hear(said)

    def answer(self) -> str:
        asked, self._last = self._first.since_opening, self._first
        try:
            finish, confidence = self._first.answer(), self._first.confidence or 0.0
        except LimitError:  # What is too long for the small model may fit the large one.
            finish, confidence = "limit", 0.0
        self._lowest = min(self._lowest, confidence)
        if confidence > self._threshold:
            return finish
        self._last = self._second = self._second or self._open_second()
        self._last.continue_from(asked)
        return self._last.answer()

    def trajectory(self, finish: str) -> Trajectory:
        """Return the conversation as the agent that answered last had it."""
        facts = {"handed_on": self._second is not None, "first_confidence": self._lowest}
        return self._last.trajectory(finish).model_copy(update=facts)
