"""Supervised training of a LoRA adapter on given replies."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from tuner.core.config.models import Route
from tuner.core.config.weights import WeightsSettings
from tuner.core.errors import InputError, TunerError
from tuner.core.hashing import derive_seed, digest
from tuner.core.messages import Adapter, Message
from tuner.models.local.adapter_files import read_adapter, write_adapter
from tuner.models.local.backend import LocalBackend
from tuner.models.local.base import Base
from tuner.models.local.lora import Lora, build_lora
from tuner.training.checkpoint import Checkpoint
from tuner.training.packing import Example, pack
from tuner.training.schedule import peak_rate, plan_batches, rate_factor

CHECKPOINT_SECONDS = 20.0


@dataclass(frozen=True)
class Trained:
    files: dict[str, bytes]
    losses: list[float]
    """For each step, the mean over its reply tokens."""
    too_long: list[int]
    """The indexes of the conversations that were left out."""


def train_adapter(
    route: Route,
    conversations: Sequence[Sequence[Message]],
    settings: WeightsSettings,
    *,
    seed: int,
    start: Adapter | None,
    checkpoints: Path,
    progress: Callable[[int, int], None],
    pace: float = 1.0,
) -> Trained:
    """Learn the last message of each conversation. Called again with the same arguments, it resumes.

    An adapter given as `start` keeps its own rank and alpha, and `pace` scales the learning rate. The last
    checkpoint stays in `checkpoints`, for the caller to remove once the result is safe.
    """
    backend = LocalBackend(route)
    base = backend.base
    examples, too_long = _encode(base, conversations, min(settings.max_length, base.context))
    lora = _trainable(base, settings, seed, start)
    batches = plan_batches(examples, settings, seed)
    rate = pace * peak_rate(settings, base.config.hidden_size)
    optimiser = torch.optim.AdamW(lora.tensors, lr=rate, weight_decay=0, fused=True)
    tokens = [(example.prompt, example.reply) for example in examples]
    key = digest(backend.identity, tokens, settings.model_dump(exclude={"steps"}), seed, start and start.hash, pace)
    checkpoint = Checkpoint(checkpoints / f"{key}.pt", lora.tensors, optimiser)
    losses = checkpoint.restore()
    saved = time.monotonic()
    for step in range(len(losses), len(batches)):
        optimiser.param_groups[0]["lr"] = rate * rate_factor(step, len(batches), settings.warmup)
        losses.append(_step(base, lora, batches[step], optimiser, settings.max_grad_norm))
        try:
            progress(len(losses), len(batches))
        except BaseException:
            checkpoint.save(losses)
            raise
        if len(losses) == len(batches) or time.monotonic() - saved >= CHECKPOINT_SECONDS:
            checkpoint.save(losses)
            saved = time.monotonic()
    return Trained(write_adapter(lora, base.source), losses, too_long)


def _encode(base: Base, conversations: Sequence[Sequence[Message]], limit: int) -> tuple[list[Example], list[int]]:
    if not conversations:
        raise InputError("There is nothing to train on.", "Add train cases that have an expected answer.")
    examples, too_long = [], []
    for index, conversation in enumerate(conversations):
        if len(conversation) < 2 or conversation[-1].role != "assistant":
            raise InputError(f"Conversation {index} is not a prompt followed by an assistant's reply.")
        example = Example(base.chat.prompt(conversation[:-1]), base.chat.target(conversation))
        if len(example.prompt) + len(example.reply) > limit:
            too_long.append(index)
        else:
            examples.append(example)
    if not examples:
        raise InputError(
            f"All {len(conversations)} training examples are longer than {limit} tokens.",
            "Shorten the prompt, or raise the weights lever's `max_length` if the model's context allows.",
        )
    return examples, too_long


def _trainable(base: Base, settings: WeightsSettings, seed: int, start: Adapter | None) -> Lora:
    with base.using(None):
        if start is None:
            config = {"r": settings.rank, "lora_alpha": settings.alpha, "target_modules": "all-linear"}
            lora = build_lora(base.model, config, derive_seed(seed, "weights"))
        else:
            # Read afresh: the copy that the base holds is the one that answers requests.
            lora = replace(read_adapter(start, base.model, base.source), hash=None)
    for tensor in lora.tensors:
        tensor.requires_grad_()
    return lora


def _step(base: Base, lora: Lora, batch: Sequence[Example], optimiser: torch.optim.Optimizer, clip: float) -> float:
    count = sum(len(example.reply) for example in batch)
    total = 0.0
    with base.using(lora), torch.enable_grad():
        for part in pack(batch, together=base.packs):
            loss = -part.logprobs(base.model).sum() / count
            loss.backward()
            total += loss.item()
    if not math.isfinite(total + torch.nn.utils.clip_grad_norm_(lora.tensors, clip).item()):
        raise TunerError(
            "Training diverged: its loss or gradient is no longer a number.",
            "Lower the weights lever's `learning_rate`, or set `dtype: float32`.",
        )
    optimiser.step()
    optimiser.zero_grad()
    return total
