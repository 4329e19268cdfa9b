"""The background set: cases from a file that are trained on beside the project's own, and never scored."""

import random
from collections.abc import Callable
from pathlib import Path

from tuner.core.case import Case
from tuner.core.errors import InputError
from tuner.dataset.options import Options
from tuner.dataset.reading import Reading


def background_file(root: Path, name: str) -> Path:
    if not (path := root / name).is_file():
        raise InputError(
            f"`weights.background` is '{name}', and there is no such file.", f"It is looked for in {root}."
        )
    return path


def background_cases(path: Path, size: int, seed: int, held_out: Callable[[Case], bool]) -> list[Case]:
    """A sample of the file, which is read as `dataset add` would read it."""
    cases = [Case.model_validate({**draft.content, "id": f"background-{n}"}) for n, draft in Reading(path, Options())]
    if not (answered := [case for case in cases if case.answer]):
        raise InputError(f"No case in {path.name} has an answer.", "Give each an `expected`, or end its chat with one.")
    usable = [case for case in answered if not held_out(case)]
    return random.Random(seed).sample(usable, min(size, len(usable)))
