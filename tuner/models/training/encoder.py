"""Trains an encoder to choose answers: a head on its embeddings as they are, or a LoRA adapter and then a head."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor

from tuner.core.answers import AnswerSet
from tuner.core.config.models import Route
from tuner.core.config.weights import WeightsSettings
from tuner.core.hashing import derive_seed, digest
from tuner.models.encoder.classifier import Classifier, write_classifier
from tuner.models.encoder.head import by_answer, decide, fit_head, out_of_fold
from tuner.models.encoder.model import Encoder
from tuner.models.encoder.names import in_words, name_scores
from tuner.models.local.backend import LocalBackend
from tuner.models.local.lora import Lora, adaptable, build_lora
from tuner.models.training.learner import Trainer
from tuner.models.training.records import FittedHead, LabelledText, Progress, StepMetrics, Trained
from tuner.models.training.schedule import rate_factor

_EPOCHS, _BATCH, _RATE, _TEMPERATURE = 6, 32, 1e-3, 0.1
_RANK = 32
_WORD_DROPOUT = 0.1
_SHARE_KEPT = 0.5
"""Of what the adapter learnt. Halfway between the base and the tuned weights generalises better than either."""
_WORK = 3e13
"""The floating-point operations that fine-tuning on a CPU may take by default: some minutes on two cores."""
_GPU_SPEED = 30
_ENOUGH_TO_CALIBRATE, _MOST_TO_CALIBRATE = 20, 300
_AT_ONCE = 512

Counted = Callable[[int, int], None]


def train_head(route: Route, answers: AnswerSet, rows: Sequence[LabelledText], progress: Counted) -> FittedHead:
    """Fit a head on the encoder as it is, and calibrate it by cross-validation."""
    encoder, sizes = LocalBackend(route).encoder, answers.sizes
    texts, picks = _with_names(answers, rows)
    vectors, trusted = _embed(encoder, texts, None, progress), _trusted(rows)
    unseen = out_of_fold(vectors, picks, sizes, range(len(rows)))
    head = fit_head(vectors, picks, sizes).calibrated(unseen[trusted], picks[trusted], sizes)

    def right(scores: Tensor) -> list[bool]:
        return list((decide(scores, sizes) == picks[: len(rows)]).all(dim=1).tolist())

    return FittedHead(
        files=write_classifier(Classifier(answers, head), encoder),
        right=right(unseen),
        right_untrained=right(name_scores(encoder, answers, vectors[: len(rows)])),
        cut=sum(length >= encoder.longest for length in encoder.lengths(texts[: len(rows)])),
        longest=encoder.longest,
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
    """Train a LoRA adapter to bring texts with the same answer together, and fit a head on it. It resumes.

    The adapter makes its own rows look easy. So some are kept from it, and confidence is calibrated on those.
    """
    backend = LocalBackend(route)
    encoder, sizes = backend.encoder, answers.sizes
    texts, picks = _with_names(answers, rows)
    aside = _set_aside(_trusted(rows), picks)
    learnt = sorted(set(range(len(texts))) - set(aside)) or aside
    batches = _batches(encoder, [texts[at] for at in learnt], settings, seed)
    device = encoder.model.device
    bank = _embed(encoder, texts, None, lambda *_: progress([], len(batches)))[learnt].to(device)
    given = settings.model_fields_set
    rank = settings.rank if "rank" in given else _RANK
    alpha = settings.alpha if "alpha" in given else 2 * rank
    config = {"r": rank, "lora_alpha": alpha, "target_modules": sorted(_layers(encoder))}
    with encoder.using(None):
        lora = build_lora(encoder.network, config, derive_seed(seed, "weights"))
    trainer = Trainer(lora.tensors, settings, encoder.source, state=[bank])

    def take(earlier: list[StepMetrics]) -> StepMetrics:
        batch, dropout = batches[len(earlier)], derive_seed(seed, "dropout", len(earlier))
        with _training(encoder, lora, dropout):
            vectors = encoder.forward(_drop_words([texts[learnt[at]] for at in batch], random.Random(dropout)))
            loss = contrastive_loss(vectors, batch, bank, picks[learnt].to(device))
            loss.backward()
        rate = (settings.learning_rate or _RATE) * rate_factor(len(earlier), len(batches), settings.warmup)
        metrics = trainer.descend(loss.item(), rate)
        bank[batch] = vectors.detach()
        return metrics

    key = digest(backend.identity, texts, picks.tolist(), batches, learnt, settings.recipe, seed)
    steps = trainer.run(len(batches), take, checkpoints / f"{key}.pt", progress)
    for name, weight in lora.weights.items():
        weight.mul_(_SHARE_KEPT if "lora_B" in name else 1)
    vectors = _embed(encoder, texts, lora, lambda *_: progress(steps, len(steps)))
    head = fit_head(vectors, picks, sizes).calibrated(out_of_fold(vectors, picks, sizes, aside), picks[aside], sizes)
    return Trained(write_classifier(Classifier(answers, head, lora), encoder), steps)


def contrastive_loss(vectors: Tensor, batch: list[int], bank: Tensor, picks: Tensor) -> Tensor:
    """Return the supervised contrastive loss of the rows `batch`, against the latest embeddings of all other rows."""
    itself = torch.nn.functional.one_hot(torch.tensor(batch, device=bank.device), len(bank)).bool()
    logits = (vectors @ bank.T / _TEMPERATURE).masked_fill(itself, -1e4)
    alike = ((column[batch, None] == column) & ~itself for column in picks.T)
    wanted = torch.stack([each / each.sum(dim=1, keepdim=True).clamp(min=1) for each in alike]).mean(dim=0)
    return -(wanted * logits.log_softmax(dim=1)).sum(dim=1).mean()


@contextmanager
def _training(encoder: Encoder, lora: Lora, seed: int) -> Iterator[None]:
    """Attach the adapter, and turn on gradients and a dropout that follows from the seed."""
    with encoder.using(lora), torch.enable_grad(), torch.random.fork_rng():
        torch.manual_seed(seed)
        try:
            encoder.model.train()
            yield
        finally:
            encoder.model.eval()


def _drop_words(texts: Sequence[str], rng: random.Random) -> list[str]:
    return [" ".join(word for word in text.split() if rng.random() >= _WORD_DROPOUT) or text for text in texts]


def _with_names(answers: AnswerSet, rows: Sequence[LabelledText]) -> tuple[list[str], Tensor]:
    """Return the texts and picks of the rows, and then of each label's name, which is one more example of it."""
    seen = {row.picks[0] for row in rows}
    named = [(label, n) for n, label in enumerate(answers.labels) if n not in seen or any(map(str.isalpha, label))]
    texts = [*(row.text for row in rows), *(in_words(label) for label, _ in named)]
    return texts, torch.tensor([*(row.picks for row in rows), *([n] for _, n in named)])


def _trusted(rows: Sequence[LabelledText]) -> list[int]:
    """Choose the rows to calibrate on. A teacher's labels count only if there are too few others."""
    given = [at for at, row in enumerate(rows) if not row.by_teacher]
    return given if len(given) >= _ENOUGH_TO_CALIBRATE else list(range(len(rows)))


def _set_aside(among: list[int], picks: Tensor) -> list[int]:
    """Choose a tenth of these rows, or up to a quarter if they are few, spread evenly over the answers."""
    size = min(max(len(among) // 10, _ENOUGH_TO_CALIBRATE), _MOST_TO_CALIBRATE, math.ceil(len(among) / 4))
    order = by_answer(picks[among]).tolist()
    return [among[order[(2 * n + 1) * len(order) // (2 * size)]] for n in range(size)]


def _embed(encoder: Encoder, texts: Sequence[str], lora: Lora | None, progress: Counted) -> Tensor:
    parts = []
    for first in range(0, len(texts), _AT_ONCE):
        parts.append(encoder.embed(texts[first : first + _AT_ONCE], lora, afresh=True))
        progress(first + len(parts[-1]), len(texts))
    return torch.cat(parts)


def _layers(encoder: Encoder) -> dict[str, int]:
    """Count the weights of each layer to adapt. Embeddings do not pass through BERT's pooler."""
    found = adaptable(encoder.network).items()
    return {name: layer.weight.numel() for name, layer in found if not name.startswith("pooler")}


def _batches(encoder: Encoder, texts: Sequence[str], settings: WeightsSettings, seed: int) -> list[list[int]]:
    """Choose the rows of each step, of like length. Unless the user sets `epochs`, the work is bounded."""
    given, lengths, rng = settings.model_fields_set, encoder.lengths(texts), random.Random(derive_seed(seed, "order"))
    size, batches = settings.batch_size if "batch_size" in given else _BATCH, []
    for _ in range(settings.epochs if "epochs" in given else _EPOCHS):
        order = sorted(range(len(texts)), key=lambda at: lengths[at] * rng.uniform(0.9, 1.1))
        epoch = [order[first : first + size] for first in range(0, len(order), size)]
        batches += rng.sample(epoch, len(epoch))
    allowed = _WORK * (1 if encoder.model.device.type == "cpu" else _GPU_SPEED)
    work = 4 * sum(_layers(encoder).values()) * sum(lengths[at] for batch in batches for at in batch)
    return batches if "epochs" in given else batches[: math.ceil(len(batches) * allowed / work)]
