"""`eval`: one system's score on one split."""

import secrets
from array import array
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from tuner.core.case import SPLITS, Case
from tuner.core.errors import RESUMES, InputError, suggest
from tuner.core.events import Event
from tuner.core.record import Record
from tuner.core.text import clip
from tuner.core.tries import Trajectory, Try
from tuner.dataset.drift import require_promptfoo_verdicts
from tuner.dataset.queries import Filter, select
from tuner.evaluation.pairs import numbered_draws
from tuner.evaluation.runner import FIRST_DRAW
from tuner.loop.engine import Engine
from tuner.loop.pools import load_pools
from tuner.loop.workspace import Workspace
from tuner.models.backend import OutageError
from tuner.models.ledger import Spent

_RECORD_EVERY = 1024
_NO_TRAJECTORY = Trajectory()


class Tally(Record):
    """The counts and the score of some cases."""

    cases: int
    passed: int
    errors: int
    score: float | None
    """The mean over the cases that have a score; None if none has."""


class Fault(Record):
    """A case that missed or failed, with the reason."""

    id: str
    score: float | None
    feedback: str
    input: str
    """The start of the case's input, on one line."""


class Evaluation(Tally):
    """The result of `eval`."""

    version: str
    hash: str
    split: str
    partial: bool
    """Whether some cases got partial scores, so that `score` isn't simply the share that passed."""
    classes: dict[str, Tally]
    faults: list[Fault]
    """The cases that missed or failed."""
    handed_on: float | None = None
    """For a cascade: the share of the scored cases that its second agent answered."""
    ungradable: int = 0
    """How many cases were left out because they need review."""
    usage: Spent


def split_cases(engine: Engine, split: str | None) -> tuple[str, list[Case]]:
    """Choose a split's cases. The default is dev, or all cases where nothing is held out."""
    if split not in (None, *SPLITS, "all"):
        raise InputError(f"There is no split '{split}'.", suggest(str(split), (*SPLITS, "all")))
    store = engine.cases
    require_promptfoo_verdicts(store)
    for sentence in store.settle():
        engine.emit(Event("notice", sentence))
    pools = load_pools(store, engine.grading.can_grade, engine.settings.seed)
    if pools.ungradable:
        engine.emit(Event("notice", pools.review_notice))
    if split is None and not pools.dev:
        engine.emit(Event("notice", "No case is held out, so all are scored."))
    split = split or ("dev" if pools.dev else "all")
    splits = {"train": pools.train, "dev": pools.dev, "test": pools.test}
    cases = splits.get(split, [*pools.train, *pools.dev, *pools.test, *pools.contested])
    if not cases:
        if barred := sum(case.split == split for case in pools.contested):
            cause = f"All {barred:,} {split} cases are left out, as near-duplicates of cases in other splits."
            raise InputError(cause, "`tuner dataset check` lists them. Add new cases, or use --split all.")
        why = "Under 40 cases nothing is held out. " if pools.small else ""
        raise InputError(f"The {split} split has no cases.", f"{why}Use --split all.")
    engine.grading.check(cases)
    return split, cases


def fresh_draw() -> str:
    return f"fresh-{secrets.token_hex(4)}"


def side_draws(engine: Engine, trials: int | None, fresh: bool) -> list[str]:
    return numbered_draws(trials or engine.settings.gate.trials, f"{fresh_draw()}-" if fresh else "")


def evaluate(
    workspace: Workspace, engine: Engine, name: str | int | None, split: str | None, fresh: bool
) -> Evaluation:
    label, system = workspace.resolve(name)
    engine.target.check(system)
    split, cases = split_cases(engine, split)
    engine.check_models(system)
    engine.meter.step = "eval"
    draw, code = fresh_draw() if fresh else FIRST_DRAW, engine.target.fingerprint(system)
    count, unrecorded, outage = _Count(cases), [], ""
    try:
        for result in engine.runner.stream(system, [(case, draw) for case in cases], "eval", label=f"eval: {label}"):
            count.add(result)
            unrecorded.append(result.model_copy(update={"trajectory": _NO_TRAJECTORY}))
            if len(unrecorded) == _RECORD_EVERY:
                engine.evidence.add_outcomes(unrecorded, code=code)
                unrecorded = []
    except OutageError as error:
        outage = error.message
        engine.emit(Event("warning", str(error).replace(RESUMES, "starts over") if fresh else str(error)))
    engine.evidence.add_outcomes(unrecorded, code=code)
    if fresh and name is not None:
        engine.evidence.accept(system.hash)
    total = count.tally(*count.sizes)
    if not total.errors:
        outcomes = engine.evidence.outcomes[system.hash]
        if (bases := {case.id: outcomes[case.id].basis for case in cases}) != engine.evidence.yardstick(split):
            engine.evidence.add("yardstick", {"split": split, "cases": bases})
    unlabelled = select(engine.cases, Filter(ungradable=True))
    return Evaluation(
        **dict(total),
        version=label,
        hash=system.hash,
        split=split,
        partial=count.partial,
        classes={name: count.tally(name) for name in sorted(count.sizes)},
        faults=count.faults + [_fault(case, None, outage) for case in cases[count.done :]],
        handed_on=count.handed_on / scored
        if system.config.cascade and (scored := total.cases - total.errors)
        else None,
        ungradable=sum(split in ("all", case.split) and not engine.grading.can_grade(case) for case in unlabelled),
        usage=engine.meter.spent,
    )


def _fault(case: Case, score: float | None, feedback: str) -> Fault:
    return Fault(id=case.id, score=score, feedback=feedback, input=clip(case.text, 100))


class _Count:
    """Adds up tries that come in the order of the cases. It keeps none of them, since there may be millions."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._cases = cases
        self.done = self.handed_on = 0
        self.partial = False
        self.sizes = Counter(case.class_ for case in cases)
        self.faults: list[Fault] = []
        self._passed: Counter[str] = Counter()
        self._scores = {name: array("d") for name in self.sizes}

    def add(self, result: Try) -> None:
        case = self._cases[self.done]
        name, self.done = case.class_, self.done + 1
        self._passed[name] += result.passed
        if not result.failed:
            self._scores[name].append(result.value)
            self.handed_on += bool(result.trajectory.handed_on)
            self.partial |= result.value != result.passed
        if not result.passed:
            self.faults.append(_fault(case, result.value if result.score else None, result.feedback))

    def tally(self, *classes: str) -> Tally:
        cases, scored = sum(self.sizes[name] for name in classes), sum(len(self._scores[name]) for name in classes)
        return Tally(
            cases=cases,
            passed=sum(self._passed[name] for name in classes),
            errors=cases - scored,
            score=fmean(score for name in classes for score in self._scores[name]) if scored else None,
        )
