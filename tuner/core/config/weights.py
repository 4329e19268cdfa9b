"""The settings of the `weights` lever."""

from typing import Any, Literal

from pydantic import Field

from tuner.core.record import Record

Origin = Literal["answers", "teacher", "samples"]

_FOR_GRPO = {
    "method",
    "rank",
    "alpha",
    "learning_rate",
    "beta2",
    "max_grad_norm",
    "max_length",
    "replay",
    "fresh",
    "grpo",
}


class GrpoSettings(Record):
    """The settings of training by rewards, under `method: grpo`."""

    steps: int = Field(30, gt=0)
    """Training steps."""
    prompts: int = Field(4, gt=0)
    """Cases per step."""
    group: int = Field(8, gt=1)
    """Rollouts per case."""
    temperature: float = Field(1.0, gt=0)
    """The rollouts' temperature."""
    learning_rate: float | None = Field(None, gt=0)
    """Defaults to a fifth of `weights.learning_rate`."""
    updates: int = Field(1, gt=0)
    """Updates per step.

    Clipping restrains those after the first.
    """
    clip: float = Field(0.2, gt=0, lt=1)
    """The clipping range."""
    kl: float = Field(0.02, ge=0)
    """The KL penalty's weight.

    It measures the distance from the base model.
    """
    turns: int = Field(8, gt=0)
    """The most model calls per episode.

    An episode that needs more scores 0.
    """
    max_tokens: int = Field(256, gt=0)
    """The longest reply.

    The model's own limit applies if it is lower. A model that thinks gets three quarters of `max_length`.
    """
    patience: int = Field(5, gt=0)
    """Steps without mixed rewards before giving up."""


class WeightsSettings(Record):
    """The settings of the `weights` lever.

    For labels, tuner chooses `epochs`, `beta2`, `word_dropout` and `splice` from the cases.
    """

    method: Literal["sft", "grpo"] = "sft"
    """`sft` (supervised) or `grpo` (reinforcement learning)."""
    steps: int = Field(2, gt=0)
    """The most adapters per run."""
    rank: int = Field(16, gt=0)
    """LoRA's rank. An adapter that is trained further keeps its own."""
    alpha: int = Field(32, gt=0)
    """LoRA's alpha."""
    learning_rate: float | None = Field(None, gt=0)
    """The peak rate; wider models default lower.

    The default is 0.576 divided by the model's width, and at most 0.005.
    """
    warmup: float = Field(0.1, ge=0, lt=1)
    """The share of steps spent warming up.

    The rate then falls linearly.
    """
    max_grad_norm: float = Field(1.0, gt=0)
    """The gradient clipping norm."""
    beta2: float = Field(0.999, gt=0, lt=1)
    """Adam's second decay rate."""
    epochs: int = Field(3, gt=0)
    """Passes over the data. If the first adapter is rejected, the next gets twice as many."""
    batch_size: int = Field(8, gt=0)
    """Examples per update."""
    max_length: int = Field(2048, gt=0)
    """Examples with more tokens are skipped. tuner reports them."""
    gradient_checkpointing: bool = False
    """Trade speed for memory.

    It is switched on anyway when the device runs out of memory.
    """
    find_labels: bool = True
    """Restrict replies to labels, for classification. It applies when the train answers are a closed set."""
    among_labels: bool = False
    """Learn only to choose among `labels`.

    That is a little faster, but the adapter must always be restricted to them.
    """
    word_dropout: float = Field(0, ge=0, lt=1)
    """The share of input words dropped.

    Each epoch drops different ones.
    """
    splice: float = Field(0, ge=0, le=1)
    """The share of inputs given another's ending. The ending comes from an input with the same reply."""
    sources: list[Origin] = Field(["answers", "teacher", "samples"], min_length=1)
    """Where training replies come from. The first source that has a reply for a case gives it."""
    teacher: str | None = None
    """The model, version or tag to distill. A model is a name under `models` in agents.yaml."""
    samples: int = Field(4, gt=0)
    """Replies to sample per case."""
    more_samples: int = Field(8, ge=0)
    """Extra samples if none passes.

    A case gets them again in each round.
    """
    temperature: float = Field(1.0, gt=0)
    """The samples' temperature."""
    replay: float = Field(4, ge=0)
    """Old cases replayed per new one. It applies when an adapter is trained further."""
    fresh: int = Field(128, gt=0)
    """The most new cases per continuous step."""
    background: str | None = None
    """A file of cases that preserve general skills. They are trained on, and never scored."""
    background_share: float = Field(0.1, gt=0, lt=1)
    """Their share of the training data."""
    trim: bool = True
    """Try a shorter prompt after training."""
    grpo: GrpoSettings = GrpoSettings()
    """These apply with `method: grpo`."""

    @property
    def recipe(self) -> dict[str, Any]:
        """All that can change what a step trains, under the method in use."""
        if self.method == "grpo":
            return self.model_dump(include=_FOR_GRPO)
        return self.model_dump(exclude={"steps", "trim", "gradient_checkpointing", "grpo"})

    @property
    def in_force(self) -> dict[str, Any]:
        """The recipe as one flat list, for the record."""
        recipe = self.recipe
        flat = recipe | {name: value for name, value in recipe.pop("grpo", {}).items() if value is not None}
        return {name: value for name, value in flat.items() if value is not None and name not in ("method", "grpo")}
