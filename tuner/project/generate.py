"""`dataset generate`: decides which classes get new cases, and which of those cases may join."""

from collections import Counter
from collections.abc import Callable, Sequence

from tuner.core.case import Case
from tuner.core.errors import InputError, OutsideError
from tuner.core.events import Event
from tuner.core.hashing import digest
from tuner.core.record import Record
from tuner.dataset.queries import require_classes
from tuner.dataset.sampler import order
from tuner.dataset.similar import NearIndex
from tuner.dataset.suspects import doubtful
from tuner.levers.generate import TAG, needs, patterns, write_cases
from tuner.loop.engine import Engine
from tuner.loop.workspace import Workspace

_NEAR_HELD_OUT = 0.6
"""Stricter than a near-duplicate: dropping a good case costs little, and a leak costs the proof."""


class Generated(Record):
    """The cases that the analyst wrote, and counts of those that were wanted and dropped."""

    cases: list[Case]
    wanted: dict[str, int]
    dropped: dict[str, int]
    skipped: dict[str, str]
    """Classes, each with the reason."""
    dry_run: bool


def generate_cases(
    workspace: Workspace, engine: Engine, classes: Sequence[str], number: int, seed: int, *, dry_run: bool = False
) -> Generated:
    """Have the analyst write up to `number` train cases a class, by default for thin and difficult classes."""
    store = workspace.cases
    if "analyst" not in engine.roles:
        raise InputError(
            "No model is named to write cases.", "Add an `analyst:` with a provider and a name to tuner.yaml."
        )
    require_classes(store, classes)
    train, states = store.cases("train"), workspace.rounds.states()
    difficult = {case.id for case in train if states.get((case.id, case.key)) == "difficult"}
    wanted = dict.fromkeys(classes, number) or needs(train, difficult, number)
    unfit = doubtful(train) | {entry.id for entry in store.entries("train") if entry.contested}
    teaching = [case for case in order(train, seed) if case.id not in unfit and TAG not in case.tags]
    teaching.sort(key=lambda case: case.id not in difficult)
    made: list[Case] = []
    objection, dropped, skipped = _objection(store.cases(), made), Counter[str](), {}
    for name, missing in wanted.items():
        if not (examples := patterns([case for case in teaching if case.class_ == name])):
            skipped[name] = "it has no plain-text train case whose answer or checks a new case could reuse"
            continue
        engine.emit(Event("notice", f"Writing cases for {name or 'the cases without a class'}…"))
        model = engine.role_model("generate", digest(seed, sum(case.class_ == name for case in train)))
        try:
            written = write_cases(model, examples, missing, objection)
        except OutsideError as error:
            skipped[name] = error.message
            continue
        store.mark_seen(written.shown)
        made += written.cases
        dropped += written.dropped
    if made and not dry_run:
        store.add(made, by="generate")
        store.mark_seen(case.id for case in made)
    return Generated(cases=made, wanted=wanted, dropped=dropped, skipped=skipped, dry_run=dry_run)


def _objection(cases: Sequence[Case], made: Sequence[Case]) -> Callable[[str], str]:
    """Return a function that says why a new case's text may not join, or "" if it may."""
    held_out = NearIndex([case.text for case in cases if case.split != "train"], _NEAR_HELD_OUT)
    train = NearIndex([case.text for case in cases if case.split == "train"])

    def objection(text: str) -> str:
        if held_out.near(text):
            return "like a held-out case"
        return "repeated" if train.near(text) or any(case.text == text for case in made) else ""

    return objection
