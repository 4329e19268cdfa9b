"""The `weights` lever: a LoRA adapter, trained on the train split's answers."""

import json
import random
import shutil
from collections.abc import Sequence
from typing import Any

from tuner.agent.prompt import opening
from tuner.core.case import Case
from tuner.core.config.edit import with_key
from tuner.core.config.weights import WeightsSettings
from tuner.core.events import Event
from tuner.core.hashing import canonical, digest
from tuner.core.messages import Message
from tuner.core.protocols import Brief, Context, Draft, Proposal
from tuner.core.system import System
from tuner.core.text import count
from tuner.dataset.suspects import doubtful
from tuner.levers.worked import stands_alone, without_made_examples
from tuner.storage import durable

_MENDING_PACE = 0.25
_REPEATS = 3
_REPLAY_PER_MISS = 4
_LEAST_REPLAY = 48


class WeightsLever:
    def __init__(self, context: Context) -> None:
        self._settings = context.settings.weights

    def obstacle(self, system: System, cases: Sequence[Case]) -> str | None:
        route = system.config.routes[system.config.agents[system.config.entry].model]
        if route.provider.type != "local":
            return f"{route.model.name} is behind an API, and only a local model can be trained"
        return None if any(map(stands_alone, cases)) else "no train case has an `expected` answer to learn"

    def propose(self, brief: Brief) -> Proposal:
        if brief.step >= self._settings.steps:
            return Proposal(done=f"it has taken its {count(brief.step, 'step')}")
        has_adapter = brief.system.config.agents[brief.system.config.entry].adapter is not None
        missed = [miss.case for miss in brief.parked if stands_alone(miss.case)]
        if not missed or (has_adapter and brief.pending):  # An adapter is mended once, when all its misses are known.
            return Proposal()
        cases, settings = (_mending(brief, missed), self._settings) if has_adapter else self._first_lesson(brief)
        # The adapter takes the place of the examples: that trains several times faster and shortens every call.
        plain = without_made_examples(brief.system)
        trained = self._train(brief, plain, cases, settings)
        ids = list(dict.fromkeys(case.id for n, case in enumerate(cases) if n not in trained["too_long"]))
        if too_long := sorted({cases[n].id for n in trained["too_long"]}):
            text = f"Left out of training, as longer than `weights.max_length`: {', '.join(too_long)}."
            brief.emit(Event("warning", text))
        summary = (
            f"{'the adapter trained further' if has_adapter else 'a LoRA adapter trained'} on {count(len(ids), 'case')}"
        )
        summary += "" if plain is brief.system else ", in place of the examples"
        return Proposal([Draft(_with_adapter(plain, trained["files"]), summary, ids)])

    def _first_lesson(self, brief: Brief) -> tuple[list[Case], WeightsSettings]:
        """Every answer; and for longer, if the last adapter was rejected."""
        settings = self._settings.model_copy(update={"epochs": self._settings.epochs * (brief.step + 1)})
        return [case for case in brief.cases if stands_alone(case)], settings

    def _train(self, brief: Brief, system: System, cases: Sequence[Case], settings: WeightsSettings) -> dict[str, Any]:
        """The adapter's files by hash, and the numbers of the cases that were too long."""
        folder = brief.scratch / digest(system.hash, [case.key for case in cases], settings.model_dump(), brief.seed)
        result = folder / "trained.json"
        if not result.exists():
            from tuner.training.sft import train_adapter

            agent = system.config.agents[system.config.entry]
            trained = train_adapter(
                system.config.routes[agent.model],
                [_conversation(system, case) for case in cases],
                settings,
                seed=brief.seed,
                start=system.adapter(agent.adapter) if agent.adapter else None,
                pace=_MENDING_PACE if agent.adapter else 1,
                checkpoints=folder / "checkpoints",
                progress=lambda done, total: brief.emit(Event("progress", "training", {"done": done, "total": total})),
            )
            files = {name: system.objects.put(data) for name, data in trained.files.items()}
            durable.write_atomic(
                result, canonical({"files": files, "too_long": trained.too_long, "losses": trained.losses})
            )
        shutil.rmtree(folder / "checkpoints", ignore_errors=True)
        return dict(json.loads(result.read_bytes()))


def _mending(brief: Brief, missed: Sequence[Case]) -> list[Case]:
    """The misses, among enough other cases that those are not forgotten."""
    ids = {case.id for case in missed}
    others = [case for case in brief.cases if stands_alone(case) and case.id not in ids]
    size = min(len(others), max(_LEAST_REPLAY, _REPLAY_PER_MISS * len(missed)))
    repeats = max(1, min(_REPEATS, size // len(missed)))
    doubted = doubtful(brief.cases)  # A label that is probably wrong gets no extra weight for being missed.
    lesson = [case for case in missed for _ in range(1 if case.id in doubted else repeats)]
    return lesson + random.Random(brief.seed).sample(others, size)


def _conversation(system: System, case: Case) -> list[Message]:
    preamble, turns = opening(system, system.config.agents[system.config.entry], case)
    return [*preamble, *turns, Message(role="assistant", content=case.answer or "")]


def _with_adapter(system: System, files: dict[str, str]) -> System:
    name = system.config.entry
    folder = system.config.agents[name].adapter or f"adapters/{name}"
    document = with_key(system.document, ("agents", name, "adapter"), folder)
    adapter = {f"{folder}/{file}": sha for file, sha in files.items()}
    return System({**system.changed({document.name: document.raw}).files, **adapter}, system.objects)


LEVER = WeightsLever
