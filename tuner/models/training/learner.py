"""An adapter in training: its gradient steps, and the checkpoints between them."""

import io
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, enable_grad
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from tuner.core.config.weights import WeightsSettings
from tuner.core.errors import InputError, TunerError
from tuner.core.hashing import derive_seed
from tuner.core.messages import Adapter
from tuner.models.local.attention import by_layout
from tuner.models.local.base import Base
from tuner.models.local.hardware import DeviceFullError
from tuner.models.local.loading import noticing_full
from tuner.models.local.lora import Lora, adaptable, build_lora, default_targets, read_adapter, write_adapter
from tuner.models.local.memory import footprint, free_bytes
from tuner.models.local.source import Source
from tuner.models.training.packing import ROOM, Pack, pack
from tuner.models.training.records import Example, Progress, StepMetrics, Trained
from tuner.storage.durable import write_atomic

CHECKPOINT_SECONDS = 20.0

Result = TypeVar("Result")
Loss = Callable[[Tensor, slice], Tensor]
"""From the log-probabilities of a run of a batch's reply tokens, and their place in it, to their part of the loss."""
_HASH_BYTES = 32


class Trainer:
    """Takes gradient steps on some tensors, and keeps checkpoints from which a training resumes."""

    def __init__(
        self, tensors: list[Tensor], settings: WeightsSettings, source: Source, state: Sequence[Tensor] = ()
    ) -> None:
        """`state` is whatever else the steps change, which a checkpoint must hold too."""
        self._saved = [*tensors, *state]
        self._tensors, self._source = [tensor.requires_grad_() for tensor in tensors], source
        self._moved = False
        self._clip = settings.max_grad_norm
        self._optimiser = torch.optim.AdamW(self._tensors, betas=(0.9, settings.beta2), weight_decay=0, fused=True)

    def run(
        self, total: int, take: Callable[[list[StepMetrics]], StepMetrics], file: Path, progress: Progress
    ) -> list[StepMetrics]:
        """Take `total` steps, going on from the checkpoint in `file` if there is one. The caller removes the file."""
        steps, saved = self._restore(file), time.monotonic()
        while len(steps) < total:
            try:
                steps.append(take(steps))
                self._moved = False
                progress(steps, total)
            except BaseException:
                if steps and not self._moved:  # Weights that are partway through a step belong to no checkpoint.
                    self._save(file, steps)
                raise
            if len(steps) == total or time.monotonic() - saved >= CHECKPOINT_SECONDS:
                self._save(file, steps)
                saved = time.monotonic()
        return steps

    def descend(self, total: float, rate: float) -> StepMetrics:
        """Update the tensors along their gradients, which came from a loss of `total`."""
        norm = torch.nn.utils.clip_grad_norm_(self._tensors, self._clip).item()
        if not math.isfinite(total + norm):
            raise TunerError(
                "Training diverged: its loss or gradient is no longer a number.",
                "Lower the weights lever's `learning_rate`, or set `dtype: float32`.",
            )
        self._optimiser.param_groups[0]["lr"], self._moved = rate, True
        with noticing_full(self._source):
            self._optimiser.step()
        self._optimiser.zero_grad()
        return StepMetrics(loss=total, gradient=norm)

    def _save(self, file: Path, steps: list[StepMetrics]) -> None:
        """Write a checkpoint. Each draw is seeded by its epoch or step, so the steps are all the random state."""
        buffer = io.BytesIO()
        weights = [weight.detach() for weight in self._saved]
        taken = [step.compact() for step in steps]
        torch.save({"weights": weights, "optimiser": self._optimiser.state_dict(), "steps": taken}, buffer)
        write_atomic(file, sha256(buffer.getbuffer()).digest() + buffer.getvalue())

    def _restore(self, file: Path) -> list[StepMetrics]:
        """Load the state, and return the steps already taken. Without an intact checkpoint, they are taken again."""
        data = file.read_bytes() if file.is_file() else b""
        if sha256(body := data[_HASH_BYTES:]).digest() != data[:_HASH_BYTES]:
            return []
        state = torch.load(io.BytesIO(body), map_location="cpu", weights_only=True)
        with torch.no_grad():
            for weight, saved in zip(self._saved, state["weights"], strict=True):
                weight.copy_(saved)
        self._optimiser.load_state_dict(state["optimiser"])
        return [StepMetrics.model_validate(step) for step in state["steps"]]


class AdapterTrainer(Trainer):
    """Takes gradient steps on a LoRA adapter. One given as `start` keeps its own rank and alpha."""

    def __init__(self, base: Base, settings: WeightsSettings, seed: int, start: Adapter | None) -> None:
        self.base = base
        self.lora = _trainable(base, settings, seed, start)
        super().__init__(self.lora.tensors, settings, base.source)
        self._memory = MemoryPolicy(settings.gradient_checkpointing)
        self._size, self._free = footprint(base.source, base.placement), free_bytes(base.placement)

    def train(
        self, total: int, take: Callable[[list[StepMetrics]], StepMetrics], file: Path, progress: Progress
    ) -> Trained:
        """Take the steps, and return the adapter's files."""
        steps = self.run(total, take, file, progress)
        return Trained(write_adapter(self.lora, self.base.source), steps)

    def update(self, batch: Sequence[Example], loss: Loss, rate: float, **scoring: Any) -> StepMetrics:
        """Update the weights once. `scoring` goes to `Pack.logprobs`."""
        return self.descend(self._within_memory(lambda: self._gradient(batch, loss, scoring)), rate)

    def reference(self, batch: Sequence[Example], temperature: float) -> Tensor:
        """Return the log-probabilities of the reply tokens with the adapter switched off."""

        def measure() -> Tensor:
            with self._packed(batch, None) as packs, torch.no_grad():
                return torch.cat([part.logprobs(self.base, temperature) for part in packs])

        return self._within_memory(measure)

    def _gradient(self, batch: Sequence[Example], loss: Loss, scoring: dict[str, Any]) -> float:
        base, total, done = self.base, 0.0, 0
        self._optimiser.zero_grad()
        # Running out of main memory is no error that could be caught: the process is killed.
        self._memory.recompute |= not self._fits(batch)
        with self._packed(batch, self.lora) as packs, recomputing(base.model, self._memory.recompute), enable_grad():
            for part in packs:
                logprobs = part.logprobs(base, **scoring)
                share = loss(logprobs, slice(done, done + len(logprobs)))
                share.backward()
                total, done = total + share.item(), done + len(logprobs)
        return total

    def _fits(self, batch: Sequence[Example]) -> bool:
        """Whether a step is likely to fit without gradient checkpointing."""
        tokens = min(max(example.length for example in batch) + ROOM, sum(example.length for example in batch))
        learnt = min(tokens, sum(len(example.reply) for example in batch))
        needed = self._size.training(tokens, learnt, self.lora.config["r"], recompute=False)
        return needed - self._size.weights <= self._free

    @contextmanager
    def _packed(self, batch: Sequence[Example], lora: Lora | None) -> Iterator[Iterator[Pack]]:
        base = self.base
        with base.using(lora), by_layout(base.model) if base.packs else nullcontext():
            yield pack(batch, together=base.packs, room=self._memory.room)

    def _within_memory(self, work: Callable[[], Result]) -> Result:
        while True:
            try:
                return work()
            except DeviceFullError:
                if not self._memory.tighten():
                    raise


def _trainable(base: Base, settings: WeightsSettings, seed: int, start: Adapter | None) -> Lora:
    quantizer = getattr(base.model, "hf_quantizer", None)
    if quantizer and not (quantizer.is_trainable and adaptable(base.model)):
        cause = f"'{base.source.name}' is quantised in a way that tuner cannot train through."
        raise InputError(cause, "Use its unquantised variant, with `dtype: nf4` if that is too large.")
    with base.using(None):
        if start is None:
            config = {"r": settings.rank, "lora_alpha": settings.alpha, "target_modules": default_targets(base.model)}
            lora = build_lora(base.model, config, derive_seed(seed, "weights"))
        else:
            # Read afresh: the copy that the base holds is the one that answers requests.
            lora = replace(read_adapter(start, base.model, base.source), hash=None)
    return lora


@dataclass
class MemoryPolicy:
    """How to trade time for memory when a step does not fit. Neither measure changes the gradient, beyond rounding."""

    recompute: bool
    room: int = ROOM

    def tighten(self) -> bool:
        """Use less memory from now on, and return whether there was anything left to try."""
        if not self.recompute:
            self.recompute = True
        elif self.room:
            self.room = self.room // 2 if self.room > ROOM // 8 else 0
        else:
            return False
        return True


@contextmanager
def recomputing(model: Any, wanted: bool) -> Iterator[None]:
    """Turn on gradient checkpointing. The model's own switch needs training mode, which would turn dropout on too."""
    layers = [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)] if wanted else []
    hooked = {layer: layer.forward for layer in layers if "forward" in vars(layer)}  # As `device_map` leaves them.
    for layer in layers:
        layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward
        for layer, forward in hooked.items():
            layer.forward = forward
