"""The schema of `tuner.yaml`."""

from typing import Any, Literal

from pydantic import Field, model_validator

from tuner.core.case import Check
from tuner.core.config.agents import SystemPath
from tuner.core.config.budget import BudgetSettings
from tuner.core.config.levers import ExamplesSettings, MemorySettings, ProseSettings
from tuner.core.config.models import EmbeddingSpec, ModelSpec, Provider
from tuner.core.config.runs import ClusterSettings, RetentionSettings, WatchSettings
from tuner.core.config.sandbox import SandboxSettings
from tuner.core.config.weights import WeightsSettings
from tuner.core.record import Record

SMALL = 40
"""With fewer cases than this, nothing is held out."""
_NET_GAIN = 0.5


class GateSettings(Record):
    """How a candidate is compared with its parent on the dev split."""

    rule: Literal["sign", "strict"] = "sign"
    """`sign` is a sign test; `strict` allows no loss.

    Both need a gain. `gate: strict` is short for `gate: {rule: strict}`.
    """
    threshold: float = Field(0.35, gt=0, le=1)
    """The p-value to reach. Unless you set it, a gain on train cases needs only a net gain.

    So does any change in a project that has no dev split.
    """
    trials: int = Field(1, gt=0)
    """Runs per case, also in the proof.

    A case's score is their mean.
    """
    max_cases: int | None = Field(200, gt=0)
    """The most validation cases to use."""
    noisy: bool | Literal["auto"] = "auto"
    """Whether identical requests get different replies."""
    reruns: int = Field(2, gt=0)
    """Extra runs of flipped cases, if noisy.

    They are made on both sides.
    """
    keep_cheaper: bool = True
    """Count fewer tokens as a gain."""

    @model_validator(mode="before")
    @classmethod
    def _from_rule(cls, value: Any) -> Any:
        return {"rule": value} if isinstance(value, str) else value

    @property
    def has_threshold(self) -> bool:
        return "threshold" in self.model_fields_set and self.threshold != _NET_GAIN

    def on_net_gain(self) -> "GateSettings":
        """Return the settings under which any net gain is enough, unless the user has chosen a threshold."""
        return self if self.has_threshold else self.model_copy(update={"threshold": _NET_GAIN})


class Settings(Record):
    """How a project is graded and tuned: all of `tuner.yaml`."""

    graders: list[Check] = []
    """How replies are scored; exact match by default."""
    pass_at: float = Field(1.0, gt=0, le=1)
    """The score that passes a case."""
    levers: list[str] | None = None
    """Any of `prose`, `examples`, `memory`, `weights` and `file.py:Class`. The default is all that can run."""
    gate: GateSettings = GateSettings()
    """How changes are checked on the validation set."""
    retention: RetentionSettings = RetentionSettings()
    """Cases that must not get worse. Test cases are never among them."""
    budget: BudgetSettings = BudgetSettings()
    """Limits on all runs together."""
    watch: WatchSettings = WatchSettings()
    """Monitoring for unattended runs."""
    sandbox: SandboxSettings = SandboxSettings()
    """Where model-written code runs."""
    cluster: ClusterSettings = ClusterSettings()
    """These apply with `--cluster`."""
    track: list[SystemPath] = []
    """More paths to version."""
    seed: int = 0
    """The random seed.

    It decides the order of cases and the levers' choices.
    """
    workers: int = Field(4, gt=0)
    """How many cases run at once."""
    wave: int = Field(32, gt=0)
    """How many train cases run between tuning steps."""
    tries: int = Field(4, gt=0)
    """Steps a lever may spend on one case."""
    providers: dict[str, Provider] = {}
    """More providers, for the models below. Those of agents.yaml can be used too."""
    analyst: ModelSpec | None = None
    """The model that rewrites prompts."""
    judge: ModelSpec | None = None
    """The LLM judge."""
    judge_instructions: str = ""
    """The judge's standing instructions, written by `tuner judge align`.

    They follow a grader's own `instructions`.
    """
    embeddings: EmbeddingSpec | None = None
    """Groups failures and finds similar examples. Without it, tuner uses TF-IDF."""
    examples: ExamplesSettings = ExamplesSettings()
    """This lever adds few-shot examples."""
    prose: ProseSettings = ProseSettings()
    """This lever rewrites prompts."""
    memory: MemorySettings = MemorySettings()
    """This lever collects notes."""
    weights: WeightsSettings = WeightsSettings()
    """This lever fine-tunes a local model."""
