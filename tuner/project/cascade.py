"""`cascade`: fits the threshold of a cascade on the validation split, and keeps it as a version."""

from functools import partial

from tuner.core.errors import InputError, TunerError
from tuner.core.events import Event
from tuner.core.record import Record
from tuner.core.system import System
from tuner.core.text import count
from tuner.evaluation.cascade import fit, unseen, with_threshold
from tuner.evaluation.effort import Effort, effort
from tuner.evaluation.heldout import record_use
from tuner.evaluation.holding import Bar
from tuner.evaluation.margin import fewest_cases, require_margin
from tuner.levers.cascade import NO_APPLICATION, joined
from tuner.loop.engine import Engine
from tuner.loop.pools import load_pools
from tuner.loop.workspace import Workspace
from tuner.models.ledger import Spent


class FittedCascade(Record):
    """The result of `cascade`. Its figures are from the cases that it was fitted on, and so prove nothing."""

    version: str
    hash: str
    threshold: float
    margin: float
    cases: int
    score: float
    first_alone: float
    second_alone: float
    """The scores of each agent by itself."""
    effort: Effort
    usage: Spent


def fit_cascade(workspace: Workspace, engine: Engine, to: str | int | None, margin: float) -> FittedCascade:
    """Fit the cascade of the working files, after making one that hands on to the version `to`, if that is given."""
    versions, margin = workspace.versions, require_margin(margin)
    with workspace.writing(), workspace.stop.watching(workspace.layout.stop):
        working = versions.working(engine.roots)
        system = with_threshold(_cascade(workspace, working, to), 1)
        engine.target.check(system)
        engine.check_models(system)
        for sentence in engine.cases.settle():
            engine.emit(Event("notice", sentence))
        pools = load_pools(engine.cases, engine.grading.can_grade, engine.settings.seed)
        cases = unseen([case for case in pools.dev if case.id not in pools.copies], versions.history.versions)
        if not cases:
            raise InputError("There are no dev cases to fit a threshold on.", "Add cases, or set `threshold` yourself.")
        engine.grading.check(cases)
        engine.meter.step, bar = "cascade", Bar(margin, len(pools.test))
        record_use(engine.evidence, cases)
        run = partial(engine.runner.run, stage="cascade")
        if (fitted := fit(system, run, cases, bar)) is None:
            cause = f"On {count(len(cases), 'dev case')}, no threshold is safely within {margin * 100:g} points."
            raise TunerError(cause, "Add dev cases, widen --margin, or tune the first agent.")
        took = effort(
            engine.meter, fitted.system, [result for result in run(fitted.system, cases) if not result.failed]
        )
        if (version := versions.snapshot(engine.roots)).hash != working.hash:
            raise TunerError("The working files changed while the threshold was fitted.", "Run the command again.")
        if fitted.system.hash != version.hash:
            version = versions.keep(version, fitted.system, lever="cascade", message=fitted.summary)
    if len(pools.test) < (fewest := fewest_cases(margin, bar.alpha)):
        said = f"It takes {fewest:,} test cases to prove that margin, and the project has {len(pools.test):,}."
        engine.emit(Event("warning", said))
    figures = {name: getattr(fitted, name) for name in ("threshold", "cases", "score", "first_alone", "second_alone")}
    return FittedCascade(
        version=version.version, hash=version.hash, margin=margin, effort=took, usage=engine.meter.spent, **figures
    )


def _cascade(workspace: Workspace, working: System, to: str | int | None) -> System:
    if to is not None:
        return joined(working, workspace.resolve(to)[1])
    if working.config.app:
        raise InputError(NO_APPLICATION, "Make each model an agent under `agents`.")
    if not working.config.cascade:
        hint = "Name the fallback version with --to, or give the agent `cascade: {to: AGENT}`."
        raise InputError("agents.yaml has no cascade.", hint)
    return working
