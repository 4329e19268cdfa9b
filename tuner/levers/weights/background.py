"""The background set: cases from a file that are trained on beside the project's own, and never scored."""

import random
from collections.abc import Callable
from pathlib import Path

from tuner.core.case import Case
from tuner.core.errors import InputError
from tuner.core.events import Event, Listener
from tuner.core.text import count
from tuner.dataset.options import Options
from tuner.dataset.reading import Reading


def background_file(root: Path, name: str) -> Path:
    if not (path := root / name).is_file():
        raise InputError(
            f"`weights.background` is '{name}', and there is no such file.", f"It is looked for in {root}."
        )
    return path


def background_cases(path: Path, size: int, seed: int, held_out: Callable[[Case], bool], emit: Listener) -> list[Case]:
    """A sample of the file, which is read as `dataset add` would read it."""
    try:
        drafts = list(Reading(path, Options()))
    except InputError as error:
        hint = "A background file takes no flags: name its columns `input` and `expected`."
        raise InputError(error.message, hint if "--" in error.hint else error.hint) from None
    cases = [Case.model_validate({**draft.content, "id": f"background-{number}"}) for number, draft in drafts]
    if not (whole := [case for case in cases if case.answer and case.text.strip()]):
        hint = "Give each an `input` and an `expected`, or end its chat with the answer."
        raise InputError(f"No case in {path.name} has a question and an answer.", hint)
    usable = [case for case in whole if not held_out(case)]
    for number, why in (
        (len(cases) - len(whole), "lacking a question or an answer"),
        (len(whole) - len(usable), "held out"),
    ):
        if number:
            emit(Event("warning", f"Left out of {path.name}, as {why}: {count(number, 'row')}."))
    return random.Random(seed).sample(usable, min(size, len(usable)))
