"""Carries out the commands. Each method of `Project` is one, and returns what that command's `--json` prints.

The work of a command is in the module of its name here. It is imported late, which keeps `status` and `log` quick.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

from tuner.core.errors import RESUMES, InputError, TunerError
from tuner.core.events import Listener, ignore
from tuner.core.layout import Layout, starters
from tuner.loop.workspace import Workspace
from tuner.models.limits import UNLIMITED, Amount
from tuner.project.options import Name, Overrides, StartOptions, listed, overridden, require_positive, select

if TYPE_CHECKING:
    from tuner.dataset.audits import AuditItem
    from tuner.dataset.store import CaseStore
    from tuner.evaluation.proof import Proof
    from tuner.experiments.study import Preview, Report, Study
    from tuner.loop.engine import Engine
    from tuner.project.align import Alignment, Instructions
    from tuner.project.approve import Decision, Held
    from tuner.project.attach import Attachment
    from tuner.project.audit import Audit, AuditProgress
    from tuner.project.blame import Blame
    from tuner.project.cascade import FittedCascade
    from tuner.project.check import Checked
    from tuner.project.compare import Comparison
    from tuner.project.doctor import Checkup
    from tuner.project.estimate import Estimate
    from tuner.project.eval import Evaluation
    from tuner.project.judge import JudgeCheck
    from tuner.project.modes import FailureModes
    from tuner.project.modes.editing import Changed
    from tuner.project.overview import Overview, OverviewReader
    from tuner.project.retry import RetryPlan
    from tuner.project.review.session import Review
    from tuner.project.run import Answer
    from tuner.project.shipping.export import Export
    from tuner.project.shipping.load import Tuned
    from tuner.project.shipping.readme import Form
    from tuner.project.shipping.serve import Server
    from tuner.project.show import CandidateStory, CaseStory
    from tuner.project.spend import Spending
    from tuner.project.start import Options, Summary
    from tuner.project.status import Status
    from tuner.project.upkeep.gc import Collection
    from tuner.project.upkeep.verify import Repair, Verification
    from tuner.project.versions import LoggedVersion, Recorded
    from tuner.systems.diff import Diff
    from tuner.systems.history import Version


class Project:
    """A tuner project. Its methods match the commands, and return the records that `--json` prints.

    ```python
    with tuner.Project("router") as project:
        summary = project.start(max_calls=500)
        print(summary.proof.verdict)
    ```

    tuner looks for the project in `folder` and above it. `on_event` is called with each `Event`. `graders` are
    functions of the case and the reply, or objects with a `grade` method. They apply in addition to those in
    tuner.yaml, and they aren't saved, so the command line doesn't know them.

    The methods' keywords match the commands' flags. `max_time` is in seconds, and a `margin` of 0.01 is one point.
    `project.workspace` is internal.
    """

    def __init__(self, folder: str | PathLike[str] = ".", *, graders: Any = (), on_event: Listener = ignore) -> None:
        _require_utf8_names()
        graders = graders if isinstance(graders, list | tuple) else [graders]
        self.workspace = Workspace(Layout.find(Path(folder)), on_event, graders)
        self.attachment: Attachment | None = None

    @classmethod
    def init(
        cls,
        folder: str | PathLike[str] = ".",
        *,
        app: str | None = None,
        input: str | Sequence[str] = (),
        example: str | None = None,
        model: str | None = None,
        base_url: str | None = None,
        provider: str | None = None,
        analyst: str | None = None,
        prompt: str | PathLike[str] | None = None,
        graders: Any = (),
        on_event: Listener = ignore,
    ) -> Project:
        """Create a project from an application, a starter or a model, and save it as `v01`.

        `app` is run on each `input`, and the new project's `attachment` tells you what was found. `prompt` is either
        the prompt's text or a path.
        """
        from tuner.project.attach import attach
        from tuner.project.init import around_model, from_starter

        _require_utf8_names()
        if example and (model or base_url or provider or analyst or prompt):
            raise InputError("An example brings its own model and prompt.", "Give --example alone, or --model instead.")
        if (app is not None and (example or prompt)) or (input and app is None):
            raise InputError("--app goes with --input, not --prompt or --example.", "Give --app APP --input TEXT.")
        attachment, inputs = None, [input] if isinstance(input, str) else input
        if app is not None:
            where = {"model": model, "base_url": base_url, "provider": provider, "analyst": analyst}
            attachment = attach(Path(folder), app, inputs, on_event, **where)
        elif example:
            from_starter(Path(folder), example)
        elif model:
            around_model(Path(folder), model, base_url, analyst, prompt or None, provider)
        else:
            hint = f"Give --app APP --input TEXT, --model NAME, or --example NAME ({', '.join(starters())})."
            raise InputError("Say what the project starts from.", hint)
        project = cls(folder, graders=graders, on_event=on_event)
        project.attachment = attachment
        return project

    def close(self) -> None:
        """Close the project's databases and release its locks. A `with` block does this for you."""
        self.workspace.close()

    def __enter__(self) -> Project:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def root(self) -> Path:
        """The folder that holds `tuner.yaml`."""
        return self.workspace.layout.root

    @property
    def dataset(self) -> CaseStore:
        """The project's cases."""
        return self.workspace.cases

    def doctor(self) -> Checkup:
        """Check that every configured model answers."""
        from tuner.project.doctor import run_checkup

        with self._engine() as engine:
            return run_checkup(self.workspace, engine)

    # Tune

    def start(self, **options: Unpack[StartOptions]) -> Summary:
        """Tune the system, or resume an interrupted run. See `StartOptions` for the keywords.

        The result's `ending` is `proved`, `nothing to do`, `stopped`, `unfinished` or `blocked`. Its `proof` is None
        until the run ends.
        """
        from tuner.project.start import start_run

        with self._engine_for(options) as (engine, rest):
            return start_run(self.workspace, engine, rest)

    def estimate(self, **options: Unpack[StartOptions]) -> Estimate:
        """Estimate what `start` would cost with the same arguments. It calls no model and saves nothing."""
        from tuner.project.estimate import estimate_run

        with self._engine_for(options) as (engine, rest):
            engine.client.probes = False
            return estimate_run(self.workspace, engine, rest)

    def status(self) -> Status:
        """Return the current version, the counts of cases and the state of the run."""
        from tuner.project.status import read_status

        return read_status(self.workspace)

    def watch(self, *, every: float = 1) -> Iterator[Status]:
        """Yield the status whenever it changes, until the run ends. `every` is the seconds between checks."""
        from tuner.project.status import watch_status

        return watch_status(self.workspace, every)

    def stop(self, *, wait: float = 60) -> bool:
        """Stop the active run, even if it's in another process. Returns whether there was one."""
        return self.workspace.ask_to_stop(wait)

    def pause(self, *, wait: float = 60) -> bool:
        """Pause the run at its next checkpoint, for `start` to resume. Returns whether there was one."""
        return self.workspace.ask_to_stop(wait)

    def held(self) -> Held | None:
        """Return the candidate that is waiting for approval, if any, with its diff and the cases that it changes."""
        from tuner.project.approve import held

        return held(self.workspace)

    def approve(self, name: str, *, reason: str = "", by: str | None = None) -> Decision:
        """Approve the waiting candidate, by its name or hash. The run then keeps it."""
        from tuner.project.approve import decide

        return decide(self.workspace, name, True, reason, by)

    def reject(self, name: str, *, reason: str = "", by: str | None = None) -> Decision:
        """Reject the waiting candidate, by its name or hash. The analyst is told the reason."""
        from tuner.project.approve import decide

        return decide(self.workspace, name, False, reason, by)

    def prove(
        self,
        *,
        workers: int | None = None,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
    ) -> Proof:
        """Measure a continuous run's gain so far on the test cases. An active run does this between two steps."""
        from tuner.project.prove import prove

        with self._engine(workers, Amount.limit(max_calls, max_tokens, max_cost, max_time)) as engine:
            return prove(self.workspace, engine)

    def retry(
        self,
        *ids: str | Sequence[str],
        difficult: bool = False,
        classes: Sequence[str] = (),
        confirm: Callable[[RetryPlan], bool] = lambda plan: True,
    ) -> RetryPlan:
        """Reopen difficult cases for the next `start`. `confirm` gets the plan, and can return False to cancel."""
        from tuner.project.retry import retry

        return retry(self.workspace, [id for given in ids for id in listed(given)], difficult, listed(classes), confirm)

    def show(self, name: str) -> CaseStory | CandidateStory:
        """Explain what happened to a case, or to a candidate such as `c12`."""
        from tuner.project.show import story

        return story(self.workspace, name)

    def propose(
        self,
        edit: str | PathLike[str],
        *,
        message: str = "",
        ids: Sequence[str] = (),
        workers: int | None = None,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
    ) -> CandidateStory:
        """Test your own edit, and keep it only if it helps.

        `edit` is a patch, or a folder laid out like the project.
        """
        from tuner.project.propose import propose

        with self._engine(workers, Amount.limit(max_calls, max_tokens, max_cost, max_time)) as engine:
            return propose(self.workspace, engine, Path(edit), message, listed(ids))

    def cascade(
        self,
        *,
        to: Name | None = None,
        margin: float = 0.02,
        workers: int | None = None,
        cluster: str | None = None,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
    ) -> FittedCascade:
        """Fit a cascade's threshold on the dev cases. With `to`, first create a cascade that ends in that version."""
        from tuner.project.cascade import fit_cascade

        with self._engine(workers, Amount.limit(max_calls, max_tokens, max_cost, max_time), cluster=cluster) as engine:
            return fit_cascade(self.workspace, engine, to, margin)

    # Measure

    def eval(
        self,
        version: Name | None = None,
        *,
        split: str | None = None,
        workers: int | None = None,
        cluster: str | None = None,
        fresh: bool = False,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
    ) -> Evaluation:
        """Score a version, a candidate or your current files. The default split is dev."""
        from tuner.project.eval import evaluate

        limits = Amount.limit(max_calls, max_tokens, max_cost, max_time)
        with _starting_over(fresh), self._engine(workers, limits, cluster=cluster) as engine:
            return evaluate(self.workspace, engine, version, split, fresh)

    def compare(
        self,
        a: Name,
        b: Name | None = None,
        *,
        split: str | None = None,
        margin: float | None = None,
        trials: int | None = None,
        workers: int | None = None,
        cluster: str | None = None,
        fresh: bool = False,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
    ) -> Comparison:
        """Compare `b` with `a` on the same cases. Without `b`, your current files are compared."""
        from tuner.project.compare import compare_versions

        require_positive(trials=trials)
        limits = Amount.limit(max_calls, max_tokens, max_cost, max_time)
        with _starting_over(fresh), self._engine(workers, limits, cluster=cluster) as engine:
            return compare_versions(
                self.workspace, engine, a, b, split=split, margin=margin, trials=trials, fresh=fresh
            )

    def check(
        self,
        against: Name,
        *,
        split: str | None = None,
        pins: Sequence[str] = (),
        margin: float | None = None,
        fail_on_unsure: bool = False,
        trials: int | None = None,
        workers: int | None = None,
        cluster: str | None = None,
        fresh: bool = False,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
    ) -> Checked:
        """Check your current files against a version, a tag or a git ref. The result's `ok` says whether they pass."""
        from tuner.project.check import Terms, check

        require_positive(trials=trials)
        terms = Terms(split, listed(pins), margin, fail_on_unsure, trials, fresh)
        limits = Amount.limit(max_calls, max_tokens, max_cost, max_time)
        with _starting_over(fresh), self._engine(workers, limits, cluster=cluster) as engine:
            return check(self.workspace, engine, against, terms)

    def experiment(
        self,
        file: str | PathLike[str],
        *,
        replan: bool = False,
        workers: int | None = None,
        cluster: str | None = None,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
    ) -> Report:
        """Run or resume the experiment in `file`. `replan` makes a new plan from the file and project as they are."""
        from tuner.loop.engine import on_cluster

        require_positive(workers=workers)
        study, limits = self._study(file), Amount.limit(max_calls, max_tokens, max_cost, max_time)
        with on_cluster(self.workspace, cluster) as joined:
            return replace(study, cluster=joined).run(workers, limits, replan=replan)

    def preview_experiment(self, file: str | PathLike[str], *, replan: bool = False) -> Preview:
        """Return what `experiment` would run. It calls no model and saves no plan."""
        return self._study(file).preview(replan=replan)

    def overview(self) -> Overview:
        """Return the data that `tuner report` shows. To write the page itself, use `write_report`."""
        return self._overview_reader.read()

    def run(
        self, text: str, version: Name | None = None, *, vars: Mapping[str, str] | None = None, fresh: bool = False
    ) -> Answer:
        """Send one input to a version, a candidate or your current files."""
        from tuner.project.run import answer

        with self._engine() as engine:
            return answer(self.workspace, engine, version, text, vars or {}, fresh)

    def review(self, rater: str | None = None) -> Review:
        """Open a review session for one rater. `tuner.report.app.ReviewApp` serves the review page."""
        from tuner.project.review.session import Review

        return Review(self.workspace, rater)

    def audit(
        self,
        a: Name,
        b: Name,
        *,
        size: int | None = None,
        out: str | PathLike[str] | None = None,
        ratings: str | PathLike[str] | Sequence[str | PathLike[str]] = (),
        rater: str | None = None,
        workers: int | None = None,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
    ) -> Audit:
        """Estimate the gain of `b` over `a` from people's ratings of `size` test replies.

        `out` is a spreadsheet to write for the raters, and `ratings` names the filled-in ones.
        """
        from tuner.project.audit import audit

        sheets = [Path(file) for file in ([ratings] if isinstance(ratings, str | PathLike) else ratings)]
        engine = self._engine(workers, Amount.limit(max_calls, max_tokens, max_cost, max_time))
        sheet = None if out is None else Path(out)
        return audit(self.workspace, engine, (a, b), size=size, out=sheet, sheets=sheets, rater=rater)

    def audits(self) -> list[AuditProgress]:
        """List the audits, and how many replies of each are rated."""
        from tuner.project.audit import list_audits

        return list_audits(self.workspace)

    def audit_items(self, id: str) -> list[AuditItem]:
        """List an audit's replies for rating, shuffled and without their versions or scores."""
        from tuner.project.audit import audit_items

        return audit_items(self.workspace, id)

    def audit_result(self, id: str) -> Audit:
        """Return an audit's result so far. A verdict that changes afterwards widens its interval."""
        from tuner.project.audit import audit_result

        return audit_result(self.workspace, id)

    def check_judge(self, file: str | PathLike[str], *, workers: int | None = None) -> JudgeCheck:
        """Measure how often the LLM judge agrees with the verdicts in a file."""
        from tuner.project.judge import check_judge

        with self._engine(workers) as engine:
            return check_judge(self.workspace, engine, Path(file))

    def align_judge(
        self,
        file: str | PathLike[str] | None = None,
        *,
        workers: int | None = None,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
    ) -> Alignment:
        """Tune the judge's instructions against the stored ratings, and the verdicts in `file`."""
        from tuner.project.align import align_judge

        with self._engine(workers, Amount.limit(max_calls, max_tokens, max_cost, max_time)) as engine:
            return align_judge(self.workspace, engine, None if file is None else Path(file))

    def undo_alignment(self) -> Instructions:
        """Restore the judge's instructions from before the last alignment."""
        from tuner.project.align import undo_alignment

        return undo_alignment(self.workspace)

    def spend(self, by: Sequence[str] = ("stage", "model"), *, case: str | None = None) -> Spending:
        """Return what was spent on this machine, broken down by any of `step`, `stage`, `model` and `case`."""
        from tuner.project.spend import spending

        return spending(self.workspace, by, case)

    # Failure modes

    def modes(self, *, examples: int = 5) -> FailureModes:
        """Count the failures by kind and version, with examples. It calls no model and stores nothing."""
        from tuner.project.modes import failure_modes

        return failure_modes(self.workspace, examples)

    def group_modes(
        self,
        *,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
    ) -> FailureModes:
        """Sort new failures into kinds and store them. The analyst names the kinds, if there is one."""
        from tuner.project.modes import group

        with self._engine(None, Amount.limit(max_calls, max_tokens, max_cost, max_time)) as engine:
            return group(self.workspace, engine)

    def rename_mode(self, kind: str, name: str, *, by: str | None = None) -> Changed:
        """Rename a kind of failure. `kind` is its id, its name, or a part of its name."""
        from tuner.project.modes.editing import Editor

        return Editor(self.workspace, by).rename(kind, name)

    def merge_modes(self, kind: str, into: str, *, by: str | None = None) -> Changed:
        """Merge one kind of failure into another."""
        from tuner.project.modes.editing import Editor

        return Editor(self.workspace, by).merge(kind, into)

    def mode_to_rubric(
        self, kind: str, line: str | None = None, *, all_cases: bool = False, by: str | None = None
    ) -> Changed:
        """Add a rubric line against a kind of failure to its cases, or to all. Their other graders still apply."""
        from tuner.project.modes.editing import Editor

        return Editor(self.workspace, by).add_line(kind, line, all_cases)

    def undo_mode(self, kind: str, *, by: str | None = None) -> Changed:
        """Undo the latest rename, merge or rubric line of a kind of failure."""
        from tuner.project.modes.editing import Editor

        return Editor(self.workspace, by).undo(kind)

    # Versions

    def log(self) -> list[LoggedVersion]:
        """List the versions with their scores, oldest first."""
        from tuner.project.versions import log

        return log(self.workspace)

    def diff(self, a: Name | None = None, b: Name | None = None) -> Diff:
        """Return what changed from `a` to `b`. They default to the latest version and your current files."""
        from tuner.project.versions import compare_files

        return compare_files(self.workspace, a, b)

    def blame(self, file: str | PathLike[str], version: Name | None = None) -> Blame:
        """Return the version and the cases that led to each line of a file."""
        from tuner.project.blame import blame

        return blame(self.workspace, Path(file), version)

    def snapshot(self, message: str = "") -> Recorded:
        """Save your current files as a new version, if they have changed."""
        from tuner.project.versions import snapshot

        return snapshot(self.workspace, message)

    def restore(self, version: Name | None = None) -> Recorded:
        """Roll back to a version or a candidate, or else undo the last change. Unsaved edits are saved first."""
        from tuner.project.versions import restore

        return restore(self.workspace, version)

    def tag(self, name: str, version: Name | None = None) -> Version:
        """Name a version, by default your current files. If the tag already exists, it moves."""
        from tuner.project.versions import tag

        return tag(self.workspace, name, version)

    def untag(self, name: str) -> Version:
        """Remove a tag, and return the version that it named."""
        from tuner.project.versions import untag

        return untag(self.workspace, name)

    def verify(self) -> Verification:
        """Check the project's stored data for damage."""
        from tuner.project.upkeep.verify import verify

        return verify(self.workspace)

    def repair(self) -> Repair:
        """Rebuild what can be rebuilt, and move damaged data to .tuner/damaged/, like `tuner verify --repair`."""
        from tuner.project.upkeep.verify import repair

        return repair(self.workspace)

    def gc(self, *, dry_run: bool = False, keep_replies: bool = False) -> Collection:
        """Delete rejected candidates, old workspaces and cached replies. You may pay again for a deleted reply."""
        from tuner.project.upkeep.gc import collect

        return collect(self.workspace, dry_run=dry_run, replies=not keep_replies)

    # Use

    def export(
        self,
        version: Name | None = None,
        *,
        form: Form | None = None,
        out: str | PathLike[str] | None = None,
        agent: str | None = None,
        dtype: str | None = None,
    ) -> Export:
        """Export a version, by default the latest, to a new folder. `form` is the command's `--as`."""
        from tuner.project.shipping.export import export

        return export(self.workspace, version, form, None if out is None else Path(out), agent, dtype)

    def load(self, version: Name | None = None) -> Tuned:
        """Load a version, by default the latest, so that you can call it.

        It still works after the project is closed.
        """
        from tuner.project.shipping.load import load

        return load(self.workspace, version)

    def serve(self, version: Name | None = None, *, port: int = 8000, api_key_env: str | None = None) -> Server:
        """Serve a version as a local OpenAI-compatible API, in background threads. Port 0 picks any free port.

        The server has a `url`, and runs until you call its `close` or leave its `with` block.
        """
        from tuner.project.shipping.serve import Server

        return Server(self.workspace, version, port, api_key_env)

    # Helpers

    @contextmanager
    def _engine(
        self,
        workers: int | None = None,
        limits: Amount = UNLIMITED,
        overrides: Overrides | None = None,
        cluster: str | None = None,
    ) -> Iterator[Engine]:
        """Open what it takes to run cases, for one command."""
        from tuner.loop.engine import Engine, on_cluster

        require_positive(workers=workers)
        settings = overridden(self.workspace.settings, overrides or {})
        with (
            on_cluster(self.workspace, cluster) as joined,
            Engine(self.workspace, workers, limits=limits, settings=settings, cluster=joined) as engine,
        ):
            yield engine

    @contextmanager
    def _engine_for(self, given: StartOptions) -> Iterator[tuple[Engine, Options]]:
        """Open the engine that the options of `start` ask for, and yield it with the options that remain."""
        from tuner.project.start import Options

        if unknown := given.keys() - StartOptions.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        rest: dict[str, Any] = dict(given)
        workers, levers = rest.pop("workers", None), listed(rest.pop("levers", ()))
        limits = Amount.limit(*(rest.pop(f"max_{kind}", None) for kind in ("calls", "tokens", "cost", "time")))
        selection = select(rest.pop("classes", ()), rest.pop("ids", ()), rest.pop("limit", None))
        overrides = cast(Overrides, {name: rest.pop(name, None) for name in Overrides.__optional_keys__})
        with self._engine(workers, limits, overrides, rest.pop("cluster", None)) as engine:
            yield engine, Options(levers, selection, **rest)

    def _study(self, file: str | PathLike[str]) -> Study:
        """Open the experiment in `file`. One that is not found from here is looked for in the project."""
        from tuner.experiments.study import Study

        here, there = Path(file), self.root / file
        return Study(self.workspace, there if there.is_file() and not here.is_file() else here)

    @cached_property
    def _overview_reader(self) -> OverviewReader:
        from tuner.project.overview import OverviewReader

        return OverviewReader(self.workspace)


def load(version: Name | None = None, project: str | PathLike[str] = ".", *, on_event: Listener = ignore) -> Tuned:
    """Load a version or a tag, by default the latest version, so that your application can call it.

    ```python
    router = tuner.load("prod", project="router")
    print(router("Where is my parcel?").text)
    ```
    """
    with Project(project, on_event=on_event) as opened:
        return opened.load(version)


def _require_utf8_names() -> None:
    """Stop where Python reads file names as ASCII, since a version's hash would then depend on the locale."""
    if sys.getfilesystemencoding() == "ascii":
        hint = "Set PYTHONUTF8=1, or use a UTF-8 locale such as LC_ALL=C.UTF-8."
        raise InputError("Python's UTF-8 mode is switched off, and this locale reads file names as ASCII.", hint)


@contextmanager
def _starting_over(fresh: bool) -> Iterator[None]:
    """Correct an error's promise that the command resumes, where it was run with `--fresh`."""
    try:
        yield
    except TunerError as error:
        if fresh:
            error.hint = error.hint.replace(RESUMES, "starts over, as --fresh reuses nothing")
        raise
