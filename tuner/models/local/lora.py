"""LoRA weights, applied through hooks so that the base model is never changed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D


@dataclass(frozen=True)
class Update:
    """Adds `scale * b @ a` to one layer's weight. It stays float32 on any base, as it does in peft."""

    a: Tensor
    b: Tensor
    scale: float

    def __call__(self, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        low = inputs[0].flatten(0, -2).float() @ self.a.T
        total = torch.addmm(output.flatten(0, -2).float(), low, self.b.T, alpha=self.scale)
        return total.to(output.dtype).view(output.shape)


@dataclass(frozen=True)
class Lora:
    updates: dict[str, Update]
    """By the name of the layer in the model."""
    config: dict[str, Any]
    """The settings that peft needs to read these weights."""
    hash: str | None = None
    """None while it is being trained, so that nothing computed with it is cached."""

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for update in self.updates.values() for tensor in (update.a, update.b)]

    @contextmanager
    def attached(self, model: nn.Module) -> Iterator[None]:
        layers = dict(model.named_modules())
        with ExitStack() as hooks:
            for name, update in self.updates.items():
                hooks.enter_context(layers[name].register_forward_hook(update))
            yield


def linear_shapes(model: nn.Module) -> dict[str, tuple[int, int]]:
    """The numbers of outputs and inputs of each layer that LoRA can change."""
    shapes = {}
    for name, module in model.named_modules():
        if isinstance(module, nn.Linear):
            shapes[name] = (module.out_features, module.in_features)
        elif isinstance(module, Conv1D):
            shapes[name] = (module.nf, module.nx)
    return shapes


def new_lora(model: Any, rank: int, alpha: int, seed: int) -> Lora:
    """An adapter on every linear layer but the head, which starts by changing nothing."""
    generator = torch.Generator().manual_seed(seed)
    updates = {}
    for name, (outputs, inputs) in linear_shapes(model).items():
        if model.get_submodule(name) is not model.get_output_embeddings():
            a = (torch.rand(rank, inputs, generator=generator) * 2 - 1) / inputs**0.5
            updates[name] = Update(a.to(model.device), torch.zeros(outputs, rank, device=model.device), alpha / rank)
    targets = {name.rpartition(".")[2] for name in updates}
    # A short name will do only if peft would find nothing else under it.
    if any(name.rpartition(".")[2] in targets and name not in updates for name, _ in model.named_modules()):
        targets = set(updates)
    return Lora(updates, {"r": rank, "lora_alpha": alpha, "target_modules": sorted(targets)})
