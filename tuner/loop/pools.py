"""Chooses the cases that a run learns from, gates on and proves on."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tuner.core.case import REVIEW_STEP, Case, need_review
from tuner.core.config.settings import SMALL, GateSettings
from tuner.core.errors import InputError, suggest
from tuner.core.text import count, some
from tuner.dataset.sampler import order
from tuner.dataset.store import CaseStore
from tuner.loop.runs import Selection

_LEAST_DEV = 5


@dataclass(frozen=True)
class Pools:
    """The cases that a run learns from, gates on, proves on and leaves out, each in the sampler's order."""

    train: list[Case]
    dev: list[Case]
    test: list[Case]
    ungradable: list[Case]
    contested: list[Case]
    copies: frozenset[str] = frozenset()
    """The dev cases that repeat an earlier one, which the gate leaves out so that each counts once."""

    @property
    def small(self) -> bool:
        """Whether nothing is held out because there are too few cases."""
        return len(self.train) < SMALL and not (self.dev or self.test or self.contested)

    @property
    def gates_on_dev(self) -> bool:
        return len(self.dev) - len(self.copies) >= _LEAST_DEV

    @property
    def review_notice(self) -> str:
        return f"{need_review(len(self.ungradable))} Left out for now: {_named(self.ungradable)}. {REVIEW_STEP}"

    def gate(self, settings: GateSettings) -> tuple[list[Case], GateSettings]:
        if self.gates_on_dev:
            return [case for case in self.dev if case.id not in self.copies][: settings.max_cases], settings
        return [*self.dev, *self.train][: settings.max_cases], settings.on_net_gain()

    def warnings(self) -> list[str]:
        """List what the user should know about the splits before anything is spent."""
        said = []
        if self.small:
            said.append(
                f"With only {count(len(self.train), 'case')}, nothing is held out, so the verdict will be `unproven`. "
                f"You need at least {SMALL} to prove a gain."
            )
        elif not self.gates_on_dev:
            distinct = count(len(self.dev) - len(self.copies), "dev case")
            said.append(f"With {distinct}, the gate includes the train cases.")
        if not self.small and not self.test:
            said.append("There are no test cases, so the verdict will be `unproven`.")
        if self.ungradable:
            said.append(self.review_notice)
        if self.contested:
            said.append(
                f"Left out of gate and proof, as they have a near-duplicate in another split: {_named(self.contested)}."
            )
        return said


def load_pools(store: CaseStore, can_grade: Callable[[Case], bool], seed: int) -> Pools:
    disputed = {entry.id for entry in store.entries() if entry.contested}
    gradable: list[Case] = []
    ungradable: list[Case] = []
    for case in store.with_units(store.cases()):
        (gradable if can_grade(case) else ungradable).append(case)
    if not gradable:
        if ungradable:
            hint = f"{REVIEW_STEP} Or add a judge with a `rubric` to `graders` in tuner.yaml."
            raise InputError(f"No case can be graded yet. {need_review(len(ungradable))}", hint)
        raise InputError("The project has no cases.", "Add some with `tuner dataset add FILE`.")
    contested = [case for case in gradable if case.id in disputed and case.split != "train"]
    train, dev, test = (
        order(
            [case for case in gradable if case.split == split and (split == "train" or case.id not in disputed)], seed
        )
        for split in ("train", "dev", "test")
    )
    families = {id: family for id, (family, _) in store.relatives().items()}
    firsts = {families.get(case.id) or case.id: case.id for case in reversed(dev)}
    return Pools(train, dev, test, ungradable, contested, frozenset({case.id for case in dev} - {*firsts.values()}))


def select(train: Sequence[Case], selection: Selection) -> list[Case]:
    require_classes(selection.classes, {case.class_ for case in train})
    for pattern in selection.ids:
        if not any(matches(case.id, pattern) for case in train):
            raise InputError(f"No train case matches '{pattern}'.", "`tuner dataset list --split train` shows the ids.")
    chosen = [
        case
        for case in train
        if (not selection.classes or case.class_ in selection.classes)
        and (not selection.ids or any(matches(case.id, pattern) for pattern in selection.ids))
    ]
    if not chosen:
        raise InputError(
            "There is no train case to work on.", "`tuner dataset list` shows each case's split and class."
        )
    return chosen[: selection.limit]


def matches(id: str, pattern: str) -> bool:
    return id == pattern or fnmatchcase(id, pattern)


def require_classes(wanted: Sequence[str], known: Collection[str]) -> None:
    for name in wanted:
        if name not in known:
            raise InputError(f"No train case is of the class '{name}'.", suggest(name, filter(None, known)))


def _named(cases: Sequence[Case]) -> str:
    return some([case.id for case in cases], 3)
