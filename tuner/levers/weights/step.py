"""One step of the `weights` lever, phase by phase as far as its candidate. The loop then gates and audits it."""

import shutil
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tuner.agent.labels import labels_of, with_labels
from tuner.core.config.models import Route
from tuner.core.errors import InputError, TunerError
from tuner.core.events import Event
from tuner.core.frozen import Frozen
from tuner.core.hashing import digest, hash_file
from tuner.core.protocols import Candidate, Context, Draft, LeverContext, Proposal
from tuner.core.record import Record
from tuner.core.system import System
from tuner.core.text import count, some
from tuner.levers.example_files import without_made_examples
from tuner.levers.weights.artefacts import Artefacts, Body, curves, live_curves
from tuner.levers.weights.exporting import Exported, export
from tuner.levers.weights.plan import Plan, make_plan, prompt_order, unused
from tuner.levers.weights.sources import (
    Collector,
    RolloutGroups,
    Solution,
    background_cases,
    background_file,
    teacher_of,
)
from tuner.models.local.backend import LocalBackend
from tuner.models.training.records import Demonstration, NothingLearntError, StepMetrics, Trained

_SYSTEM = "the system"


class Prepared(Record):
    """The plan of a step, and what it rests on."""

    plan: Plan
    frozen: Frozen


class Collected(Record):
    """The verified replies that a step found, by case."""

    solutions: dict[str, Solution] = {}


class Baseline(Record):
    """The mean scores before training."""

    scores: dict[str, float]


class Weights(Record):
    """The trained adapter's files, and the figures of each training step."""

    files: dict[str, str]
    steps: list[StepMetrics]


class Built(Record):
    """The files of the candidate."""

    files: dict[str, str]


class MovedError(Exception):
    """The cases changed while the step was being taken."""


def _identity(earlier: Sequence[Candidate]) -> str:
    """Name the step that is due. Each proposal adds a candidate, so a plan made when there were fewer is done."""
    return digest(len(earlier))


def is_begun(scratch: Path, earlier: Sequence[Candidate]) -> bool:
    """Whether the next step would go on from what lies in the scratch folder."""
    return Artefacts(scratch).read("prepare", Prepared, _identity(earlier)) is not None


class TrainingStep:
    """Takes one step through its phases, and after a kill goes on from the last one that was stored."""

    def __init__(self, context: LeverContext, project: Context) -> None:
        if context.training is None:
            raise TunerError("The weights lever was given no training context.", "This is a bug in what called it.")
        self.training, self._context = context.training, context
        self._root, self._settings = project.root, project.settings.weights
        self._artefacts = Artefacts(context.scratch)
        self._cases = {case.id: case for case in context.cases}
        self._agent = context.system.config.agents[context.system.config.entry]
        self._start = context.system.adapter(self._agent.adapter) if self._agent.adapter else None
        self._grpo = self._settings.method == "grpo"
        self._identity = _identity(context.earlier)
        self.begun = self._artefacts.read("prepare", Prepared, self._identity)
        if self.begun and (moved := self._moved(self.begun)):
            context.emit(Event("warning", f"The weights step starts again, because {moved} changed since it began."))
            self.abandon()

    def abandon(self) -> list[str]:
        """Drop the plan and return its fresh cases. Later artefacts stay, to be used if their inputs are the same."""
        self._artefacts.remove("prepare")
        begun, self.begun = self.begun, None
        return begun.plan.fresh if begun else []

    def take(self) -> Proposal:
        if self.begun is None:
            self._context.emit(Event("phase", "prepare"))
            if self._settings.teacher:
                teacher_of(self._context.system, self._settings.teacher, self.training)
            plan = make_plan(self._context, self._settings, continuous=self.training.continuous)
            for sentence in unused(self._settings, self._context.system, plan):
                self._context.emit(Event("warning", sentence))
            self.begun = Prepared(plan=plan, frozen=self._freeze())
            self._artefacts.write("prepare", self._identity, self.begun)
        self._prepared = prepared = self.begun
        basis, objects = digest(prepared.compact()), self._context.system.objects
        collected = self._phase("collect", Collected, basis, self._collect)
        data = self._phase("export", Exported, digest(basis, collected.compact()), partial(self._export, collected))
        if data.too_long:
            self._context.emit(
                Event("warning", f"Left out, as longer than `weights.max_length`: {some(data.too_long)}.")
            )
        if data.off_labels:
            self._context.emit(Event("warning", f"Left out, as the reply is no label: {some(data.off_labels)}."))
        if set(data.cases).isdisjoint(prepared.plan.fresh):
            raise self._no_data(data)
        self._phase("baseline", Baseline, basis, lambda: Baseline(scores=self.training.baseline(self._context.system)))
        # An edit to the system that changes no lesson, such as a comment, costs no second training.
        ground = prepared.frozen.parts | {_SYSTEM: self._start.hash if self._start else ""}
        labels = self._labels
        lesson = digest(ground, prepared.plan.compact(), data.compact(), labels, self._grpo and basis)

        def intact(found: Weights | Built) -> bool:
            return all(map(objects.intact, found.files.values()))

        weights = self._phase("train", Weights, lesson, partial(self._train, data, lesson), intact)
        shutil.rmtree(self._context.scratch / "checkpoints", ignore_errors=True)
        build = partial(self._build, data, weights)
        built = self._phase("candidate", Built, digest(basis, weights.files), build, intact)
        draft = Draft(System(built.files, objects), self._summary(data, weights), data.cases)
        return Proposal([draft], subjects=() if self._grpo else prepared.plan.fresh, frozen=prepared.frozen)

    def _phase(
        self,
        name: str,
        kind: type[Body],
        basis: str,
        make: Callable[[], Body],
        sound: Callable[[Body], bool] = lambda body: True,
    ) -> Body:
        self._context.emit(Event("phase", name))
        if self._moved(self._prepared):
            raise MovedError
        return self._artefacts.ensure(name, kind, basis, make, sound)

    def _freeze(self) -> Frozen:
        frozen, name = self.training.freeze(self._context.system), self._settings.background
        background = {"the background set": hash_file(background_file(self._root, name))} if name else {}
        return frozen.model_copy(update={"parts": frozen.parts | background | {_SYSTEM: self._context.system.hash}})

    def _moved(self, prepared: Prepared) -> str:
        lacking = any(id not in self._cases for id in (*prepared.plan.fresh, *prepared.plan.replay))
        return prepared.frozen.moved(self._freeze()) or ("the selection of cases" if lacking else "")

    @cached_property
    def _student(self) -> System:
        """The system to train. An adapter that learns replies takes the place of made examples.

        That trains several times faster and shortens every call. GRPO may need them to earn any reward, so there they
        are trimmed afterwards.
        """
        system = self._context.system if self._grpo else without_made_examples(self._context.system)
        return with_labels(system, found) if (found := self._prepared.plan.labels) else system

    @property
    def _labels(self) -> list[str]:
        config = self._student.config
        return labels_of(self._student, config.agents[config.entry])

    def _collect(self) -> Collected:
        """Find the replies to learn. GRPO has none, since it collects as it trains."""
        plan = self._prepared.plan
        fresh, replay = ([self._cases[id] for id in dict.fromkeys(ids)] for ids in (plan.fresh, plan.replay))
        collector = Collector(self._context, self.training, self._settings, plan.seed, plan.rounds)
        return Collected() if self._grpo else Collected(solutions=collector.solutions(fresh, replay))

    def _export(self, collected: Collected) -> Exported:
        plan, found = self._prepared.plan, collected.solutions
        settings = plan.applied(self._settings)
        if self._grpo:
            played = dict.fromkeys(case.id for case in self._groups.order)
            return Exported(cases=list(played), sources={"rewards": len(played)})
        taught = [(self._cases[id], found[id]) for id in plan.fresh if id in found]
        if not taught:
            return Exported()
        taught += [(self._cases[id], found[id]) for id in plan.replay if id in found]
        background = []
        if settings.background:
            size = max(1, round(len(taught) * settings.background_share / (1 - settings.background_share)))
            file = background_file(self._root, settings.background)
            background = background_cases(file, size, plan.seed, self.training.is_held_out, self._context.emit)
        cases = {"taught": taught, "replay": set(plan.replay), "background": background}
        return self.training.beside_model(self._student, export, system=self._student, settings=settings, **cases)

    def _no_data(self, data: Exported) -> TunerError:
        if not data.too_long:
            cases = count(len(set(self._prepared.plan.fresh)), "case")
            return NothingLearntError(
                f"no reply to its {cases} passed the graders; give answers, examples or a teacher"
            )
        said = f"longer than {self._settings.max_length} tokens, or the model's context"
        if self._start or self.training.continuous:
            return NothingLearntError(f"its examples are {said}; see `weights.max_length`")
        self.abandon()
        hint = "Shorten the prompt, or raise `weights.max_length` if the context allows."
        return InputError(f"Every training example is {said}.", hint)

    @cached_property
    def _groups(self) -> RolloutGroups:
        plan, grpo = self._prepared.plan, self._settings.grpo
        if "max_tokens" not in grpo.model_fields_set and self.training.beside_model(self._student, _thinks):
            grpo = grpo.model_copy(update={"max_tokens": self._settings.max_length * 3 // 4})
        order = prompt_order([self._cases[id] for id in (*plan.fresh, *plan.replay)], grpo, plan.seed)
        return RolloutGroups(self.training, self._student, order, grpo, plan.seed)

    def _train(self, data: Exported, task: str) -> Weights:
        system, plan = self._student, self._prepared.plan
        beside = partial(self.training.beside_model, system)
        if self._grpo:
            train = partial(beside, _train_grpo, play=self._groups.play, settings=self._settings, task=task)
        else:
            settings, labels = plan.applied(self._settings), [*self._labels, *data.new_labels]
            train = partial(
                beside, _train_sft, demonstrations=data.lessons, settings=settings, pace=plan.pace, labels=labels
            )
        with live_curves(self._context, self._settings.method) as progress:
            trained: Trained = train(
                seed=plan.seed,
                start=self._start,
                checkpoints=self._context.scratch / "checkpoints",
                progress=progress,
            )
        if too_long := sum(step.too_long for step in trained.steps):
            self._context.emit(
                Event("warning", f"Left out, as over `weights.max_length`: {count(too_long, 'episode')}.")
            )
        return Weights(
            files={n: system.objects.put(file, mend=True) for n, file in trained.files.items()}, steps=trained.steps
        )

    def _build(self, data: Exported, weights: Weights) -> Built:
        parent = with_labels(self._student, data.new_labels) if data.new_labels else self._student
        name = parent.config.entry
        folder = self._agent.adapter or f"adapters/{name}"
        adapter = {f"{folder}/{file}": sha for file, sha in weights.files.items()}
        system = System({**parent.with_key(("agents", name, "adapter"), folder).files, **adapter}, parent.objects)
        plan = self._prepared.plan
        self.training.record(
            {
                "system": system.hash,
                "adapter": system.adapter(folder).hash,
                "parent_adapter": self._start.hash if self._start else None,
                "base": self.training.beside_model(parent, base_identity),
                "sources": data.sources,
                "cases": len(data.cases),
                "settings": plan.applied(self._settings).in_force | ({} if self._grpo else {"pace": plan.pace}),
                "seed": plan.seed,
                **curves(self._settings.method, weights.steps),
            }
        )
        return Built(files=dict(system.files))

    def _summary(self, data: Exported, weights: Weights) -> str:
        said = f"{'the adapter trained further' if self._start else 'a LoRA adapter trained'} on "
        said += count(len(data.cases), "case")
        if self._grpo:
            mixed = sum(step.mixed for step in weights.steps)
            said += f" by GRPO ({mixed} of {len(self._groups.order)} groups had mixed rewards)"
        elif data.sources.keys() - {"answers", "labels"}:
            said += f" ({', '.join(f'{source} {number}' for source, number in sorted(data.sources.items()))})"
        said += f", with {count(len(data.new_labels), 'new label')}" if data.new_labels else ""
        said += f", held to their {len(found)} answers" if (found := self._prepared.plan.labels) else ""
        shows_made = not self._grpo and without_made_examples(self._context.system) is not self._context.system
        return said + (", in place of the examples" if shows_made else "")


# `TrainingContext.beside_model` calls these on the machine that has the model.


def base_identity(route: Route) -> dict[str, str]:
    return LocalBackend(route).identity


def _thinks(route: Route) -> bool:
    return LocalBackend(route).chat.thinks


def _train_sft(route: Route, demonstrations: list[Demonstration], **arguments: Any) -> Trained:
    from tuner.models.training.sft import train_adapter

    return train_adapter(route, demonstrations, **arguments)


def _train_grpo(route: Route, **arguments: Any) -> Trained:
    from tuner.models.training.grpo import train_policy

    return train_policy(route, **arguments)
