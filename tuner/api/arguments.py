"""Checks the arguments of `optimize`, before anything is spent, and makes a plan of them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypedDict

from pydantic import ValidationError

from tuner.core.config.document import explain
from tuner.core.config.models import named_model
from tuner.core.config.settings import Settings
from tuner.core.errors import InputError, suggest
from tuner.core.events import Listener
from tuner.dataset.options import Options
from tuner.dataset.rows import as_data
from tuner.models.limits import Amount
from tuner.project.init import place_of
from tuner.project.optimize import Plan
from tuner.project.optimize.cases import read_cases
from tuner.project.optimize.files import METRIC, Prompts
from tuner.project.options import listed, require_positive

_CALLED_AS = {"task": ("prompt", "input"), "metric": ("case", "reply"), "analyst": ("text",)}


class OptimizeOptions(TypedDict, total=False):
    """The optional keywords of `optimize`. There's no cost limit, because tuner can't see your task's tokens."""

    max_calls: int | None
    """The most calls of the task and the analyst together, including the proof."""
    max_time: float | None
    """The time limit in seconds."""
    workers: int | None
    """How many calls run at once (4). Give 1 if your functions aren't thread-safe."""
    seed: int
    """Decides the order of the cases and the levers' choices."""
    levers: Sequence[str]
    """The default is `["prose", "examples"]`. Give `["prose"]` for instructions without few-shot examples."""
    input: str | list[str]
    """The column or columns of inputs, if tuner doesn't recognize them by name."""
    expected: str
    """The column of answers, if tuner doesn't recognize it by name."""
    base_url: str | None
    """The address of the API that serves a named analyst."""
    settings: Mapping[str, Any]
    """Any other keys of tuner.yaml, such as `{"pass_at": 0.8}`."""
    fresh: bool
    """Start over, even if the same call was left unfinished."""
    progress: bool
    """Give False to show no progress."""
    on_event: Listener
    """A function that is called with each `Event`."""


def plan_of(prompt: Any, cases: Any, task: Any, metric: Any, analyst: Any, options: OptimizeOptions) -> Plan:
    _require_known(options)
    require_positive(workers=options.get("workers"), max_calls=options.get("max_calls"))
    functions = {"task": task} | ({} if metric is None else {"metric": metric})
    functions |= {} if analyst is None or isinstance(analyst, str) else {"analyst": analyst}
    for name, function in functions.items():
        _require_callable(name, function)
    prompts, columns = Prompts.of(prompt), Options(input=options.get("input"), expected=options.get("expected"))
    settings = _settings(prompts, analyst, options, has_metric=metric is not None)
    read = read_cases(cases, task, columns, has_metric=bool(settings.get("graders")))
    limits = Amount.limit(calls=options.get("max_calls"), seconds=options.get("max_time"))
    return Plan(prompts, read, functions, settings, options.get("workers"), limits, options.get("fresh", False))


def _require_known(options: Mapping[str, Any]) -> None:
    if unmetered := {"max_cost", "max_tokens"} & options.keys():
        cause = f"`{min(unmetered)}` isn't supported, because tuner can't see what your task sends to its model."
        raise InputError(cause, "Use `max_calls` or `max_time`.")
    if unknown := options.keys() - (known := OptimizeOptions.__optional_keys__):
        raise TypeError(
            f"optimize() got an unexpected keyword argument {min(unknown)!r}. {suggest(min(unknown), known)}"
        )


def _require_callable(name: str, function: Callable[..., Any]) -> None:
    hint = f"It must be a function that tuner can call as {name}({', '.join(_CALLED_AS[name])})."
    if not callable(function):
        raise InputError(f"The {name} is a {type(function).__name__}, not a function.", hint)
    with suppress(ValueError):  # One that is written in C may have no signature.
        signature = inspect.signature(function)
        try:
            (signature.bind_partial if name == "task" else signature.bind)(*_CALLED_AS[name])
        except TypeError:
            raise InputError(f"The {name} has the wrong parameters: it takes {signature}.", hint) from None


def _settings(prompts: Prompts, analyst: Any, options: OptimizeOptions, *, has_metric: bool) -> dict[str, Any]:
    """Write out tuner.yaml: the user's `settings`, with what the other arguments say."""
    settings: dict[str, Any] = as_data(options.get("settings") or {})
    if isinstance(analyst, str):
        settings |= _named_analyst(analyst, options.get("base_url"), settings.get("providers", {}))
    elif options.get("base_url"):
        raise InputError("`base_url` is only for an analyst that is given by name.", "Pass `analyst='NAME'` too.")
    has_analyst = analyst is not None or "analyst" in settings
    levers = listed(options.get("levers") or settings.get("levers") or [*["prose"] * has_analyst, "examples"])
    if "prose" in levers and not has_analyst:
        raise InputError("The `prose` lever needs an analyst.", "Give `analyst=` a model's name or a function.")
    settings |= {"track": ["prompts"], "levers": levers, "seed": as_data(options.get("seed", settings.get("seed", 0)))}
    settings |= {"graders": [*settings.get("graders", []), METRIC]} if has_metric else {}
    settings |= {"examples": {"into": next(iter(prompts.paths.values())), **settings.get("examples", {})}}
    try:
        Settings.model_validate(settings)
    except ValidationError as error:
        problem = explain(Settings, error)[0]
        raise InputError(f"In the settings, {problem.cause}", problem.hint) from None
    return settings


def _named_analyst(name: str, base_url: str | None, providers: dict[str, Any]) -> dict[str, Any]:
    if not base_url:
        return {"analyst": named_model(name).compact()}
    kind, name = place_of(name, base_url, None)
    provider = {"type": kind, "base_url": base_url, **providers.get("analyst", {})}
    return {"providers": providers | {"analyst": provider}, "analyst": {"provider": "analyst", "name": name}}
