"""Supervised training of a LoRA adapter on given replies."""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from random import Random

from tuner.core.config.models import Route
from tuner.core.config.weights import WeightsSettings
from tuner.core.errors import InputError
from tuner.core.hashing import derive_seed, digest
from tuner.core.messages import Adapter
from tuner.models.local.backend import LocalBackend
from tuner.models.training.learner import AdapterTrainer
from tuner.models.training.records import Demonstration, Progress, StepMetrics, Trained
from tuner.models.training.schedule import peak_rate, plan_batches, rate_factor

SMOOTHING = 0.1
"""Of a choice among labels. A few examples of each would otherwise be learnt by heart."""
_SPELLING_WEIGHT = 0.2
"""Beside the choice of label, over many epochs. Spelling is soon learnt, and must not crowd out the choice."""
_SPELLINGS = 3
"""About how often an example's label is spelt to its end. In other epochs only the shorter choice is learnt."""


def train_adapter(
    route: Route,
    demonstrations: Sequence[Demonstration],
    settings: WeightsSettings,
    *,
    seed: int,
    start: Adapter | None,
    checkpoints: Path,
    progress: Progress,
    pace: float = 1.0,
    labels: Sequence[str] = (),
) -> Trained:
    """Train an adapter on the mean loss over reply tokens. Called again with the same arguments, it resumes.

    `pace` scales the learning rate, and `labels` are those that the agent is held to.
    """
    backend = LocalBackend(route)
    base, chat = backend.base, backend.chat
    encoded = [demonstration.examples(chat, labels) for demonstration in demonstrations]
    if not encoded or not all(encoded):
        raise InputError(
            "There is nothing to train on: every training example needs a prompt and an assistant's reply."
        )
    epochs = [encoded] * settings.epochs
    if settings.word_dropout or settings.splice:
        worded = (
            varied(demonstrations, settings, Random(derive_seed(seed, "wording", n))) for n in range(settings.epochs)
        )
        epochs = [[demonstration.examples(chat, labels) for demonstration in epoch] for epoch in worded]
    trainer, batches = AdapterTrainer(base, settings, seed, start), plan_batches(epochs, settings.batch_size, seed)
    every = math.ceil(settings.epochs / _SPELLINGS)
    spelling = 0 if settings.among_labels else _SPELLING_WEIGHT if every > 1 and not settings.background else 1
    rate = pace * peak_rate(settings, base.config.hidden_size)

    def take(earlier: list[StepMetrics]) -> StepMetrics:
        whole = enumerate(batches[len(earlier)], len(earlier))
        batch = [example if spelling and at % every == 0 else example.settled for at, example in whole]
        tokens = sum(len(example.reply) for example in batch)
        choices = sum(bool(among) for example in batch for among in example.choices or ())
        count = choices + (spelling or 1) * (tokens - choices) if choices else tokens
        factor = rate_factor(len(earlier), len(batches), settings.warmup)
        scoring = {"smoothing": SMOOTHING, "spelling": spelling}
        return trainer.update(batch, lambda logprobs, _: -logprobs.sum() / count, rate * factor, **scoring)

    key = digest(backend.identity, encoded, settings.recipe, seed, start and start.hash, pace)
    return trainer.train(len(batches), take, checkpoints / f"{key}.pt", progress)


def varied(
    demonstrations: Sequence[Demonstration], settings: WeightsSettings, rng: random.Random
) -> list[Demonstration]:
    """Reword questions for one epoch, so that a few examples of a label teach more than their own sentences.

    Only a question in plain text that the last reply answers is changed.
    """
    alike = defaultdict(list)
    for demonstration in filter(_is_plain, demonstrations):
        alike[demonstration.messages[-1].text].append(demonstration.messages[-2].text.split())

    def vary(demonstration: Demonstration) -> Demonstration:
        *before, question, reply = demonstration.messages
        words = question.text.split()
        if rng.random() < settings.splice:
            other, cut = rng.choice(alike[reply.text]), rng.uniform(0.3, 0.7)
            words = words[: math.ceil(len(words) * cut)] + other[int(len(other) * cut) :]
        kept = [word for word in words if rng.random() >= settings.word_dropout]
        reworded = question.model_copy(update={"content": " ".join(kept if len(kept) > 1 else words)})
        return demonstration.model_copy(update={"messages": [*before, reworded, reply]})

    return [vary(demonstration) if _is_plain(demonstration) else demonstration for demonstration in demonstrations]


def _is_plain(demonstration: Demonstration) -> bool:
    *_, question, reply = demonstration.messages
    return (
        not demonstration.verbatim
        and question.role == "user"
        and isinstance(question.content, str)
        and not reply.tool_calls
    )
