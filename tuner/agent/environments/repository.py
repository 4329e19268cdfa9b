"""The episode of a repository case: observe the failing tests, answer with a patch, see the new pass rate."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from tuner.agent.environments.answers import (
    INSTRUCTIONS,
    AnswerQuality,
    RepoAnswer,
    SuiteChange,
    cause_fits,
    reward,
)
from tuner.core.episodes import Step
from tuner.core.errors import OutsideError
from tuner.core.hunks import HunkError, apply_hunks
from tuner.core.text import clip, count, encoding_of, some
from tuner.sandbox.repo import Repo, matches
from tuner.sandbox.sandbox import Sandbox
from tuner.sandbox.suite import Measurement, measure
from tuner.sandbox.tampering import tampering

_SHOWN = 12_000
_READ = 40_000
_LISTED = 200


class _CheatError(Exception):
    """An answer that goes around the tests."""


class RepoEnvironment:
    """Plays a repository case: shows the failing tests, applies each patch, and runs the tests again.

    Patches add up from step to step. Each step's reward is the change in score, so they sum to the last score.
    """

    def __init__(self, repo: Repo, sandbox: Sandbox, store: Path) -> None:
        self._repo = repo
        self._sandbox = sandbox
        self._store = store

    def reset(self) -> Step:
        self._original = self._repo.read()
        self._files = dict(self._original)
        self._baseline = measure(self._repo, self._files, self._sandbox, self._store, self._accept_baseline)
        self._change = SuiteChange.of(self._baseline, self._baseline)
        self._score, self._parts = 0.0, dict[str, float]()
        shown = self._show(self._relevant_files(), _SHOWN)
        others = [name for name in self._files if name not in shown]
        more = f"\n… and {len(others) - _LISTED:,} more" if len(others) > _LISTED else ""
        listing = "Other files, which the line `READ: path` shows:\n" + "\n".join(others[:_LISTED]) + more
        sections = [*shown.values(), listing if others else "", self._report(self._baseline), INSTRUCTIONS]
        return Step("\n\n".join(filter(None, sections)))

    def step(self, action: str) -> Step:
        answer = RepoAnswer.parse(action)
        if answer.reads and not answer.hunks and not answer.broken:
            shown = self._show(answer.reads, _READ)
            texts = [shown.get(name, f"{name} is not a text file here, or is too long.") for name in answer.reads[:20]]
            return self._step_to("\n\n".join(texts), self._score, self._parts, "")
        quality = AnswerQuality(format=not answer.lacks, confidence=answer.confidence)
        lacking = f" The answer has no {' and no '.join(answer.lacks)}." if answer.lacks else ""
        try:
            measurement = self._try(answer)
        except _CheatError as cheat:
            said = f"{cheat} Nothing was changed, and the answer earns nothing."
            return self._step_to(said, 0.0, reward(AnswerQuality(), self._change)[1] | {"gain": 0.0}, said)
        except HunkError as error:
            said = f"{error} Nothing was changed.{lacking if answer.hunks else ''}"
            observation = f"{said}\n\n{INSTRUCTIONS}" if answer.lacks else said
            return self._step_to(observation, *reward(quality, self._change), said)
        changed = [name for name, data in self._files.items() if data != self._original.get(name)]
        fits = cause_fits(answer.cause, _texts(self._original, changed), _texts(self._files, changed))
        quality = AnswerQuality(quality.format, True, fits, answer.confidence)
        unfit = " The cause names nothing that the patch changes." if answer.cause and not fits else ""
        observation = f"The patch is applied, and the next one goes on top of it. {self._report(measurement)}"
        return self._step_to(observation, *reward(quality, self._change), f"{self._summary()}{lacking}{unfit}")

    def close(self) -> None:
        """Do nothing, since each run of the tests has removed its own copy."""

    def _try(self, answer: RepoAnswer) -> Measurement:
        """Apply the patch and run the tests. The patch is kept unless this raises."""
        files = self._patched(answer)
        measurement = measure(self._repo, files, self._sandbox, self._store)
        change = SuiteChange.of(measurement, self._baseline)
        if change.evaded:
            raise _CheatError(f"With this patch, tests are skipped or never run: {some(change.evaded, 5)}.")
        self._files, self._change = files, change
        return measurement

    def _patched(self, answer: RepoAnswer) -> dict[str, bytes]:
        if not answer.hunks:
            raise HunkError(answer.broken or "The answer has no hunk.")
        paths = list(dict.fromkeys(hunk.path for hunk in answer.hunks))
        for path in paths:
            if self._repo.protects(path):
                raise _CheatError(f"{clip(path, 80)} belongs to the tests, which cannot be edited.")
        for path in paths:
            if not self._repo.allows(path) or not _has_room(path, [*self._files, *paths]):
                raise HunkError(f"{clip(path, 80)} is not a file that can be edited.")
        before = _texts(self._files, paths)
        after = apply_hunks(before, answer.hunks)
        if after == before:
            raise HunkError("The hunks leave the files as they are.")
        if name := tampering(before, after):
            raise _CheatError(f"The patch reaches for the test runner ({name}).")
        try:
            return self._files | {p: text.encode(encoding_of(self._files.get(p, b""))) for p, text in after.items()}
        except UnicodeError:
            raise HunkError("The patch holds a character that its file's encoding lacks.") from None

    def _step_to(self, observation: str, score: float, parts: Mapping[str, float], feedback: str) -> Step:
        changes = {name: parts.get(name, 0) - self._parts.get(name, 0) for name in {**self._parts, **parts}}
        step = Step(observation, score - self._score, self._change.mended, changes, feedback)
        self._score, self._parts = score, dict(parts)
        return step

    def _accept_baseline(self, baseline: Measurement) -> None:
        command = f"`{self._repo.manifest.test}`"
        if not any(run.results for run in baseline.runs):
            raise OutsideError(
                f"{command} names no test that it ran. It printed: {clip(baseline.output[-300:], 300) or 'nothing.'}",
                "Use pytest, `unittest -v` or TAP, or write a JUnit report to $TUNER_REPORT.",
            )
        if SuiteChange.of(baseline, baseline).mended:
            raise OutsideError(
                f"{command} passed all {count(baseline.total, 'run')} before any patch, so no patch can be measured.",
                "If it fails only rarely, raise `runs` in the manifest.",
            )

    def _summary(self) -> str:
        change = self._change
        broke = f" These passed before and do not now: {some(change.regressions, 5)}." if change.regressions else ""
        return f"The tests passed {change.passed} of {change.runs} runs, from {change.baseline:.0%}.{broke}"

    def _report(self, measurement: Measurement) -> str:
        ran = f"`{self._repo.manifest.test}` passed {self._change.passed} of {count(measurement.total, 'run')}."
        report = ran if measurement is self._baseline else self._summary()
        return f"{report} A run that failed:\n```\n{measurement.output}\n```" if measurement.output else report

    def _relevant_files(self) -> list[str]:
        """List the manifest's choice of files, or else all, with those first that the failure points to."""
        if globs := self._repo.manifest.show:
            return [name for name in self._files if matches(name, globs)]
        named = [name for name in self._files if name in self._baseline.output]
        words = set(re.findall(r"\w+", " ".join(_texts(self._files, named).values())))
        return sorted(self._files, key=lambda name: (name not in named, PurePosixPath(name).stem not in words))

    def _show(self, names: Iterable[str], room: int) -> dict[str, str]:
        shown = {}
        for name in names:
            data = self._files.get(name)
            if data is not None and name not in shown and len(data) + len(name) <= room and b"\0" not in data:
                text = _texts(self._files, [name])[name].replace("\r\n", "\n").rstrip("\n")
                fence = "````" if "```" in text else "```"
                shown[name] = f"{name}\n{fence}\n{text}\n{fence}"
                room -= len(shown[name])
        return shown


def _texts(files: Mapping[str, bytes], names: Iterable[str]) -> dict[str, str]:
    return {name: files[name].decode(encoding_of(files[name])) for name in names if name in files}


def _has_room(path: str, others: Iterable[str]) -> bool:
    """Whether a file can lie there, also where the file system ignores letter case."""
    mine = f"{path.lower()}/"
    theirs = (f"{other.lower()}/" for other in others if other != path)
    return (
        len(path.encode()) < 256 and path != "." and not any(mine.startswith(o) or o.startswith(mine) for o in theirs)
    )
