"""`eval`: one system's score on one split."""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from tuner.core.case import SPLITS, Case
from tuner.core.errors import InputError, suggest
from tuner.core.events import Event
from tuner.core.record import Record
from tuner.core.tries import Trajectory, Try
from tuner.evaluation.pairs import numbered_draws
from tuner.evaluation.runner import FIRST_DRAW
from tuner.loop.engine import Engine
from tuner.loop.pools import load_pools
from tuner.models.gateway import OutageError
from tuner.models.ledger import Spent


class Tally(Record):
    cases: int
    passed: int
    errors: int
    score: float | None
    """The mean over the cases that have a score; None if none has."""


class Fault(Record):
    id: str
    score: float | None
    feedback: str


class Evaluation(Tally):
    version: str
    hash: str
    split: str
    classes: dict[str, Tally]
    faults: list[Fault]
    """The cases that missed or failed."""
    usage: Spent


def split_cases(engine: Engine, split: str | None) -> tuple[str, list[Case]]:
    """Without a name: dev, or all cases where nothing is held out."""
    if split not in (None, *SPLITS, "all"):
        raise InputError(f"There is no split '{split}'.", suggest(str(split), (*SPLITS, "all")))
    store = engine.workspace.cases
    for sentence in store.settle():
        engine.emit(Event("notice", sentence))
    pools = load_pools(store, engine.grading.can_grade, engine.settings.seed)
    if split is None and not pools.dev:
        engine.emit(Event("notice", "No case is held out, so all are scored."))
    split = split or ("dev" if pools.dev else "all")
    splits = {"train": pools.train, "dev": pools.dev, "test": pools.test}
    cases = splits.get(split, [*pools.train, *pools.dev, *pools.test, *pools.contested])
    if not cases:
        why = "Under 40 cases nothing is held out. " if pools.small else ""
        raise InputError(f"The {split} split has no cases.", f"{why}Use --split all.")
    engine.grading.check(cases)
    return split, cases


def fresh_draw() -> str:
    return f"fresh-{secrets.token_hex(4)}"


def side_draws(engine: Engine, trials: int | None, fresh: bool) -> list[str]:
    return numbered_draws(trials or engine.settings.gate.trials, f"{fresh_draw()}-" if fresh else "")


def evaluate(engine: Engine, name: str | int | None, split: str | None, fresh: bool) -> Evaluation:
    label, system = engine.workspace.resolve(name)
    engine.target.check(system)
    split, cases = split_cases(engine, split)
    engine.check_models(system)
    engine.meter.step = "eval"
    draw, code = fresh_draw() if fresh else FIRST_DRAW, engine.target.fingerprint(system)
    tries: list[Try] = []
    outage, no_trajectory = "", Trajectory()
    try:
        for result in engine.runner.stream(system, [(case, draw) for case in cases], "eval", label=f"eval: {label}"):
            tries.append(result.model_copy(update={"trajectory": no_trajectory}))
    except OutageError as error:
        outage = error.message
        engine.emit(Event("warning", str(error)))
    whole = len(tries) == len(cases) and not any(result.failed for result in tries)
    engine.evidence.add_outcomes(tries, split if whole else None, code=code)
    by_id = {result.case: result for result in tries}
    classes = defaultdict(list)
    for case in cases:
        classes[case.class_].append(by_id.get(case.id))
    faults = [Fault(id=t.case, score=t.score and t.value, feedback=t.feedback) for t in tries if not t.passed]
    return Evaluation(
        **dict(_tally([by_id.get(case.id) for case in cases])),
        version=label,
        hash=system.hash,
        split=split,
        classes={name: _tally(classes[name]) for name in sorted(classes)},
        faults=faults + [Fault(id=case.id, score=None, feedback=outage) for case in cases[len(tries) :]],
        usage=engine.meter.spent,
    )


def _tally(tries: Sequence[Try | None]) -> Tally:
    scored = [result for result in tries if result and not result.failed]
    return Tally(
        cases=len(tries),
        passed=sum(result.passed for result in scored),
        errors=len(tries) - len(scored),
        score=fmean(result.value for result in scored) if scored else None,
    )
