"""What happened when a case ran, and how it was graded."""

from pydantic import Field, JsonValue

from tuner.core.case import Case
from tuner.core.errors import LimitError
from tuner.core.hashing import digest
from tuner.core.messages import Message, ToolCall, ToolSpec, Usage
from tuner.core.record import Record
from tuner.core.thinking import Parts, joined, split_thinking

CANDIDATE_DRAW = "candidate-"
"""Begins the draws that a candidate on a noisy model is judged by. They are lucky draws if it is kept."""


class Trajectory(Record):
    """The record of one run of a case: its messages, tool calls and final state. `text` is the final reply."""

    messages: list[Message] = Field(default_factory=list)
    start: int = 0
    """The index of the case's first message. Before it come the prompt and the few-shot examples."""
    tools: list[ToolSpec] = Field(default_factory=list)
    """The tools that were offered at the start."""
    finish: str = "stop"
    rewards: dict[str, float] = Field(default_factory=dict)
    state: dict[str, JsonValue] = Field(default_factory=dict)
    """What the run left for graders to check: `state`, `files`, `skills`, `memory`, `recalled` and `agents`, where they
    apply.
    """
    usage: Usage = Usage()
    confidence: float | None = None
    """The final reply's probability, for an agent with `labels` or the first agent of a cascade."""
    handed_on: bool | None = None
    """For a cascade: whether its second agent was asked."""
    first_confidence: float | None = None
    """For a cascade: the first agent's lowest confidence in any turn."""
    given: list[str] | None = None
    """The names of the case's variables that were in the agent's prompt, where that is known."""
    thinking: dict[int, str] = Field(default_factory=dict)
    """The model's reasoning before each of its messages, by that message's index in `turns`."""
    verbatim: bool = Field(False, exclude=True)
    """Whether `text` keeps any thinking that is written into it."""

    @property
    def turns(self) -> list[Message]:
        """The messages from `start` on."""
        return self.messages[self.start :]

    @property
    def text(self) -> str:
        """The final reply, without its thinking."""
        for place, message in reversed(list(enumerate(self.turns))):
            if message.role == "assistant":
                return message.text if self.verbatim else self._split(place, message).answer
        return ""

    @property
    def tool_calls(self) -> list[ToolCall]:
        """All of the agent's tool calls, each with a `name` and its `arguments` as text."""
        return [call for message in self.turns for call in message.tool_calls]

    def own_turns(self, case: Case) -> list[Message]:
        """Return the turns without the part of the conversation that the case brought."""
        given = [message for message in case.messages if message.role != "system"]
        return self.turns[len(given) :] if self.turns[: len(given)] == given else self.turns

    def answered(self, case: Case) -> "Trajectory":
        """Return a copy in which any reasoning inside the messages has been moved to `thinking`."""
        turns, thinking = self.turns, dict(self.thinking)
        for place in range(len(turns) - len(self.own_turns(case)), len(turns)):
            message = turns[place]
            if message.role == "assistant" and (parts := self._split(place, message)).answer != message.text:
                turns[place] = message.model_copy(update={"content": parts.answer})
                thinking[place] = joined(thinking.get(place, ""), parts.thinking)
        return self.model_copy(update={"messages": [*self.messages[: self.start], *turns], "thinking": thinking})

    def _split(self, place: int, message: Message) -> Parts:
        cut_off = self.finish == "length" and self.start + place == len(self.messages) - 1
        return split_thinking(message.text, cut_off=cut_off, apart=place in self.thinking)


class OverrunError(LimitError):
    """A miss that leaves nothing to grade, with what had happened until then."""

    def __init__(self, message: str, hint: str = "", trajectory: Trajectory | None = None) -> None:
        super().__init__(message, hint)
        self.trajectory = trajectory or Trajectory(finish="limit")


class Score(Record):
    """A grader's score for one reply, from 0 to 1."""

    value: float = Field(ge=0, le=1)
    feedback: str = ""
    """What was wrong. `tuner show` prints it, and the analyst reads it."""
    parts: dict[str, float] = Field(default_factory=dict)
    """The score by field, rubric line or grader."""


class Try(Record):
    """One run of one case on one system. After a timeout or an outage, it has an `error` and no score."""

    case: str
    rev: int
    key: str
    system: str
    graders: str
    draw: str
    trajectory: Trajectory = Field(default_factory=Trajectory)
    score: Score | None = None
    passed: bool = False
    error: str = ""
    usage: Usage = Usage()
    """The calls and tokens of the agent and the graders together, including cached replies."""
    by_model: dict[str, Usage] = Field(default_factory=dict)
    """The agent's usage by the keys under `models:`, if the system has several."""
    served: dict[str, str] = Field(default_factory=dict)
    """For each back end used, the model that really answered."""
    seconds: float = 0.0
    waited: float | None = None
    """The seconds that the system's models took when they first gave these replies."""
    cost: float | None = None
    """The cost of the system's own calls, at the prices of that time."""

    @property
    def basis(self) -> str:
        """A hash of the case and its graders. Two scores of a case can be compared only if they share it."""
        return digest(self.key, self.graders)

    @property
    def failed(self) -> bool:
        return self.score is None

    @property
    def value(self) -> float:
        return self.score.value if self.score else 0.0

    @property
    def feedback(self) -> str:
        return self.score.feedback if self.score else self.error
