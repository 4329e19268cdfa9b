"""Supervised training of a LoRA adapter on given replies."""

from collections.abc import Sequence
from pathlib import Path

from tuner.core.config.models import Route
from tuner.core.config.weights import WeightsSettings
from tuner.core.errors import InputError
from tuner.core.hashing import digest
from tuner.core.messages import Adapter
from tuner.models.local.backend import LocalBackend
from tuner.training.learner import Learner
from tuner.training.lessons import Figures, Lesson, Progress, Trained
from tuner.training.schedule import peak_rate, plan_batches, rate_factor


def train_adapter(
    route: Route,
    lessons: Sequence[Lesson],
    settings: WeightsSettings,
    *,
    seed: int,
    start: Adapter | None,
    checkpoints: Path,
    progress: Progress,
    pace: float = 1.0,
) -> Trained:
    """A step's loss is the mean over its reply tokens. Called again with the same arguments, it resumes.

    `pace` scales the learning rate.
    """
    backend = LocalBackend(route)
    base = backend.base
    encoded = [lesson.examples(base.chat) for lesson in lessons]
    if not encoded or not all(encoded):
        raise InputError("There is nothing to train on: every lesson needs a prompt and an assistant's reply.")
    learner, batches = Learner(base, settings, seed, start), plan_batches(encoded, settings, seed)
    rate = pace * peak_rate(settings, base.config.hidden_size)

    def take(earlier: list[Figures]) -> Figures:
        batch = batches[len(earlier)]
        count = sum(len(example.reply) for example in batch)
        factor = rate_factor(len(earlier), len(batches), settings.warmup)
        return learner.descend(batch, lambda logprobs, _: -logprobs.sum() / count, rate * factor)

    key = digest(backend.identity, encoded, settings.recipe, seed, start and start.hash, pace)
    return learner.train(len(batches), take, checkpoints / f"{key}.pt", progress)
