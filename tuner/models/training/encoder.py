"""Trains an encoder to choose answers: a head on its frozen embeddings, or a LoRA adapter together with a head."""

import math
import random
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from tuner.core.answers import AnswerSet
from tuner.core.config.models import Route
from tuner.core.config.weights import WeightsSettings
from tuner.core.hashing import derive_seed, digest
from tuner.models.encoder.classifier import Classifier, write_classifier
from tuner.models.encoder.head import Head, calibration, cross_entropy, decide, fit_head, out_of_fold
from tuner.models.encoder.model import Encoder
from tuner.models.encoder.names import in_words, name_scores
from tuner.models.local.backend import LocalBackend
from tuner.models.local.lora import adaptable, build_lora
from tuner.models.training.learner import Trainer
from tuner.models.training.records import FittedHead, LabelledText, Progress, StepMetrics, Trained
from tuner.models.training.schedule import rate_factor

_EPOCHS, _BATCH, _RATE = 8, 32, 5e-4
_WORK = 5e13
"""The floating-point operations that a fine-tuning on a CPU may take by default: about ten minutes on two cores."""
_GPU_SPEED = 30
_ENOUGH_TO_CALIBRATE = 20
_AT_ONCE = 512


def train_head(
    route: Route, answers: AnswerSet, rows: Sequence[LabelledText], progress: Callable[[int, int], None]
) -> FittedHead:
    """Fit a head on the encoder as it is, and calibrate it by cross-validation."""
    encoder, sizes = LocalBackend(route).encoder, answers.sizes
    taught = [*rows, *_names(answers, rows)]
    vectors, picks = _embed(encoder, taught, progress), torch.tensor([row.picks for row in taught])
    unseen, checked = out_of_fold(vectors, picks, sizes), _trusted(rows, range(len(rows)))
    head = fit_head(vectors, picks, sizes).scaled(calibration(unseen[checked], picks[checked], sizes))

    def right(scores: Tensor) -> list[bool]:
        return list((decide(scores, sizes)[0] == picks).all(dim=1)[: len(rows)].tolist())

    cut = sum(length >= encoder.model.max_seq_length for length in encoder.lengths([row.text for row in rows]))
    return FittedHead(
        files=write_classifier(Classifier(answers, head), encoder),
        right=right(unseen),
        right_untrained=right(name_scores(encoder, answers, vectors)),
        cut=cut,
        longest=encoder.model.max_seq_length,
    )


def fine_tune(
    route: Route,
    answers: AnswerSet,
    rows: Sequence[LabelledText],
    settings: WeightsSettings,
    seed: int,
    checkpoints: Path,
    progress: Progress,
) -> Trained:
    """Train a LoRA adapter and a head together. Called again with the same arguments, it resumes."""
    backend = LocalBackend(route)
    encoder, sizes = backend.encoder, answers.sizes
    taught = [*rows, *_names(answers, rows)]
    picks, device = torch.tensor([row.picks for row in taught]), encoder.model.device
    batches = _batches(encoder, taught, settings, seed)
    start = fit_head(_embed(encoder, taught, lambda *_: progress([], len(batches))), picks, sizes)
    head = Head(start.weight.to(device).requires_grad_(), start.bias.to(device).requires_grad_())
    config = {"r": settings.rank, "lora_alpha": settings.alpha, "target_modules": _targets(encoder)}
    with encoder.using(None):
        lora = build_lora(encoder.network, config, derive_seed(seed, "weights"))
    trainer = Trainer([*lora.tensors, head.weight, head.bias], settings, encoder.source)

    def take(earlier: list[StepMetrics]) -> StepMetrics:
        batch = batches[len(earlier)]
        with encoder.using(lora), torch.enable_grad():
            loss = cross_entropy(
                head(encoder.forward([taught[at].text for at in batch])), picks[batch].to(device), sizes
            )
            loss.backward()
        rate = (settings.learning_rate or _RATE) * rate_factor(len(earlier), len(batches), settings.warmup)
        return trainer.descend(loss.item(), rate)

    key = digest(backend.identity, answers.compact(), [row.compact() for row in rows], settings.recipe, seed)
    steps = trainer.run(len(batches), take, checkpoints / f"{key}.pt", progress)
    return Trained(write_classifier(Classifier(answers, head, lora), encoder), steps)


def _names(answers: AnswerSet, rows: Sequence[LabelledText]) -> list[LabelledText]:
    """Make each listed label that no case has an example of itself, so that it can still be chosen."""
    seen = {row.picks[0] for row in rows}
    return [LabelledText(text=in_words(label), picks=[n]) for n, label in enumerate(answers.labels) if n not in seen]


def _trusted(rows: Sequence[LabelledText], among: Sequence[int]) -> list[int]:
    """Choose the rows to calibrate on. A teacher's labels count only if there are too few others."""
    given = [at for at in among if not rows[at].by_teacher]
    return given if len(given) >= _ENOUGH_TO_CALIBRATE else list(among)


def _embed(encoder: Encoder, rows: Sequence[LabelledText], progress: Callable[[int, int], None]) -> Tensor:
    parts = []
    for first in range(0, len(rows), _AT_ONCE):
        parts.append(encoder.embed([row.text for row in rows[first : first + _AT_ONCE]], afresh=True))
        progress(first + len(parts[-1]), len(rows))
    return torch.cat(parts)


def _targets(encoder: Encoder) -> list[str]:
    """Name the layers to adapt, without BERT's pooler, which embeddings do not pass through."""
    return sorted(name for name in adaptable(encoder.network) if not name.startswith("pooler"))


def _batches(encoder: Encoder, rows: Sequence[LabelledText], settings: WeightsSettings, seed: int) -> list[list[int]]:
    """Choose the rows of each step. Unless the user sets `epochs`, the work is bounded however many rows there are."""
    given = settings.model_fields_set
    size = min(settings.batch_size if "batch_size" in given else _BATCH, len(rows))
    seen = len(rows) * (settings.epochs if "epochs" in given else _EPOCHS)
    if "epochs" not in given:
        weights = sum(layer.weight.numel() for layer in adaptable(encoder.network).values())
        per_row = 4 * weights * sum(encoder.lengths([row.text for row in rows])) / len(rows)
        seen = min(seen, math.ceil(_WORK * (1 if encoder.model.device.type == "cpu" else _GPU_SPEED) / per_row))
    rng = random.Random(derive_seed(seed, "order"))
    order = [at for _ in range(math.ceil(seen / len(rows))) for at in rng.sample(range(len(rows)), len(rows))]
    return [order[first : first + size] for first in range(0, seen, size)]
