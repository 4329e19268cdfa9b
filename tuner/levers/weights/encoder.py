"""The steps of the `weights` lever for an encoder: first a head, which takes seconds, and then fine-tuning."""

import json
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from tuner.agent.labels import labels_of, with_labels
from tuner.core.adapters import CONFIG
from tuner.core.config.models import Route
from tuner.core.events import Event
from tuner.core.hashing import digest
from tuner.core.protocols import Candidate, Context, Draft, LeverContext, Proposal, TrainingContext
from tuner.core.system import System
from tuner.core.text import count
from tuner.levers.weights.artefacts import Artefacts, curves, live_curves
from tuner.levers.weights.labelling import Labelled, label_cases, teacher_name
from tuner.levers.weights.step import Weights, base_identity
from tuner.models.training.records import FittedHead, Trained

TEACHER_LABELS = "teacher_labels.jsonl"


def checkpoint_folder(scratch: Path, earlier: Sequence[Candidate]) -> Path:
    """Name the folder of the fine-tuning that is due. Each proposal adds a candidate, so any other is of no use."""
    return scratch / f"checkpoints-{len(earlier)}"


class EncoderSteps:
    """Proposes a head in one step, and a fine-tuned encoder in the next. Each starts from the base model."""

    def __init__(self, context: LeverContext, training: TrainingContext, project: Context) -> None:
        self._context, self._training, self._project = context, training, project
        self._settings, self._system = project.settings.weights, context.system
        self._agent = context.system.config.agents[context.system.config.entry]

    def propose(self) -> Proposal:
        context, steps, continuous = self._context, min(self._settings.steps, 2), self._training.continuous
        fine_tunes = context.step % steps == 1
        if context.step >= steps and not continuous:
            return Proposal(done=f"it has taken its {count(context.step, 'step')}")
        if context.step >= steps and not fine_tunes and all(miss.steps for miss in context.parked):
            return Proposal()
        # The gate could keep nothing over a perfect score, so the minutes would be spent in vain.
        if fine_tunes and not (continuous or self._is_fine_tuned) and self._is_perfect():
            return Proposal(done="every case of the gate passes, so fine-tuning could not win")
        context.emit(Event("phase", "collect"))
        labelled = label_cases(context, self._training, self._project)
        frozen = self._training.freeze(self._system)
        context.emit(Event("phase", "train"))
        draft = self._fine_tuned(labelled, frozen.parts) if fine_tunes else self._with_head(labelled)
        return Proposal([draft], subjects=[miss.case.id for miss in context.parked], frozen=frozen)

    @property
    def _is_fine_tuned(self) -> bool:
        return bool(self._agent.adapter) and "r" in json.loads(self._system.read(f"{self._agent.adapter}/{CONFIG}"))

    def _is_perfect(self) -> bool:
        return self._training.baseline(self._system).get("gate") == 1

    def _with_head(self, labelled: Labelled) -> Draft:
        emit, rows = self._context.emit, list(labelled.rows.values())
        if not teacher_name(self._settings) and (idle := self._training.unlabelled()):
            said = f"{count(len(idle), 'train case')} without an answer cannot be learnt from"
            emit(Event("notice", f"{said}. Name a model or a version under `weights.teacher` to label them."))

        def progress(done: int, total: int) -> None:
            emit(Event("progress", "embedding the train cases", {"done": done, "total": total}))

        fitted: FittedHead = self._training.beside_model(
            self._system, _train_head, answers=labelled.answers, rows=rows, progress=progress
        )
        if fitted.cut:
            said = f"The encoder reads the first {fitted.longest} tokens of a text"
            emit(Event("notice", f"{said}, which is not all of {count(fitted.cut, 'train case')}."))
        files = {name: self._system.objects.put(data, mend=True) for name, data in fitted.files.items()}
        draft = self._draft(labelled, files, "a head fitted", {"method": "head"})
        if self._agent.adapter:
            return replace(draft, role="fit")
        # Each case was scored by a head that had not seen it, so this is as fair as a race on train cases.
        changes = {
            id: new - old for id, new, old in zip(labelled.rows, fitted.right, fitted.right_untrained, strict=True)
        }
        own = {id: change for id, change in changes.items() if not labelled.rows[id].by_teacher}
        mended, broke = ([id for id in own if own[id] == change] for change in (1, -1))
        gain = fmean(own.values() or [0])
        return replace(draft, mended=mended, broke=broke, train_gain=gain, role="fit" if gain >= 0 else "main")

    def _fine_tuned(self, labelled: Labelled, ground: Mapping[str, str]) -> Draft:
        context, objects, rows = self._context, self._system.objects, list(labelled.rows.values())
        checkpoints = checkpoint_folder(context.scratch, context.earlier)

        def train() -> Weights:
            given = {"answers": labelled.answers, "rows": rows, "settings": self._settings, "seed": context.seed}
            with live_curves(context, "fine-tuning") as progress:
                trained: Trained = self._training.beside_model(
                    self._system, _fine_tune, **given, checkpoints=checkpoints, progress=progress
                )
            files = {name: objects.put(data, mend=True) for name, data in trained.files.items()}
            return Weights(files=files, steps=trained.steps)

        lesson = digest(ground, labelled.answers.compact(), [row.compact() for row in rows], context.seed)
        weights = Artefacts(context.scratch).ensure(
            "fine-tune", Weights, lesson, train, lambda found: all(map(objects.intact, found.files.values()))
        )
        shutil.rmtree(checkpoints, ignore_errors=True)
        config = json.loads(objects.read(weights.files[CONFIG]))
        facts = {
            "settings": {"rank": config["r"], "alpha": config["lora_alpha"], "steps": len(weights.steps)},
            "seed": context.seed,
            **curves("fine-tuning", weights.steps),
        }
        draft = self._draft(labelled, weights.files, "the encoder fine-tuned", facts)
        # Over a head it has to win. Over an earlier fine-tuning, it brings in the cases that have changed since.
        return replace(draft, role="fit" if self._is_fine_tuned else "fine-tune")

    def _draft(self, labelled: Labelled, files: Mapping[str, str], done: str, facts: Mapping[str, object]) -> Draft:
        """Put the trained files into the system, and record the training."""
        name, system = self._system.config.entry, self._system
        listed = labels_of(system, self._agent)
        if listed and (more := labelled.answers.labels[len(listed) :]):
            system = with_labels(system, more)
        folder = self._agent.adapter or f"adapters/{name}"
        system = system.changed({f"{folder}/{TEACHER_LABELS}": labelled.teacher_file(self._settings.teacher)})
        system = system.with_key(("agents", name, "adapter"), folder)
        system = System({**system.files, **{f"{folder}/{file}": sha for file, sha in files.items()}}, system.objects)
        sources = Counter("teacher" if row.by_teacher else "answers" for row in labelled.rows.values())
        base = self._training.beside_model(system, base_identity)
        made = {"system": system.hash, "adapter": system.adapter(folder).hash, "parent_adapter": None, "base": base}
        self._training.record({**made, "sources": dict(sources), "cases": len(labelled.rows), **facts})
        summary = f"{done} on {count(len(labelled.rows), 'case')}, for {_described(labelled)}"
        taught = f" ({sources['teacher']:,} labelled by {self._settings.teacher})" if sources["teacher"] else ""
        return Draft(system, summary + taught, list(labelled.rows))


def _described(labelled: Labelled) -> str:
    choices = labelled.answers.choices
    return count(len(choices), "field") if choices[0].path else count(len(choices[0].values), "label")


# `TrainingContext.beside_model` calls these on the machine that has the model.


def _train_head(route: Route, **arguments: Any) -> FittedHead:
    from tuner.models.training.encoder import train_head

    return train_head(route, **arguments)


def _fine_tune(route: Route, **arguments: Any) -> Trained:
    from tuner.models.training.encoder import fine_tune

    return fine_tune(route, **arguments)
