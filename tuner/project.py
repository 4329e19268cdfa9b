"""The library's front door. Each method is a command, and returns what that command's `--json` prints."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from tuner.core.errors import InputError
from tuner.core.events import Listener, ignore
from tuner.core.layout import Layout
from tuner.loop.runs import Selection
from tuner.loop.workspace import Workspace
from tuner.models.limits import UNLIMITED, Amount

# What runs cases is imported by the methods that need it, which keeps `status` and `log` quick.
if TYPE_CHECKING:
    from tuner.dataset.store import CaseStore
    from tuner.loop.asking import Answer
    from tuner.loop.doctor import Checkup
    from tuner.loop.engine import Engine
    from tuner.loop.estimate import Estimate
    from tuner.loop.judging import JudgeCheck
    from tuner.loop.overrides import Overrides
    from tuner.loop.retry import RetryPlan
    from tuner.loop.scoring import Evaluation
    from tuner.loop.spending import Spending
    from tuner.loop.start import Summary
    from tuner.loop.status import Status
    from tuner.loop.story import CandidateStory, CaseStory
    from tuner.loop.verify import Verification
    from tuner.loop.versions import LoggedVersion, Recorded
    from tuner.systems.diff import Diff
    from tuner.systems.history import Version

Name = str | int
"""Of a version: `v03`, `v3`, 3, the start of its hash, or a tag."""


class Project:
    """The project in `folder` or above it. `on_event` hears what a run is doing."""

    def __init__(self, folder: str | PathLike[str] = ".", *, on_event: Listener = ignore) -> None:
        self.workspace = Workspace(Layout.find(Path(folder)), on_event)

    @classmethod
    def init(
        cls,
        folder: str | PathLike[str] = ".",
        *,
        example: str | None = None,
        model: str | None = None,
        base_url: str | None = None,
        provider: str | None = None,
        analyst: str | None = None,
        prompt: str | PathLike[str] | None = None,
        on_event: Listener = ignore,
    ) -> Project:
        """Make a project from a starter or around a model, and record `v01`."""
        from tuner import scaffold

        if example and (model or base_url or provider or analyst or prompt):
            raise InputError("An example brings its own model and prompt.", "Give --example alone, or --model instead.")
        if example:
            scaffold.from_starter(Path(folder), example)
        elif model:
            scaffold.around_model(Path(folder), model, base_url, analyst, Path(prompt) if prompt else None, provider)
        else:
            names = ", ".join(scaffold.starters())
            raise InputError("Say what the project starts from.", f"Give --model NAME, or --example NAME ({names}).")
        return cls(folder, on_event=on_event)

    def __enter__(self) -> Project:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.workspace.close()

    @property
    def root(self) -> Path:
        return self.workspace.layout.root

    @property
    def dataset(self) -> CaseStore:
        return self.workspace.cases

    def start(
        self,
        *,
        levers: Sequence[str] = (),
        workers: int | None = None,
        classes: Sequence[str] = (),
        ids: Sequence[str] = (),
        limit: int | None = None,
        seed: int | None = None,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
        force: bool = False,
        **overrides: Unpack[Overrides],
    ) -> Summary:
        """Run or resume the loop. A run that is stopped, or ends short of its proof, says so in `ending`.

        `max_time` is in seconds. `apply_at`, `tries`, `recheck`, `mem_tries` and `merge_every` replace those settings.
        """
        from tuner.loop.start import Options, start

        limits = Amount.limit(max_calls, max_tokens, max_cost, max_time)
        with self._engine(workers, limits, overrides) as engine:
            return start(engine, Options(_listed(levers), _selection(classes, ids, limit), seed, force))

    def estimate(
        self,
        *,
        levers: Sequence[str] = (),
        workers: int | None = None,
        classes: Sequence[str] = (),
        ids: Sequence[str] = (),
        limit: int | None = None,
        seed: int | None = None,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
        force: bool = False,
        **overrides: Unpack[Overrides],
    ) -> Estimate:
        """What `start` with the same arguments would take. It calls no model and records nothing."""
        from tuner.loop.estimate import estimate
        from tuner.loop.start import Options

        limits = Amount.limit(max_calls, max_tokens, max_cost, max_time)
        with self._engine(workers, limits, overrides) as engine:
            return estimate(engine, Options(_listed(levers), _selection(classes, ids, limit), seed, force))

    def spend(self, by: Sequence[str] = ("stage", "model"), *, case: str | None = None) -> Spending:
        """What has been spent on this machine, split by any of `step`, `stage`, `model` and `case`."""
        from tuner.loop.spending import spending

        return spending(self.workspace, by, case)

    def run(
        self, text: str, version: Name | None = None, *, vars: Mapping[str, str] | None = None, fresh: bool = False
    ) -> Answer:
        """Ask a version, a candidate or the working files one question."""
        from tuner.loop.asking import answer

        with self._engine() as engine:
            return answer(engine, version, text, vars or {}, fresh)

    def propose(
        self, edit: str | PathLike[str], *, message: str = "", ids: Sequence[str] = (), workers: int | None = None
    ) -> CandidateStory:
        """Put a patch, or a folder laid out like the project, through the checks and the gate."""
        from tuner.loop.submitting import submit

        with self._engine(workers) as engine:
            return submit(engine, Path(edit), message, _listed(ids))

    def doctor(self) -> Checkup:
        """Try every configured model."""
        from tuner.loop.doctor import examine

        with self._engine() as engine:
            return examine(engine)

    def check_judge(self, file: str | PathLike[str], *, workers: int | None = None) -> JudgeCheck:
        """Measure the judge against the verdicts in a file."""
        from tuner.loop.judging import check_judge

        with self._engine(workers) as engine:
            return check_judge(engine, Path(file))

    def stop(self, *, wait: float = 60) -> bool:
        """Ask the run that holds the project, in whatever process, to stop. Returns whether there was one."""
        return self.workspace.ask_to_stop(wait)

    def status(self) -> Status:
        from tuner.loop.status import read_status

        return read_status(self.workspace)

    def retry(
        self,
        *ids: str | Sequence[str],
        difficult: bool = False,
        classes: Sequence[str] = (),
        confirm: Callable[[RetryPlan], bool] = lambda plan: True,
    ) -> RetryPlan:
        """Open another round for difficult cases, if `confirm` agrees to the plan. `start` then runs it."""
        from tuner.loop.retry import retry

        return retry(
            self.workspace, [id for given in ids for id in _listed(given)], difficult, _listed(classes), confirm
        )

    def eval(
        self,
        version: Name | None = None,
        *,
        split: str | None = None,
        workers: int | None = None,
        fresh: bool = False,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
    ) -> Evaluation:
        """Score a version, a candidate or the working files, on dev by default."""
        from tuner.loop.scoring import evaluate

        with self._engine(workers, Amount.limit(max_calls, max_tokens, max_cost, max_time)) as engine:
            return evaluate(engine, version, split, fresh)

    def show(self, name: str) -> CaseStory | CandidateStory:
        """The story of a case, or of a candidate such as `c12`."""
        from tuner.loop.story import story

        return story(self.workspace, name)

    def snapshot(self, message: str = "") -> Recorded:
        from tuner.loop.versions import snapshot

        return snapshot(self.workspace, message)

    def log(self) -> list[LoggedVersion]:
        """Oldest first."""
        from tuner.loop.versions import log

        return log(self.workspace)

    def diff(self, a: Name | None = None, b: Name | None = None) -> Diff:
        """`a` defaults to the latest version, and `b` to the working files."""
        from tuner.loop.versions import compare_files

        return compare_files(self.workspace, a, b)

    def restore(self, version: Name | None = None) -> Recorded:
        """Record unsaved edits, then put a version back exactly. Without one, undo the last change."""
        from tuner.loop.versions import restore

        return restore(self.workspace, version)

    def tag(self, name: str, version: Name | None = None) -> Version:
        """Name a version, by default the working files. A tag that exists moves."""
        from tuner.loop.versions import tag

        return tag(self.workspace, name, version)

    def untag(self, name: str) -> Version:
        from tuner.loop.versions import untag

        return untag(self.workspace, name)

    def verify(self) -> Verification:
        from tuner.loop.verify import verify

        return verify(self.workspace)

    def _engine(
        self, workers: int | None = None, limits: Amount = UNLIMITED, overrides: Overrides | None = None
    ) -> Engine:
        from tuner.loop.engine import Engine
        from tuner.loop.overrides import overridden

        _require_positive(workers=workers)
        settings = overridden(self.workspace.settings, overrides or {})
        return Engine(self.workspace, workers, limits=limits, settings=settings)


def _selection(classes: Sequence[str], ids: Sequence[str], limit: int | None) -> Selection | None:
    _require_positive(limit=limit)
    return Selection(classes=_listed(classes), ids=_listed(ids), limit=limit) if classes or ids or limit else None


def _listed(names: Sequence[str]) -> list[str]:
    """One name will do for a list of them."""
    return [names] if isinstance(names, str) else list(names)


def _require_positive(**numbers: int | None) -> None:
    for name, number in numbers.items():
        if number is not None and number < 1:
            raise InputError(f"`{name}` is {number}.", "Give 1 or more, or leave it out.")
