"""What a training is given, and what it gives back. None of it needs torch."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tuner.core.errors import TunerError
from tuner.core.messages import Message, ToolSpec
from tuner.core.record import Record
from tuner.models.local.chat import Chat


class Example(NamedTuple):
    """One reply to learn, as tokens. Nothing in `prompt` is learnt, so that is where tool output lies."""

    prompt: list[int]
    reply: list[int]
    choices: list[tuple[int, ...] | None] | None = None
    """For a model that was held to labels, the tokens that it could choose from at each place, or None for any."""

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.reply)

    def among(self, labels: Sequence[str], chat: Chat) -> "Example":
        """Note the choices that lead to the reply's label, if it ends in one of these."""
        holding = chat.holding(labels, self.prompt)
        if holding is None or (start := holding.label_start(self.reply)) is None:
            return self
        return self._replace(choices=[*[None] * start, *holding.tree.choices(self.reply[start:])])

    @property
    def settled(self) -> "Example":
        """The example as far as the token that settles its label."""
        return self._replace(reply=self.reply[: len(self.choices)]) if self.choices else self


class Demonstration(Record):
    """A conversation whose assistant's turns are learnt, from `start` on."""

    messages: list[Message]
    start: int = 0
    tools: list[ToolSpec] = []
    verbatim: bool = False
    """Whether its question must never be reworded."""
    thinking: dict[int, str] = {}
    """What was thought before a message, by its place. It is learnt by a model that thinks."""

    def examples(self, chat: Chat, labels: Sequence[str] = ()) -> list[Example]:
        """Encode the turns that are learnt. Each follows the very prompt that generation would give it."""
        examples = []
        for at, turn in enumerate(self.messages):
            if at >= max(1, self.start) and turn.role == "assistant":
                reply = chat.target(self.messages[: at + 1], self.tools, self.thinking.get(at, ""))
                examples.append(Example(chat.prompt(self.messages[:at], self.tools), reply).among(labels, chat))
        return examples


class StepMetrics(Record):
    """The measurements of one training step. All but the loss and the gradient's norm are GRPO's."""

    loss: float = 0.0
    gradient: float = 0.0
    reward: float | None = None
    spread: float = 0.0
    """From the step's lowest reward to its highest."""
    mixed: int = 0
    """Groups whose rewards were not all the same."""
    kl: float = 0.0
    too_long: int = 0


class Trained(NamedTuple):
    """A trained adapter's files, with the metrics of each step."""

    files: dict[str, bytes]
    steps: list[StepMetrics]

    @property
    def losses(self) -> list[float]:
        return [step.loss for step in self.steps]


class LabelledText(Record):
    """A text for an encoder, with the option that its answer picks in each decision."""

    text: str
    picks: list[int]
    by_teacher: bool = False


class FittedHead(NamedTuple):
    """The files of an encoder's head, and what fitting it showed."""

    files: dict[str, bytes]
    right: list[bool]
    """For each row, whether a head that was fitted without it gave its answer."""
    right_untrained: list[bool]
    cut: int
    """How many rows reach `longest`, the most tokens that the encoder reads."""
    longest: int


class NothingLearntError(TunerError):
    """A training gave no evidence of learning, so there is no adapter to try."""


Progress = Callable[[list[StepMetrics], int], None]
"""Hears the steps so far, and how many there will be. If it raises, a checkpoint is written first."""
