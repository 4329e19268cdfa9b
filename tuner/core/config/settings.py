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
    threshold: float = Field(0.35, gt=0, le=1)
    """Unless it is given, any net gain will do after a gain on train cases, or where there is no dev split."""
    trials: int = Field(1, gt=0)
    max_cases: int | None = Field(200, gt=0)
    noisy: bool | Literal["auto"] = "auto"
    reruns: int = Field(2, gt=0)
    """How often a case that flipped is run again on each side, if the model is noisy."""
    keep_cheaper: bool = True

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
    pass_at: float = Field(1.0, gt=0, le=1)
    levers: list[str] | None = None
    """Without it, every lever that can run."""
    gate: GateSettings = GateSettings()
    retention: RetentionSettings = RetentionSettings()
    budget: BudgetSettings = BudgetSettings()
    watch: WatchSettings = WatchSettings()
    sandbox: SandboxSettings = SandboxSettings()
    cluster: ClusterSettings = ClusterSettings()
    track: list[SystemPath] = []
    seed: int = 0
    workers: int = Field(4, gt=0)
    wave: int = Field(32, gt=0)
    """How many train cases run before a lever is asked again."""
    tries: int = Field(4, gt=0)
    """How many steps of one lever a parked case may be the subject of."""
    providers: dict[str, Provider] = {}
    analyst: ModelSpec | None = None
    judge: ModelSpec | None = None
    judge_instructions: str = ""
    """What the judge is told on every case, after a grader's own `instructions`. `tuner judge align` writes it."""
    embeddings: EmbeddingSpec | None = None
    """The model that groups failures, and that the `examples` lever tries for the nearest. Without it, TF-IDF."""
    examples: ExamplesSettings = ExamplesSettings()
    prose: ProseSettings = ProseSettings()
    memory: MemorySettings = MemorySettings()
    weights: WeightsSettings = WeightsSettings()
