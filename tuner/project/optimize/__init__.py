"""`optimize`: runs the loop on Python functions, in a temporary project."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.core.config.settings import Settings
from tuner.core.config.variables import load_environment
from tuner.core.errors import BudgetError, StoppedError, TunerError
from tuner.core.events import Event, Listener, ignore
from tuner.core.fingerprints import is_known
from tuner.core.hashing import digest
from tuner.core.layout import Layout
from tuner.core.stop import Stop
from tuner.core.usercode.state import function_state, state_of
from tuner.loop.engine import Engine
from tuner.loop.workspace import Workspace
from tuner.models.function import Function
from tuner.models.limits import Amount
from tuner.models.replies import ReplyStore
from tuner.project.init import create
from tuner.project.optimize.cases import Cases
from tuner.project.optimize.files import METRIC, Prompt, Prompts, project_files
from tuner.project.optimize.functions import Metric, Scorer, Task, analyst_function, takes_messages
from tuner.project.optimize.unfinished import Mark, discard, new_folder, take_over
from tuner.project.start import Options, Summary, start_run
from tuner.project.versions import restore

Wrap = Callable[[Callable[..., Any]], Callable[..., Any]]


@dataclass(frozen=True)
class Plan:
    """What one call of `optimize` asks for."""

    prompts: Prompts
    cases: Cases
    functions: Mapping[str, Callable[..., Any]]
    """The task, and the metric and the analyst where those are functions."""
    settings: Mapping[str, Any]
    """All of tuner.yaml."""
    workers: int | None
    limits: Amount
    fresh: bool


@dataclass(frozen=True)
class Finish:
    """How a call ended, with the whole project, since its folder is temporary."""

    prompt: Prompt
    summary: Summary
    calls: dict[str, int]
    files: dict[str, bytes]
    error: TunerError | None
    """What stopped the run short of its proof, unless that was one of its limits."""
    resumable: bool


def run(plan: Plan, wrap: Wrap, stop: Stop, emit: Listener) -> Finish:
    """Run the plan, or go on where the same one stopped. `wrap` makes a user's function callable from any thread."""
    load_environment(Path.cwd())
    for note in plan.cases.notes:
        emit(Event("notice", note))
    with ExitStack() as held:
        folder, mark = _prepare(plan, held, emit)
        try:
            with closing(Workspace(Layout(folder / "project"), emit)) as workspace:
                workspace.stop = stop
                summary, error = _tune(plan, workspace, mark, wrap)
                prompt = plan.prompts.read(workspace.resolve(None)[1].read)
        finally:
            mark.adding(_states(plan)).write(folder)
        files = _contents(folder / "project")
        resumable = not summary.proof and is_known(mark.states["task"][0])
        if not resumable:
            discard(folder)
    calls: Counter[str] = Counter()
    for line in summary.spend:
        calls["task" if line.model == "task" else "judge" if line.stage == "judge" else "analyst"] += line.spent.calls
    return Finish(prompt, summary, dict(calls), files, error, resumable)


def _prepare(plan: Plan, held: ExitStack, emit: Listener) -> tuple[Path, Mark]:
    """Return the folder to work in. After a change that leaves the task as it was, only its replies are kept."""
    lines = [draft.line().decode() for draft in plan.cases.drafts.values()]
    mark = Mark(
        start=digest(plan.prompts.given, plan.settings["seed"]),
        setup=digest(lines, state_of(plan.cases.rows), plan.settings),
        states={name: [state] for name, state in _states(plan).items()},
    )
    earlier, earlier_mark = (None if plan.fresh else take_over(mark, held)) or (None, mark)
    mark = mark.after(earlier_mark)
    if earlier and mark == earlier_mark:
        return earlier, mark
    folder = new_folder(held)
    keywords = list(next(iter(plan.cases.arguments.values()))[1])
    create(folder / "project", project_files(plan.prompts, plan.settings, keywords), [])
    with closing(Workspace(Layout(folder / "project"), ignore)) as workspace:
        workspace.cases.add_drafts(plan.cases.drafts.values(), "optimize")
        if earlier:
            with closing(Workspace(Layout(earlier / "project"), ignore)) as old:
                ReplyStore(workspace.database).adopt(ReplyStore(old.database))
            emit(Event("notice", "Starting over, with the replies that the same task gave in the unfinished run."))
    mark.write(folder)
    if earlier:
        discard(earlier)
    return folder, mark


def _tune(plan: Plan, workspace: Workspace, mark: Mark, wrap: Wrap) -> tuple[Summary, TunerError | None]:
    calls = {name: wrap(function) for name, function in plan.functions.items()}
    task = Task(calls["task"], mark.states["task"][0], plan.prompts, plan.cases)
    models = [task.function]
    if "analyst" in calls:
        chats = takes_messages(plan.functions["analyst"])
        models.append(analyst_function(calls["analyst"], mark.states["analyst"][0], plan.prompts, chats=chats))
    scorers = [Scorer(calls["metric"], task, plan.cases)] if "metric" in calls else []
    graders = [Metric(**METRIC, scorer=scorer) for scorer in scorers]
    settings = _with_functions(workspace.settings, models)
    with Engine(
        workspace, plan.workers, limits=plan.limits, settings=settings, target=task, graders=graders, functions=models
    ) as engine:
        summary = start_run(workspace, engine, Options(unblock=True))
    if summary.proof and summary.proof.verdict == "worse":
        restore(workspace, summary.proof.first)
    if summary.ending == "stopped":
        return summary, StoppedError("Stopped.")
    error: TunerError | None = None if isinstance(summary.error, BudgetError) else summary.error
    if error:
        raised = [*(scorer.error for scorer in scorers), *(model.error for model in models)]
        error.__cause__ = error.__cause__ or next((e for e in raised if e and type(e).__name__ in error.message), None)
    return summary, error


def _with_functions(settings: Settings, models: list[Function]) -> Settings:
    """Name the analyst if it is a function, and take out the grader that the metric stands for."""
    analyst = next((model.route.model for model in models if model.name == "analyst"), settings.analyst)
    graders = [check for check in settings.graders if check.compact() != METRIC]
    return settings.model_copy(update={"analyst": analyst, "graders": graders})


def _states(plan: Plan) -> dict[str, str]:
    return {name: function_state(function) for name, function in plan.functions.items()}


def _contents(root: Path) -> dict[str, bytes]:
    indexes = Layout(root).indexes
    files = (path for path in sorted(root.rglob("*")) if path.is_file() and not path.is_relative_to(indexes))
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}
