"""`start --goal`: gives a run its search, and refuses one that cannot work before anything is spent."""

from collections.abc import Sequence
from typing import get_args

from tuner.core.errors import InputError, suggest
from tuner.core.system import System
from tuner.core.text import count
from tuner.evaluation.margin import fewest_cases
from tuner.evaluation.proof import ALPHA
from tuner.levers.loading import require_writable
from tuner.levers.model import model_in_place, starting_points
from tuner.loop.engine import Engine
from tuner.loop.forecast import callable_models
from tuner.loop.pools import Pools
from tuner.loop.proposing import usable_levers
from tuner.loop.runs import Run
from tuner.loop.search.frontier import adopted
from tuner.loop.search.measuring import next_alpha, require_prices
from tuner.loop.search.state import Goal, Search
from tuner.loop.train_queue import TrainQueue
from tuner.loop.workspace import Workspace
from tuner.project.options import listed
from tuner.systems.bounds import require_unlinked

DEFAULT_MARGIN = 0.02
_GOALS = ("score", *get_args(Goal))


def changes_goal(run: Run, goal: str | None) -> bool:
    """Whether `goal` needs a new run: a search does not go on from unfinished tuning, nor tuning from a search."""
    return goal is not None and (goal == "score") == bool(run.search)


def set_goal(workspace: Workspace, run: Run, latest: Run | None, goal: str | None, models: Sequence[str]) -> None:
    """Give the run the search that the options ask for. What they leave out stays as it was."""
    names = list(dict.fromkeys(filter(None, (name.strip() for each in listed(models) for name in each.split(",")))))
    if goal not in (None, *_GOALS):
        raise InputError(f"There is no goal '{goal}'.", suggest(goal or "", _GOALS))
    if goal in (None, "score") and not run.search:
        if names:
            raise InputError(
                "--models works only with a goal of cost or latency.", "Add --goal cost or --goal latency."
            )
        return
    if run.continuous:
        raise InputError(f"A search by {goal} ends with a proof, so it cannot be continuous.", "Drop --continuous.")
    history, run.margin = workspace.versions.history, run.margin or DEFAULT_MARGIN
    if run.search and adopted(run.search, history):  # Only its proof is left.
        return
    if run.search is None and latest and latest.search and adopted(latest.search, history) and latest.last == run.first:
        # Each search within the margin of the one before would add their losses up.
        run.baseline = run.baseline or latest.baseline or latest.first
    names = names or (run.search.models if run.search else _other_models(workspace))
    run.search = Search.model_validate(dict(run.search or {}) | {"models": names} | ({"goal": goal} if goal else {}))


def _other_models(workspace: Workspace) -> list[str]:
    config = workspace.versions.working(workspace.roots).config
    if not (names := [name for name in config.models if name != model_in_place(config)]):
        raise InputError("There is no other model to try.", "Name some, as in --models openai/gpt-4.1-mini.")
    return names


def repeats_search(latest: Run, run: Run) -> bool:
    """Whether `run` would make the same search as `latest`, which was finished, on the system that it left."""
    if not (latest.ended and latest.search and run.search) or latest.search.cut_short:
        return False

    def asks(each: Run, search: Search) -> tuple[object, ...]:
        options = each.margin, each.levers, each.selection, each.seed
        return search.goal, search.models, each.baseline or each.first, each.scored_on, *options

    return latest.last == run.first and asks(latest, latest.search) == asks(run, run.search)


def require_searchable(engine: Engine, run: Run, queue: TrainQueue, system: System, *, connect: bool = True) -> None:
    """Raise if one of the search's models has no price, or cannot be run or tuned. A dry run does not `connect`."""
    if not (search := run.search):
        return
    if (app := system.config.app) and not app.proxy:
        cause = "With `app.proxy: false`, tuner can neither change the application's model nor see what it costs."
        raise InputError(cause, "Set `app.proxy: true`.")
    require_unlinked(engine.layout.root, [system.document.name], InputError)
    starts = [systems[-1] for systems in starting_points(system, tuple(search.models), engine.layout.root).values()]
    if search.goal == "cost":
        baseline = engine.versions.history.row(run.baseline or run.first) if run.baseline or run.search.points else None
        _require_costs(engine, engine.versions.system(baseline.hash) if baseline else system, starts)
    for start in starts if connect else ():
        engine.target.check(start)
        levers, _ = usable_levers(engine, run, start, queue.learnable)
        require_writable(engine.context, start, levers)
        engine.check_models(start, *(role for lever in levers.values() for role in lever.models))


def _require_costs(engine: Engine, first: System, others: Sequence[System]) -> None:
    own, *rest = ([each.config.routes[key] for key in callable_models(each.config)] for each in (first, *others))
    require_prices(engine, [*own, *(route for routes in rest for route in routes)])
    if own and all((price := engine.meter.price(route)) and not any(price.dearest) for route in own):
        raise InputError(
            f"Nothing can be cheaper than {own[0].model.name}, which counts as free.",
            f'Say what each model costs you under budget.prices in tuner.yaml, as in `"{own[0].model.name}": '
            "{input: …, output: …}` for a million tokens. Or search with --goal latency.",
        )


def margin_warnings(engine: Engine, run: Run, pools: Pools) -> list[str]:
    """Warn if the test cases are too few to show the margin, even for a system that is exactly as good."""
    alpha = next_alpha(engine, pools) if run.search else ALPHA  # Another run may repeat a proof, at its old level.
    if run.margin is None or not 0 < len(pools.test) < (fewest := fewest_cases(run.margin, alpha)):
        return []
    return [
        f"With {count(len(pools.test), 'test case')}, the margin can be shown only if the result scores above the "
        f"baseline. Two systems that agree on every case need {fewest:,}. Add test cases, or widen --margin."
    ]
