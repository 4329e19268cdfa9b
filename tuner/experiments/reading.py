"""Reads an experiment's file, and finds what is wrong with it before anything is spent."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tuner.agent.prompt import PLACEHOLDER
from tuner.agent.readable import read_prompt
from tuner.core.case import Case
from tuner.core.config.agents import unknown
from tuner.core.config.document import MAX_BYTES, Document, Location, Problem, explain
from tuner.core.config.models import ModelSpec, with_built_in
from tuner.core.config.settings import Settings
from tuner.core.episodes import is_episode
from tuner.core.system import System
from tuner.core.text import plain
from tuner.experiments.plan import Plan
from tuner.experiments.spec import BASELINE, MOST_SEEDS, Condition, Contrast, Frame, Spec
from tuner.experiments.variants import answering_model, model_of, own_prompt, prompt_path, settings_of
from tuner.levers import LEVERS
from tuner.levers.loading import lever_class

_LONGEST_NAME = 40


def read_spec(file: Path, root: Path) -> tuple[Document, Spec]:
    """Read and check the file. Each `prompt_file` is read too, so that its text is frozen with the rest."""
    with file.open("rb") as stream:
        document = Document(file.name, stream.read(MAX_BYTES + 1))
    spec = document.validate(Spec)
    document.refuse(_name_problems(spec, root))
    document.refuse(_problems(spec))
    return document, spec.model_copy(update={"frames": {n: _read(frame, root) for n, frame in spec.frames.items()}})


def _read(frame: Frame, root: Path) -> Frame:
    if frame.prompt_file is None:
        return frame
    prompt = read_prompt(frame.prompt_file, (root / frame.prompt_file).read_bytes())
    return frame.model_copy(update={"prompt": prompt, "prompt_file": None})


def _name_problems(spec: Spec, root: Path) -> Iterator[Problem]:
    for section in ("frames", "conditions", "primary", "secondary"):
        for name in getattr(spec, section):
            if not (name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME):
                hint = f"Give it 1 to {_LONGEST_NAME} characters on one line."
                yield Problem((section, name), "this name cannot be shown in the results.", hint)
    for name in spec.conditions:
        if name.partition(":")[0] == BASELINE:
            yield Problem(
                ("conditions", name),
                "`baseline` is reserved for the untrained system.",
                "Give this condition another name.",
            )
    for name in spec.primary.keys() & spec.secondary.keys():
        yield Problem(("secondary", name), f"a primary contrast is called '{name}' too.", "Rename one.")
    if not spec.frames:
        yield Problem(("frames",), "`frames` is empty.", "Add a frame, or remove the line.")
    for name, frame in spec.frames.items():
        if frame.prompt_file is not None and not (root / frame.prompt_file).is_file():
            hint = "Give its path from the project's folder."
            yield Problem(("frames", name, "prompt_file"), f"there is no file {frame.prompt_file}.", hint)


def _problems(spec: Spec) -> Iterator[Problem]:
    seeds = spec.seeds if isinstance(spec.seeds, int) else len(spec.seeds)
    if not 1 <= seeds <= MOST_SEEDS or len(set(spec.seed_list)) < seeds:
        yield Problem(("seeds",), f"`seeds` must be 1 to {MOST_SEEDS} different seeds.", "Give a number, or a list.")
    if spec.background:
        yield from _unknown_frames(spec, ("background", "frames"), spec.background.frames)
    for name, condition in spec.conditions.items():
        yield from _condition_problems(spec, ("conditions", name), condition)
    for rank, name, contrast in spec.contrasts():
        yield from _contrast_problems(spec, (rank, name), contrast)


def _condition_problems(spec: Spec, at: Location, condition: Condition) -> Iterator[Problem]:
    for lever in condition.lever:
        if ":" not in lever:  # A lever of the user's own is loaded only when the plan is made.
            yield from unknown((*at, "lever"), "lever", lever, LEVERS)
    if not condition.lever:
        for key in sorted(condition.model_fields_set - {"model", "lever"}):
            yield Problem((*at, key), f"`{key}` does nothing without a lever.", "Add `lever`, or remove it.")
    yield from _unknown_frames(spec, (*at, "frame"), [condition.frame] if condition.frame else [])
    home = spec.frames.get(spec.home(condition))
    for number, part in enumerate(condition.data):
        place = (*at, "data", number, "frame")
        yield from _unknown_frames(spec, place, [part.frame] if part.frame else [])
        frame = spec.frames.get(part.frame or "")
        if home and frame and (frame.prompt, frame.prompt_file) != (home.prompt, home.prompt_file):
            hint = "Write the frames that it mixes as `persona` or `vars`."
            yield Problem(place, "a condition can be trained under only one `prompt`.", hint)


def _contrast_problems(spec: Spec, at: Location, contrast: Contrast) -> Iterator[Problem]:
    known = [BASELINE, *spec.conditions, *(f"{BASELINE}:{name}" for name in spec.conditions)]
    yield from _unknown_frames(spec, (*at, "frames"), contrast.frames)
    for key, side in (("of", contrast.of), ("against", contrast.against)):
        if side:
            yield from unknown((*at, key), "condition", side.condition, known)
            yield from _unknown_frames(spec, (*at, key, "frames"), side.frames)


def _unknown_frames(spec: Spec, at: Location, names: list[str]) -> Iterator[Problem]:
    for name in names:
        yield from unknown(at, "frame", name, spec.frames)


_SAME_GRADING = "Scores are comparable only under the same grading, so set it in tuner.yaml."
_NOT_FOR_CONDITIONS = {
    **dict.fromkeys(["graders", "pass_at", "judge", "sandbox"], _SAME_GRADING),
    **dict.fromkeys(["budget", "workers", "watch", "track", "providers"], "Set it in tuner.yaml."),
    **dict.fromkeys(["gate", "retention"], "An experiment keeps every change, so remove this key."),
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
        yield from unknown((*at, "analyst", "provider"), "provider", analyst.provider, with_built_in(changed.providers))


def _model_problems(at: Location, condition: Condition, system: System) -> Iterator[Problem]:
    config, name = system.config, answering_model(system)
    if name is None:
        yield Problem(at, "the application has no single model to replace.", "Set `app.model` in agents.yaml.")
    elif isinstance(condition.model, str) and condition.model not in config.models:
        for problem in unknown(at, "model", condition.model, config.models):
            yield Problem(at, problem.cause, f"{problem.hint} For one that agents.yaml lacks, write {{name: NAME}}.")
    else:
        try:
            model = model_of(system, condition)
        except ValidationError as error:
            yield from explain(ModelSpec, error, at)
            return
        yield from unknown((*at, "provider"), "provider", model.provider, with_built_in(config.providers))
        if model.name != config.models[name].name and any(a.adapter for a in config.agents.values() if a.model == name):
            hint = "Begin from a `version` without one."
            yield Problem(at, f"the system has an adapter, which was made for {config.models[name].name}.", hint)


def plan_problems(plan: Plan, cases: Mapping[str, Case]) -> Iterator[Problem]:
    for rank, name, contrast in plan.spec.contrasts():
        (of, frames), (against, others) = plan.terms(contrast)
        if of == against and set(frames) == set(others):
            yield Problem(
                (rank, name), f"it compares {of} with itself.", "Add `against`, with the condition to compare it with."
            )
    silent = next((case for case in cases.values() if not (case.messages or is_episode(case))), None)
    for name, frame in plan.spec.frames.items():
        if silent and frame.persona:
            cause = f"case {silent.id} has only variables, so there is no system prompt to add a persona to."
            yield Problem(("frames", name), cause, "Use `vars` or `prompt`.")


def doubts(spec: Spec, system: System, root: Path) -> Iterator[str]:
    """Yield warnings of what can run, and may not mean what the user takes it to."""
    for name, frame in spec.frames.items() if not system.config.app else ():
        prompt = own_prompt(system) if frame.prompt is None else frame.prompt
        if unused := sorted(set(map(plain, frame.vars)) - set(map(plain, PLACEHOLDER.findall(prompt)))):
            yield f"The frame {name} sets `{unused[0]}`, and the prompt has no such placeholder."
    replaces = len({frame.prompt for frame in spec.frames.values()}) > 1
    for name, condition in spec.conditions.items():
        if replaces and any(system.config.app or lever_class(lever, root).edits_prompt for lever in condition.lever):
            yield f"{name} edits the prompt, so a frame with another `prompt` is scored without those edits."
    trains = any(condition.lever for condition in spec.conditions.values())
    if trains and len(spec.seed_list) == 1 and (spec.primary or spec.secondary):
        yield "With one seed, a contrast of a trained condition cannot be tested."
