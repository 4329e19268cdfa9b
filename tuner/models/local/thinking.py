"""The ways in which chat templates mark a model's thinking."""

from dataclasses import dataclass, replace
from typing import Literal

State = Literal["open", "closed", "unopened"]
"""Where a prompt leaves the model: inside its thinking, past it, or free to begin it."""

FIELDS = ("reasoning_content", "reasoning", "thinking")
"""The keys of a message under which templates look for its thinking."""


@dataclass(frozen=True)
class Marks:
    """A reply that thinks is `opens`, the thought, `before`, `closes`, `gap`, and then the answer."""

    opens: str
    closes: str
    before: str = "\n"
    gap: str = "\n\n"

    def state(self, prompt: str) -> State:
        end = prompt.rstrip()
        return "open" if end.endswith(self.opens) else "closed" if end.endswith(self.closes) else "unopened"

    def lead(self, state: State, thought: str) -> str:
        """Return what stands between a prompt and its answer."""
        if state == "closed":
            return ""
        if state == "unopened" and not thought and self == CHANNELS:
            return self.closes
        opening = "" if state == "open" else self.opens + self.before * (self != CHANNELS)
        return opening + thought + self.before + self.closes + self.gap


CHANNELS = Marks("<|channel|>analysis<|message|>", "<|channel|>final<|message|>", "<|end|><|start|>assistant", "")
"""gpt-oss's format, in which even an answer without thinking has to name its channel."""
TAGS = (
    *(Marks(f"<{name}>", f"</{name}>") for name in ("think", "thinking", "thought", "reasoning", "seed:think")),
    Marks("[THINK]", "[/THINK]", "", ""),
    Marks("◁think▷", "◁/think▷", "", ""),
    Marks("<|START_THINKING|>", "<|END_THINKING|>", "", ""),
    Marks("<|channel>thought", "<channel|>", gap=""),
)


def find_marks(samples: list[str], answer: str) -> Marks | None:
    """Tell how a template marks thinking, from what it wrote after a question: `answer`, or only a prompt's end."""
    for marks in (CHANNELS, *TAGS):
        if any(marks.opens in sample or marks.closes in sample for sample in samples):
            gaps = (
                sample.rpartition(marks.closes)[2].partition(answer)[0] for sample in samples if marks.closes in sample
            )
            gap = next(gaps, marks.gap)
            return marks if gap.strip() or marks is CHANNELS else replace(marks, gap=gap)
    return None


def has_marks(text: str) -> bool:
    return "<|channel|>" in text or any(marks.opens in text or marks.closes in text for marks in TAGS)
