"""Whether an experiment can run on a system, found out before anything is spent."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from tuner.agent.prompt import PLACEHOLDER
from tuner.core.case import Case
from tuner.core.config.agents import unknown
from tuner.core.config.document import Location, Problem, explain
from tuner.core.config.models import ModelSpec
from tuner.core.config.settings import Settings
from tuner.core.episodes import is_episode
from tuner.core.system import System
from tuner.core.text import plain
from tuner.experiments.plan import Plan
from tuner.experiments.spec import Condition, Spec
from tuner.experiments.variants import answering_model, model_of, own_prompt, prompt_path, settings_of

_SAME_GRADING = "Scores are comparable only under the same grading, so set it in tuner.yaml."
_NOT_FOR_CONDITIONS = {
    **dict.fromkeys(["graders", "pass_at", "judge", "sandbox"], _SAME_GRADING),
    **dict.fromkeys(["budget", "workers", "watch", "track", "providers"], "Set it in tuner.yaml."),
    **dict.fromkeys(["gate", "retention"], "A cell is not gated, so remove it."),
    "levers": "Name them under the condition's `lever`.",
    "seed": "Name it under `seeds`.",
}


def system_problems(spec: Spec, system: System, settings: Mapping[str, Any]) -> Iterator[Problem]:
    for name, frame in spec.frames.items() if system.config.app else ():
        if frame.persona:
            yield Problem(("frames", name), "an application builds its own prompt.", "Use `vars` or `prompt`.")
        if frame.prompt is not None and prompt_path(system) is None:
            cause = "`prompt` can replace an application's prompt only if it tracks one file."
            yield Problem(("frames", name), cause, "Use `vars`.")
    for name, condition in spec.conditions.items():
        yield from _settings_problems(("conditions", name, "settings"), condition, settings)
        if condition.model is not None:
            yield from _model_problems(("conditions", name, "model"), condition, system)


def _settings_problems(at: Location, condition: Condition, settings: Mapping[str, Any]) -> Iterator[Problem]:
    for key in condition.settings.keys() & _NOT_FOR_CONDITIONS.keys():
        yield Problem((*at, key), f"conditions cannot differ in `{key}`.", _NOT_FOR_CONDITIONS[key])
    try:
        analyst = (changed := settings_of(settings, condition)).analyst
    except ValidationError as error:
        yield from explain(Settings, error, at)
        return
    if analyst and "analyst" in condition.settings:
        yield from unknown((*at, "analyst", "provider"), "provider", analyst.provider, changed.providers)


def _model_problems(at: Location, condition: Condition, system: System) -> Iterator[Problem]:
    config, name = system.config, answering_model(system)
    if name is None:
        yield Problem(at, "there is no one model to replace.", "Set `app.model` in agents.yaml.")
    elif isinstance(condition.model, str) and condition.model not in config.models:
        for problem in unknown(at, "model", condition.model, config.models):
            yield Problem(at, problem.cause, f"{problem.hint} For one that agents.yaml lacks, write {{name: NAME}}.")
    else:
        try:
            model = model_of(system, condition)
        except ValidationError as error:
            yield from explain(ModelSpec, error, at)
            return
        yield from unknown((*at, "provider"), "provider", model.provider, config.providers)
        if model.name != config.models[name].name and any(a.adapter for a in config.agents.values() if a.model == name):
            hint = "Begin from a `version` without one."
            yield Problem(at, f"the system has an adapter, which was made for {config.models[name].name}.", hint)


def plan_problems(plan: Plan, cases: Mapping[str, Case]) -> Iterator[Problem]:
    for rank, name, contrast in plan.spec.contrasts():
        (of, frames), (against, others) = plan.terms(contrast)
        if of == against and set(frames) == set(others):
            yield Problem((rank, name), f"it compares {of} with itself.", "Say what it is `against`.")
    silent = next((case for case in cases.values() if not (case.messages or is_episode(case))), None)
    for name, frame in plan.spec.frames.items():
        if silent and frame.persona:
            cause = f"case {silent.id} has only variables, so there is no system prompt to add a persona to."
            yield Problem(("frames", name), cause, "Use `vars` or `prompt`.")


def doubts(spec: Spec, system: System) -> Iterator[str]:
    """What can run, and may not mean what the user takes it to."""
    for name, frame in spec.frames.items() if not system.config.app else ():
        prompt = own_prompt(system) if frame.prompt is None else frame.prompt
        if unused := sorted(set(map(plain, frame.vars)) - set(map(plain, PLACEHOLDER.findall(prompt)))):
            yield f"The frame {name} sets `{unused[0]}`, and the prompt has no such placeholder."
    replaces = len({frame.prompt for frame in spec.frames.values()}) > 1
    for name, condition in spec.conditions.items():
        if replaces and ("prose" in condition.lever or (system.config.app and condition.lever)):
            yield f"{name} edits the prompt, so a frame with another `prompt` is scored without those edits."
    trains = any(condition.lever for condition in spec.conditions.values())
    if trains and len(spec.seed_list) == 1 and (spec.primary or spec.secondary):
        yield "With one seed, a contrast of a trained condition cannot be tested."
