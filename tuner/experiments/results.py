"""What an experiment found."""

from typing import Literal

from tuner.core.record import Record
from tuner.core.text import count
from tuner.experiments.jobs import Standing
from tuner.experiments.overlap import Overlap
from tuner.experiments.spec import Side


class Estimate(Record):
    """A mean score or difference, with its interval."""

    mean: float
    low: float
    high: float
    seeds: list[int]
    """Those that have all the scores it takes."""
    cases: int


class Row(Record):
    """One condition's score under one frame."""

    condition: str
    frame: str
    trained: bool
    """Whether the condition learnt under this frame."""
    score: Estimate | None


class Training(Record):
    """One attempt at a cell. An untrained cell has one too."""

    condition: str
    seed: int
    effort: int
    counted: bool
    """Whether it is the attempt that rows and contrasts use."""
    standing: Standing
    strength: float | None
    summary: str
    untouched: bool
    system: str
    scores: dict[str, float]
    background: dict[str, float]
    """`scores` and `background` are means, by frame."""


class Tested(Record):
    """A contrast, with its difference and verdict."""

    name: str
    primary: bool
    of: Side
    against: Side
    compares: str
    """`of` and `against` in words."""
    difference: Estimate | None
    before_retraining: Estimate | None
    """The same from every cell's first training, where a cell was trained again."""
    p: float | None
    level: float | None
    """The p-value that it needed."""
    verdict: Literal["higher", "lower", "unproven", "untested"]
    passed: bool
    note: str

    @property
    def chance(self) -> str:
        """The p in words, no finer than the bootstrap's draws resolve."""
        return "" if self.p is None else "p < 0.001" if self.p < 0.001 else f"p = {self.p:.2g}"


class BackgroundDrop(Record):
    """How far training lowered the score on background cases."""

    condition: str
    seed: int
    effort: int
    frame: str
    before: float
    after: float


class Results(Record):
    """All that an experiment found, as results-N.json keeps it."""

    name: str
    question: str
    plan: int
    version: str
    hash: str
    alpha: float
    conditions: list[str]
    frames: list[str]
    seeds: list[int]
    cases: int
    rows: list[Row]
    cells: list[Training]
    contrasts: list[Tested]
    falls: list[BackgroundDrop]
    overlap: list[Overlap]
    warnings: list[str]

    def row(self, condition: str, frame: str) -> Row:
        return next(row for row in self.rows if (row.condition, row.frame) == (condition, frame))

    @property
    def cautions(self) -> list[str]:
        """A sentence for each condition whose background cases fell."""
        said = []
        for condition in dict.fromkeys(fall.condition for fall in self.falls):
            falls = [fall for fall in self.falls if fall.condition == condition]
            worst = max(falls, key=lambda fall: fall.before - fall.after)
            seeds = f"{len({fall.seed for fall in falls})} of {count(len(self.seeds), 'seed')}"
            said.append(
                f"Background cases fell for {condition} in {seeds}, at worst from {worst.before:.0%} to "
                f"{worst.after:.0%} (seed {worst.seed}, under {worst.frame})."
            )
        return said
