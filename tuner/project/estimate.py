"""`start --dry-run`: what a run is likely to take. It calls no model and records nothing."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from tuner.agent.readable import require_readable
from tuner.core.config.variables import expand
from tuner.core.errors import TunerError
from tuner.core.protocols import Workload
from tuner.core.record import Record
from tuner.core.system import System
from tuner.dataset.drift import require_no_drift
from tuner.evaluation.retention import suite_of
from tuner.levers.model import starting_points
from tuner.loop.engine import Engine
from tuner.loop.forecast import Forecast, Forecaster, Use
from tuner.loop.proposing import usable_levers
from tuner.loop.proving import proof_cases
from tuner.loop.reserve import proof_side, shortfall
from tuner.loop.runs import Run
from tuner.loop.search.state import Search
from tuner.loop.train_queue import TrainQueue
from tuner.loop.training import memory_forecast
from tuner.loop.workspace import Workspace
from tuner.models.encoder.detect import runs_on_encoder
from tuner.models.limits import Amount
from tuner.project.goal import margin_warnings, require_searchable
from tuner.project.start import Options, baseline_system, is_done, run_to_start

_UNKNOWN_MISSES = 0.5
_NOISE_PROBE = 20
_ANALYST_PROMPT, _ANALYST_REPLY = 600, 250

Stages = Sequence[tuple[str, Use]]
UNSEEN_MODEL = "the application's model"
"""Stands for the name of a model that the application has not yet been seen to call."""


class Figures(Record):
    """The calls, tokens and cost that some work is likely to take."""

    calls: int
    tokens: int
    cost: float | None
    """None if a model has no price."""


class Stage(Figures):
    """The share of an estimate that one model takes in one stage."""

    stage: str
    model: str


class Estimate(Figures):
    """What a run is likely to take, in all and by stage."""

    least: Figures
    """If every case passes at once."""
    stages: list[Stage] = []
    levers: list[str] = []
    skipped: dict[str, str] = {}
    misses: float = 0
    """The share of train cases that is taken to miss."""
    measured: bool = False
    """Whether that share, and the size of a try, come from earlier tries."""
    unpriced: list[str] = []
    warnings: list[str] = []


def estimate_run(workspace: Workspace, engine: Engine, options: Options) -> Estimate:
    """Estimate what `start` would take with these options."""
    _, system = workspace.resolve(None)
    require_readable(system)
    if not options.force:
        require_no_drift(workspace.cases)
    latest, head = workspace.runs.latest(), workspace.versions.history.head
    run = run_to_start(workspace, engine, latest, head.id if head else "", options)
    queue = TrainQueue(engine, run, workspace.runs, workspace.rounds)
    if latest and is_done(latest, run, queue, system):
        return Estimate(calls=0, tokens=0, cost=0, least=Figures(calls=0, tokens=0, cost=0))
    engine.grading.check([*queue.cases, *queue.pools.dev, *queue.pools.test])
    require_searchable(engine, run, queue, system, connect=False)
    estimator = _Estimator(workspace, engine, run, queue, system)
    return estimator.estimate_search(run.search) if run.search else estimator.estimate()


class _Estimator:
    def __init__(self, workspace: Workspace, engine: Engine, run: Run, queue: TrainQueue, system: System) -> None:
        self._workspace, self._engine, self._queue, self._system = workspace, engine, queue, system
        self._run, self._baseline = run, baseline_system(engine, run)
        self._forecaster = Forecaster(engine, queue.pools)
        usable, self._skipped = usable_levers(engine, run, system, queue.learnable)
        done = {name for name, progress in run.turns.items() if progress.done}
        self._levers = {name: lever for name, lever in usable.items() if name not in done}
        self._proof_cases = proof_cases(queue.pools, engine.settings.gate.max_cases)[1]
        self._each = self._forecaster.a_try(system, queue.cases)

    def estimate(self) -> Estimate:
        queue = self._queue
        seen = [result.passed for result in self._forecaster.latest if result.system == self._system.hash]
        misses = 1 - fmean(seen) if seen else _UNKNOWN_MISSES
        missed = math.ceil(len(queue.having("parked")) + misses * len(queue.unplayed()))
        levers = self._levers if missed else {}
        workloads = {name: lever.estimate(self._system, queue.cases, missed) for name, lever in levers.items()}
        return self._summed(self._uses(workloads), self._uses({}), misses, measured=bool(seen))

    def estimate_search(self, search: Search) -> Estimate:
        """Estimate a search that has to tune every model, and at the least one that only races them."""
        engine, pools, trials = self._engine, self._queue.pools, self._engine.settings.gate.trials
        gated, proof = len(pools.gate(engine.settings.gate)[0]) * trials, len(self._proof_cases) * trials
        first = self._baseline or self._system
        least, tuning = [*self._running(first, gated, "race"), *self._running(first, proof, "proof")], []
        run, rounds = self._run.model_copy(update={"turns": {}}), self._workspace.rounds.aside()
        self._levers, self._skipped, sides = {}, {}, []
        for name, systems in starting_points(self._system, tuple(search.models), engine.layout.root).items():
            least += [use for system in systems for use in self._running(system, gated, "race")]
            sides.append(self._running(systems[-1], proof, "proof"))
            if name not in search.tuned:
                queue = TrainQueue(engine, run, self._workspace.runs, rounds)
                each = _Estimator(self._workspace, engine, run, queue, systems[-1])
                missed = math.ceil(_UNKNOWN_MISSES * len(queue.cases))
                work = {key: lever.estimate(systems[-1], queue.cases, missed) for key, lever in each._levers.items()}
                tuning += [(stage, use) for stage, use in each._uses(work) if work and stage != "proof"]
                taught = sum(not case.answer for case in queue.cases) if work else 0
                if work and runs_on_encoder(systems[-1], engine.layout.root):
                    taught += sum(case.split == "train" for case in pools.ungradable)
                tuning += self._running(first, taught, "teacher")
                self._levers, self._skipped = self._levers | each._levers, each._skipped | self._skipped
        self._skipped = {name: why for name, why in self._skipped.items() if name not in self._levers}
        last = max(sides, key=lambda side: self._forecaster.amount(*(use for _, use in side)).cost)
        return self._summed(_merged([*least, *tuning, *last]), [*least, *last], _UNKNOWN_MISSES, measured=False)

    def _running(self, system: System, tries: int, stage: str) -> list[tuple[str, Use]]:
        each = self._forecaster.a_try(system, self._proof_cases)
        uses = [*((stage, use) for use in each.by_model(each.agent * tries)), ("judge", each.judge * tries)]
        return [(stage, use) for stage, use in uses if use.calls]

    def _summed(self, uses: Stages, least: Stages, misses: float, *, measured: bool) -> Estimate:
        queue = self._queue
        likely = self._forecaster.amount(*(use for _, use in uses))
        return Estimate(
            **dict(self._figures([use for _, use in uses])),
            least=self._figures([use for _, use in least]),
            stages=[Stage(**dict(self._figures([use])), stage=stage, model=_name(use)) for stage, use in uses],
            levers=list(self._levers),
            skipped=self._skipped,
            misses=misses,
            measured=measured,
            unpriced=sorted({_name(use) for _, use in uses if self._figures([use]).cost is None}),
            warnings=[
                *queue.pools.warnings(),
                *margin_warnings(self._engine, self._run, queue.pools),
                *self._against_limits(likely),
                *self._against_memory(),
            ],
        )

    def _against_memory(self) -> list[str]:
        """Warn if a local model is unlikely to fit. That it should fit is a notice."""
        try:
            forecast = memory_forecast(self._engine, self._system, self._queue.cases, self._levers.values())
        except TunerError as error:  # The estimate of calls needs neither the model's files nor its libraries.
            return [f"The memory that the model needs is not known. {error.message}"]
        if forecast and forecast.kind == "notice":
            self._engine.emit(forecast)
        return [forecast.text] if forecast and forecast.kind == "warning" else []

    def _tuning_tries(self, workloads: Mapping[str, Workload]) -> Counter[str]:
        """Count by stage the tries before the proof. Levers are taken to use their steps, and gates to run out."""
        queue, pools, settings = self._queue, self._queue.pools, self._engine.settings
        stale = sum(len(queue.stale(state, self._system)) for state in ("parked", "completed"))
        tries = Counter(train=len(queue.unplayed()) + stale)
        tries.update({name: workload.tries for name, workload in workloads.items() if not workload.teacher})
        if candidates := sum(workload.candidates for workload in workloads.values()):
            gated = len(pools.gate(settings.gate)[0]) * settings.gate.trials
            retained = len(suite_of([*pools.dev, *pools.train], settings.retention)) * settings.gate.trials
            tries["gate"] = (candidates + 1) * gated + min(gated, _NOISE_PROBE)
            tries["audit"], tries["recheck"] = (candidates + 1) * retained, len(queue.cases)
        return +tries

    def _uses(self, workloads: Mapping[str, Workload]) -> list[tuple[str, Use]]:
        """List by stage what each model is likely to be asked."""
        tries, proof = self._tuning_tries(workloads), len(self._proof_cases) * self._engine.settings.gate.trials
        agent, against = self._each.agent, self._baseline_side(changes="gate" in tries)
        proposes = any(workload.candidates for workload in workloads.values())
        tries["proof"] = 2 * proof if proposes and not against else proof
        growth = sum(workload.added_tokens for workload in workloads.values())
        tuned = replace(agent, read=agent.read + agent.calls * growth)
        # Half of the train and proof tries are taken to run before the prompt has grown.
        between = replace(agent, read=(agent.read + tuned.read) / 2)
        mixed = ("train",) if against else ("train", "proof")
        own = {stage: (between if stage in mixed else tuned) * n for stage, n in tries.items()}
        uses = [(stage, use) for stage, whole in own.items() for use in self._each.by_model(whole)]
        taught = [workload for workload in workloads.values() if workload.teacher and workload.tries]
        uses += [("teacher", use * each.tries) for each in taught for use in self._teacher(each.teacher)]
        uses += [("proof", use) for use in against.by_model(against.agent * proof)] if against else []
        judged = tries.total() + sum(workload.tries for workload in taught) + (proof if against else 0)
        uses.append(("judge", self._each.judge * judged))
        prompt = tuned.read / (agent.calls or 1)
        for workload in workloads.values():  # It reads the prompt and the cases, and writes two drafts of the prompt.
            cases = min(workload.analyst_cases * self._case_tokens(), self._engine.settings.prose.max_chars / 4)
            each = Use(
                self._engine.roles.get("analyst"),
                1,
                _ANALYST_PROMPT + prompt + cases,
                _ANALYST_REPLY + 2 * workload.added_tokens,
            )
            uses.append(("analyst", each * workload.analyst_calls))
        return [(stage, use) for stage, use in uses if use.calls]

    def _case_tokens(self) -> float:
        """Guess the tokens that it takes to show the analyst one try."""
        cases = self._queue.cases[:200]
        return self._each.agent.written + sum(len(c.text + (c.answer or "")) / 4 + 10 for c in cases) / len(cases)

    def _teacher(self, name: str) -> list[Use]:
        """Forecast one try of a teacher, which is a model of the system or a version."""
        if route := self._system.config.routes.get(name):
            return [replace(self._each.agent, route=route)]
        teacher = self._engine.versions.system(self._workspace.version(name).hash)
        each = self._forecaster.a_try(teacher, self._queue.cases)
        return each.by_model(each.agent)

    def _baseline_side(self, *, changes: bool) -> Forecast | None:
        """Forecast a try of the baseline in the proof, unless that would be a try of the system itself."""
        if self._baseline is None or (self._baseline.hash == self._system.hash and not changes):
            return None
        return self._forecaster.a_try(self._baseline, self._proof_cases)

    def _figures(self, uses: Sequence[Use]) -> Figures:
        amount = self._forecaster.amount(*uses)
        priced = all(use.route and self._engine.meter.price(use.route) for use in uses)
        return Figures(calls=round(amount.calls), tokens=round(amount.tokens), cost=amount.cost if priced else None)

    def _against_limits(self, likely: Amount) -> list[str]:
        left, systems = self._engine.meter.left(), (self._baseline or self._system, self._system)
        first, last = (proof_side(self._engine, self._forecaster, self._queue.pools, s)[0] for s in systems)
        if short := shortfall(first + last, left):
            return [short]
        return [f"The limit leaves {left.words(kind)}, so tuning may end early."] if (kind := likely.over(left)) else []


def _merged(uses: Stages) -> Stages:
    """Add up the uses of one model in one stage."""
    sums: dict[tuple[str, str], Use] = {}
    for stage, use in uses:
        old = sums.get((stage, _name(use)), use * 0)
        sums[stage, _name(use)] = Use(use.route, old.calls + use.calls, old.read + use.read, old.written + use.written)
    return [(stage, use) for (stage, _), use in sums.items()]


def _name(use: Use) -> str:
    return expand(use.route.model.name, strict=False) if use.route else UNSEEN_MODEL
