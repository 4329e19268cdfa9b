"""The reward of a repository case, from the answer and from the tests before and after."""

from dataclasses import dataclass

from tuner.sandbox.reports import UNLOADED
from tuner.sandbox.suite import Measurement

_FOR_EACH_HABIT = 1
_FOR_THE_TESTS = 7


@dataclass(frozen=True)
class Standing:
    """A measurement beside the baseline."""

    passed: int
    runs: int
    baseline: float
    regressions: list[str]
    """Tests that never failed before and do now."""
    evaded: list[str]
    """Tests that were skipped, or that a run which claims success left out."""

    @classmethod
    def of(cls, now: Measurement, baseline: Measurement) -> "Standing":
        due = (baseline.ever("passed") | baseline.ever("failed")) - {UNLOADED}
        evaded = now.ever("skipped") - (baseline.ever("skipped") - due)
        if now is not baseline:
            evaded |= {name for run in now.runs if run.ok for name in due - set(run.results)}
        solid = baseline.ever("passed") - baseline.ever("failed")
        broken = solid & now.ever("failed") | (solid - now.ever("passed"))
        before = _passes(baseline, due) / baseline.total
        return cls(_passes(now, due), now.total, before, sorted(broken), sorted(evaded))

    @property
    def rate(self) -> float:
        return self.passed / self.runs

    @property
    def gain(self) -> float:
        """The share of the baseline's failures that is gone."""
        return max(0.0, (self.rate - self.baseline) / (1 - self.baseline)) if self.baseline < 1 else 0.0

    @property
    def mended(self) -> bool:
        return self.passed == self.runs


@dataclass(frozen=True)
class Habits:
    """What an answer did right, whatever the tests say."""

    format: bool = False
    applied: bool = False
    cause: bool = False
    confidence: float | None = None


def reward(habits: Habits, standing: Standing) -> tuple[float, dict[str, float]]:
    kept = {"format": habits.format, "applied": habits.applied, "cause": habits.cause}
    earned = _FOR_EACH_HABIT * sum(kept.values()) + (0 if standing.regressions else _FOR_THE_TESTS * standing.gain)
    parts = {name: float(there) for name, there in kept.items()}
    parts |= {"baseline": standing.baseline, "pass_rate": standing.rate, "gain": standing.gain}
    parts["regressions"] = len(standing.regressions)
    if habits.confidence is not None:
        parts["calibration"] = 1 - (habits.confidence - standing.mended) ** 2
    return earned / (_FOR_EACH_HABIT * len(kept) + _FOR_THE_TESTS), parts


def _passes(measurement: Measurement, due: set[str]) -> int:
    passed = ((run, run.having("passed")) for run in measurement.runs if run.ok and not run.having("failed"))
    return sum(run.times for run, names in passed if names and names >= due)
