"""Serves a lever that trains: rollouts, baselines, and a record of what the training rests on."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import TypeVar

from tuner.agent.prompt import opening
from tuner.core.case import Case, fold
from tuner.core.config.models import Route
from tuner.core.config.variables import expanded
from tuner.core.errors import TunerError
from tuner.core.events import Event
from tuner.core.frozen import Frozen
from tuner.core.hashing import digest
from tuner.core.protocols import Lever, Rollout, Sampling
from tuner.core.system import System
from tuner.core.tries import Try
from tuner.evaluation.gate import Gate
from tuner.evaluation.retention import suite_of
from tuner.evaluation.rollouts import roll_out
from tuner.loop.engine import Engine
from tuner.loop.pools import Pools
from tuner.models.backend import OnWorker
from tuner.models.encoder.detect import is_encoder
from tuner.models.local.backend import LocalBackend
from tuner.models.local.source import fingerprints, locate
from tuner.models.sizes import likely_tokens
from tuner.models.training.forecast import forecast_memory

Value = TypeVar("Value")
_MARK = 12


def _backend(engine: Engine, system: System) -> LocalBackend | OnWorker | None:
    """Return the back end of the agent that cases go to, if its model is local."""
    config = system.config
    backend = (
        engine.client.connection(config.routes[config.agents[config.entry].model]).batched if config.entry else None
    )
    return backend if isinstance(backend, LocalBackend | OnWorker) else None


def _beside(backend: LocalBackend | OnWorker, work: Callable[..., Value], /, **arguments: object) -> Value:
    if isinstance(backend, LocalBackend):
        return work(backend.route, **arguments)
    done: Value = backend.beside(work, **arguments)
    return done


def freeze(engine: Engine, pools: Pools, system: System) -> Frozen:
    graded = (*pools.train, *pools.dev)
    return Frozen(
        parts=_base(_backend(engine, system)) | {"the settings": digest(engine.settings.weights.recipe)},
        splits={_mark(entry.id): _mark(entry.split, entry.key) for entry in engine.cases.entries()},
        graders={_mark(case.id): engine.grading.fingerprint(case)[:_MARK] for case in graded},
    )


def memory_forecast(engine: Engine, system: System, cases: Sequence[Case], levers: Iterable[Lever]) -> Event | None:
    """Say whether a local model will fit in memory with the longest of these cases, in training if a lever trains."""
    config = system.config
    route = config.routes[config.agents[config.entry].model] if config.entry else None
    if not (cases and route and engine.client.traits(route).trainable) or is_encoder(route, engine.layout.root):
        return None
    settings = engine.settings.weights if any(lever.trains for lever in levers) else None
    parts = opening(system, config.agents[config.entry], max(cases, key=lambda case: len(case.text)))
    prompt = round(likely_tokens([message for part in parts for message in part]))
    reply = max(len(case.answer) // 3 + 1 if case.answer else engine.settings.weights.grpo.max_tokens for case in cases)
    if engine.cluster and (backend := _backend(engine, system)):
        return _beside(backend, forecast_memory, prompt=prompt, reply=reply, settings=settings)
    # Connecting would download the weights, which a dry run has no need of.
    return forecast_memory(LocalBackend(expanded(route), root=engine.layout.root).route, prompt, reply, settings)


def _base(backend: LocalBackend | OnWorker | None) -> dict[str, str]:
    if backend is None:
        return {"the base model": "", "the tokenizer": ""}
    return _beside(backend, _base_files, revision=backend.identity["revision"])


def _base_files(route: Route, revision: str) -> dict[str, str]:
    source = locate(route.model.name, route.model.revision)
    if revision != source.revision:
        raise TunerError(
            f"The files of the base model '{source.name}' or of its tokenizer changed while it was in use.",
            "Run `tuner start` again, to load them as they are now.",
        )
    weights, tokenizer = fingerprints(source)
    return {"the base model": weights, "the tokenizer": tokenizer}


@dataclass(frozen=True)
class LoopTraining:
    """The loop's `TrainingContext`, which lets a trainer run train cases only."""

    engine: Engine
    lever: str
    pools: Pools
    continuous: bool = False

    def beside_model(self, system: System, work: Callable[..., Value], /, **arguments: object) -> Value:
        if (backend := _backend(self.engine, system)) is None:
            raise TunerError("Only a local model can be trained.")
        return _beside(backend, work, **arguments)

    def roll_out(self, system: System, work: Sequence[tuple[Case, str]], sampling: Sampling) -> list[Rollout]:
        if hidden := {case.id for case, _ in work} - {case.id for case in self.pools.train}:
            raise TunerError(f"A trainer asked for {min(hidden)}, which is held out.", "This is a bug in the trainer.")
        return roll_out(self.engine.runner, system, work, sampling, self.lever)

    def unlabelled(self) -> list[Case]:
        return [case for case in self.pools.ungradable if case.split == "train" and case.id not in self._contested]

    def ask(self, system: System, cases: Sequence[Case]) -> list[Try]:
        if hidden := {case.id for case in cases} - {case.id for case in self.unlabelled()}:
            raise TunerError(
                f"A trainer asked for {min(hidden)}, which is not unlabelled.", "This is a bug in the trainer."
            )
        self.engine.cases.mark_seen(case.id for case in cases)
        return self.engine.runner.run(system, cases, "teacher")

    def freeze(self, system: System) -> Frozen:
        return freeze(self.engine, self.pools, system)

    def baseline(self, system: System) -> dict[str, float]:
        """Score the gate's and the audit's cases now, so that an outage or a broken grader shows before training."""
        cases, gate = self.pools.gate(self.engine.settings.gate)
        suite = suite_of([*self.pools.dev, *self.pools.train], self.engine.settings.retention)
        scores = {}
        for name, measured in (("gate", cases), ("retention", suite)):
            if measured:
                measures = Gate(self.engine.runner, gate, measured, noisy=False).baseline(system)
                scores[name] = fmean(measure.score for measure in measures)
        return scores

    def is_held_out(self, case: Case) -> bool:
        asked = [case.text, *(message.text for message in case.messages if message.role == "user")]
        return not self._held_out.isdisjoint(map(fold, asked))

    def version(self, name: str) -> System:
        versions, evidence = self.engine.versions, self.engine.evidence
        return versions.system(versions.history.find(name, evidence.tags, evidence.disputed_tags).hash)

    def record(self, training: Mapping[str, object]) -> None:
        self.engine.evidence.add_once("training", training)

    @cached_property
    def _contested(self) -> set[str]:
        return {entry.id for entry in self.engine.cases.entries() if entry.contested}

    @cached_property
    def _held_out(self) -> set[str]:
        return {fold(case.text) for case in (*self.pools.dev, *self.pools.test, *self.pools.contested)}


def _mark(*values: str) -> str:
    return digest(*values)[:_MARK]
