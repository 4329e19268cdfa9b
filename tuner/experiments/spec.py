"""The schema of an experiment's file."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from tuner.core.case import Split
from tuner.core.record import Record
from tuner.dataset.similar import NEAR

BASELINE = "baseline"
MOST_SEEDS = 100

Names = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=str | list[str]),
]
Likeness = Annotated[float, Field(gt=0, le=1)] | Literal["exact"]


class Section(Record):
    """A part of an experiment's file."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class Frame(Section):
    """What a case is put under. Text alone is short for `persona`."""

    persona: str = ""
    """Text to add to the end of the system prompt."""
    prompt: str | None = None
    """Text that replaces the system prompt."""
    prompt_file: str | None = None
    """A file that replaces the system prompt, as a path from the project's folder."""
    vars: dict[str, JsonValue] = {}
    """Values for the prompt's `{{placeholders}}`."""

    @model_validator(mode="before")
    @classmethod
    def _from_persona(cls, value: Any) -> Any:
        return {"persona": value or ""} if isinstance(value, str | None) else value

    @model_validator(mode="after")
    def _has_one_prompt(self) -> Self:
        if self.prompt is not None and self.prompt_file is not None:
            raise ValueError("takes `prompt` or `prompt_file`, not both")
        return self


class Pick(Section):
    """Chooses cases by class, tag or id."""

    classes: Names = []
    """Only these classes."""
    tags: Names = []
    """Only cases with these tags."""
    ids: Names = []
    """Only these ids, or globs of them."""
    size: int | None = Field(None, gt=0)
    """How many cases to draw, with the classes taking turns. The default is all of them."""


class Part(Pick):
    """Train cases. Each seed draws its own."""

    frame: str | None = None
    """The frame to learn them under. The default is the condition's."""


class Cases(Pick):
    """Cases to score, the same in every cell."""

    split: Literal[Split, "all"] = "dev"
    """`train`, `dev`, `test` or `all`."""


class Background(Cases):
    """Cases that training should leave as they were."""

    frames: Names = []
    """The frames to score them under. The default is all of them."""
    max_fall: float = Field(0.15, ge=0, le=1)
    """A larger drop from the baseline is flagged."""


class Check(Section):
    """The manipulation check: how well a cell does in the frame that it was trained under."""

    keep: float = Field(0.8, ge=0, le=1)
    """A cell that scores at least this is kept as it is."""
    retrain: float = Field(0.5, ge=0, le=1)
    """A weaker cell that scores at least this is retrained for longer. Below it, its other frames are skipped."""
    factor: int = Field(2, ge=2, le=16)
    """How many times as many epochs the second training gets. A lever without epochs gets more steps."""
    cases: Cases | None = None
    """The cases to check on. The default is those of `evaluate`."""

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.retrain > self.keep:
            raise ValueError("`retrain` must not be above `keep`")
        return self


class Condition(Section):
    """A way to train or change the system, run once for each seed."""

    lever: Names = []
    """One lever, or several in turn. Without one, nothing is trained."""
    steps: int = Field(1, gt=0, le=100)
    """How many steps each lever takes."""
    data: list[Part] = []
    """The train cases, as one part or a list of parts. Each seed draws its own. The default is every train case."""
    frame: str | None = None
    """The frame to train and check it under. The default is the first that `data` names, or else the first of all."""
    model: str | dict[str, JsonValue] | None = None
    """A name under `models:` in agents.yaml, or keys of the agent's model to change."""
    settings: dict[str, JsonValue] = {}
    """Keys of tuner.yaml to change, such as `weights: {epochs: 2}`."""
    check: bool | Cases = True
    """Its own cases for the manipulation check, or `false` to skip the check for a control."""

    @model_validator(mode="before")
    @classmethod
    def _from_one_part(cls, value: Any) -> Any:
        one = isinstance(value, dict) and isinstance(value.get("data"), dict)
        return value | {"data": [value["data"]]} if one else value


class Side(Section):
    """A condition's mean over some frames. A name alone is short for `condition`."""

    condition: str
    """The condition's name."""
    frames: Names = []
    """The frames to average over. The default is the contrast's."""

    @model_validator(mode="before")
    @classmethod
    def _from_condition(cls, value: Any) -> Any:
        return {"condition": value} if isinstance(value, str) else value


class Contrast(Section):
    """A comparison to test."""

    of: Side
    """One side of the comparison, as a condition's name or these keys."""
    against: Side | None = None
    """The other side. The default is the untrained baseline on the same model."""
    frames: Names = []
    """The frames to compare under. The default is all of them."""
    expect: Literal["higher", "lower", "different"] = "different"
    """Whether `of` must be `higher`, `lower` or `different` to pass. The test is always two-sided."""


class Spec(Section):
    """An experiment: its conditions, seeds and frames, and the contrasts to test."""

    question: str = ""
    """The title of the results."""
    version: str | int | None = None
    """The version to start from. The default is your current files."""
    seeds: int | list[int] = 3
    """How many seeds, up to 100, or a list of them."""
    frames: dict[str, Frame] = {"default": Frame()}
    """A prompt or persona to run the cases under. Plain text is short for `persona`."""
    evaluate: Cases = Cases()
    """The cases to score. They are the same for every condition and seed."""
    background: Background | None = None
    """Cases that training shouldn't affect. It takes the keys of `evaluate`, and also:"""
    conditions: dict[str, Condition] = Field(min_length=1)
    """A way to train or change the system. It runs once for each seed, and each such run is a cell."""
    check: Check = Check()
    """The manipulation check, which asks whether a cell does well in the frame that it was trained under."""
    overlap: Likeness = NEAR
    """Leave out a train case that shares this much of its words with a scored case. `exact` drops only duplicates."""
    alpha: float = Field(0.05, ge=0.001, le=0.5)
    """The significance level of the tests and the intervals."""
    primary: dict[str, Contrast] = {}
    """A comparison to test. The primary contrasts share `alpha` between them."""
    secondary: dict[str, Contrast] = {}
    """More contrasts. They are tested, with Holm's correction, only if every primary one passes."""

    @property
    def seed_list(self) -> list[int]:
        return list(range(self.seeds)) if isinstance(self.seeds, int) else self.seeds

    def home(self, condition: Condition) -> str:
        """Return the frame that a condition is trained and checked under."""
        return next(filter(None, [condition.frame, *(part.frame for part in condition.data), *self.frames]))

    def contrasts(self) -> Iterator[tuple[Literal["primary", "secondary"], str, Contrast]]:
        yield from (("primary", name, contrast) for name, contrast in self.primary.items())
        yield from (("secondary", name, contrast) for name, contrast in self.secondary.items())

    def frames_of(self, contrast: Contrast, side: Side | None) -> list[str]:
        return list(dict.fromkeys((side and side.frames) or contrast.frames or self.frames))


def experiment_schema() -> dict[str, Any]:
    """Return the JSON Schema, with the short forms."""
    schema = Spec.model_json_schema()
    shapes = schema["$defs"]
    shapes["Frame"] = {"anyOf": [shapes["Frame"], {"type": ["string", "null"]}]}
    shapes["Side"] = {"anyOf": [shapes["Side"], {"type": "string"}]}
    keys = shapes["Condition"]["properties"]
    keys["data"] = {"description": keys["data"]["description"], "anyOf": [keys["data"], {"$ref": "#/$defs/Part"}]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "An experiment"}
