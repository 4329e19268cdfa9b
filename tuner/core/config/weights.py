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
    prompts: int = Field(4, gt=0)
    """Cases in a step."""
    group: int = Field(8, gt=1)
    """Plays of each case."""
    temperature: float = Field(1.0, gt=0)
    learning_rate: float | None = Field(None, gt=0)
    """Without one, a fifth of the supervised rate."""
    updates: int = Field(1, gt=0)
    """How often a step's plays are learnt from. Clipping restrains those after the first."""
    clip: float = Field(0.2, gt=0, lt=1)
    kl: float = Field(0.02, ge=0)
    """The weight of the distance from the base model."""
    turns: int = Field(8, gt=0)
    """The most model calls in an episode. One that needs more scores 0."""
    max_tokens: int = Field(256, gt=0)
    """Of one reply, unless the model's own limit is lower. One that thinks gets three quarters of `max_length`."""
    patience: int = Field(5, gt=0)
    """After this many steps without a group of mixed rewards, the training is refused."""


class WeightsSettings(Record):
    """The settings of the `weights` lever. For labels, `epochs`, `beta2` and the rewording follow the cases."""

    method: Literal["sft", "grpo"] = "sft"
    steps: int = Field(2, gt=0)
    """How many adapters a run may train."""
    rank: int = Field(16, gt=0)
    alpha: int = Field(32, gt=0)
    learning_rate: float | None = Field(None, gt=0)
    """The peak rate. Without one, it follows the model's width: 1e-3 for SmolLM2-135M, less for wider models."""
    warmup: float = Field(0.1, ge=0, lt=1)
    """The share of the steps over which the rate rises."""
    max_grad_norm: float = Field(1.0, gt=0)
    beta2: float = Field(0.999, gt=0, lt=1)
    """Adam's memory of the gradient's size."""
    epochs: int = Field(3, gt=0)
    batch_size: int = Field(8, gt=0)
    max_length: int = Field(2048, gt=0)
    """An example with more tokens than this is left out and reported."""
    gradient_checkpointing: bool = False
    """From the start. It is switched on anyway when the device runs out of memory."""
    find_labels: bool = True
    """Whether an agent is held to the train answers, if they are a closed set."""
    among_labels: bool = False
    """For an agent with `labels`: learn only the choice among them, and not how to spell them."""
    word_dropout: float = Field(0, ge=0, lt=1)
    """The share of a question's words that an epoch leaves out."""
    splice: float = Field(0, ge=0, le=1)
    """The share of questions that an epoch ends with the end of another that has the same reply."""
    sources: list[Origin] = Field(["answers", "teacher", "samples"], min_length=1)
    """Where a case's reply may come from. The first that has one gives it."""
    teacher: str | None = None
    """A name under `models:` in agents.yaml, or a version or tag."""
    samples: int = Field(4, gt=0)
    """Of the model's own, for a case. One that none of them passes gets `more_samples` as well, in each round."""
    more_samples: int = Field(8, ge=0)
    temperature: float = Field(1.0, gt=0)
    replay: float = Field(4, ge=0)
    """Earlier cases for each fresh one, when an adapter is trained further."""
    fresh: int = Field(128, gt=0)
    """The most fresh cases in a step of a continuous run."""
    background: str | None = None
    """A file of cases with answers, to keep general skills. They are trained on, and never scored."""
    background_share: float = Field(0.1, gt=0, lt=1)
    trim: bool = True
    """Whether a shorter prompt is tried once an adapter is kept."""
    grpo: GrpoSettings = GrpoSettings()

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
