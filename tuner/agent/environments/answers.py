"""Reading an answer to a repository case, and rewarding it by its form and by the tests before and after."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import PurePosixPath

from tuner.core.hunks import FORMAT, Hunk, HunkError, parse_hunks
from tuner.sandbox.suite import UNLOADED, Measurement
from tuner.sandbox.tampering import COMMENTS

INSTRUCTIONS = f"""\
Find the cause and mend it. You cannot edit or skip the tests. Answer in this form, with one or more hunks:

CAUSE: one sentence that names the function or variable at fault
CONFIDENCE: a number from 0 to 1
{FORMAT}"""

_CAUSE_LENGTH = 500
_FIELD = r"^[ \t*#>-]*{}[* ]*:[*\s]*"
_FLAGS = re.IGNORECASE | re.MULTILINE
_CAUSE = re.compile(_FIELD.format("(?:root )?cause") + r"(?!confidence)(\S.*)", _FLAGS)
_CONFIDENCE = re.compile(_FIELD.format("confidence") + r"(\d*\.?\d+) ?(%?)", _FLAGS)
_READ = re.compile(_FIELD.format("read") + r"`?([^`\n]+)", _FLAGS)
_NAME = re.compile(r"[^\W\d]\w{2,}")
_SCOPE = re.compile(r"\b(?:def|class|function|fn|func)\s+(\w+)")
_COMMON = frozenset(
    re.findall(r"\w+", "and are class def else false for from import none not return self the this true while with")
)
_FOR_EACH_QUALITY = 1
_FOR_THE_TESTS = 7


@dataclass(frozen=True)
class RepoAnswer:
    """The cause, confidence, patch and requests for files in a reply to a repository case."""

    cause: str
    confidence: float | None
    hunks: Sequence[Hunk]
    reads: Sequence[str]
    broken: str = ""
    """Why the hunks could not be read."""

    @classmethod
    def parse(cls, reply: str) -> "RepoAnswer":
        cause, stated = _CAUSE.search(reply), _CONFIDENCE.search(reply)
        confidence = float(stated[1]) / (100 if stated[2] else 1) if stated else None
        try:
            hunks, broken = parse_hunks(reply), ""
        except HunkError as error:
            hunks, broken = [], str(error)
        return cls(
            cause[1].strip()[:_CAUSE_LENGTH] if cause else "",
            confidence if confidence is not None and confidence <= 1 else None,
            hunks,
            [path.strip().removeprefix("./") for path in _READ.findall(reply)],
            broken,
        )

    @property
    def lacks(self) -> list[str]:
        given = {"CAUSE": self.cause, "CONFIDENCE from 0 to 1": self.confidence is not None, "hunk": self.hunks}
        return [name for name, there in given.items() if not there]


def cause_fits(cause: str, before: Mapping[str, str], after: Mapping[str, str]) -> bool:
    """Whether the cause names something that the patch changes: a name on its lines, their function, or their file."""
    touched: set[str] = set()
    for path, text in after.items():
        old, new = before.get(path, "").split("\n"), text.split("\n")
        for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            if kind != "equal":
                code = COMMENTS.sub("", "\n".join(old[start:end] + new[new_start:new_end]))
                touched.update(_NAME.findall(code), _SCOPE.findall("\n".join(old[:start]))[-1:])
                touched.add(PurePosixPath(path).stem)
    said = {word.strip("_") for word in _NAME.findall(cause.lower())}
    return bool(({name.lower().strip("_") for name in touched} - _COMMON) & said)


@dataclass(frozen=True)
class SuiteChange:
    """How a measurement of the tests compares with the baseline."""

    passed: int
    runs: int
    baseline: float
    regressions: list[str]
    """Tests that never failed before and do now."""
    evaded: list[str]
    """Tests that were skipped, or that a run which claims success left out."""

    @classmethod
    def of(cls, now: Measurement, baseline: Measurement) -> "SuiteChange":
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
class AnswerQuality:
    """What an answer did right, whatever the tests say."""

    format: bool = False
    applied: bool = False
    cause: bool = False
    confidence: float | None = None


def reward(quality: AnswerQuality, change: SuiteChange) -> tuple[float, dict[str, float]]:
    kept = {"format": quality.format, "applied": quality.applied, "cause": quality.cause}
    earned = _FOR_EACH_QUALITY * sum(kept.values()) + (0 if change.regressions else _FOR_THE_TESTS * change.gain)
    parts = {name: float(there) for name, there in kept.items()}
    parts |= {"baseline": change.baseline, "pass_rate": change.rate, "gain": change.gain}
    parts["regressions"] = len(change.regressions)
    if quality.confidence is not None:
        parts["calibration"] = 1 - (quality.confidence - change.mended) ** 2
    return earned / (_FOR_EACH_QUALITY * len(kept) + _FOR_THE_TESTS), parts


def _passes(measurement: Measurement, due: set[str]) -> int:
    passed = ((run, run.having("passed")) for run in measurement.runs if run.ok and not run.having("failed"))
    return sum(run.times for run, names in passed if names and names >= due)
