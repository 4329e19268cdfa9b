"""What peft's LoRA layer computes, without the passes over its output that scale it and add it to the base's.

With peft's own layer, generating on a CPU takes about a tenth longer.
"""

from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor, nn


class LeanLora(nn.Module):
    """Stands in for one of peft's LoRA layers, and shares its memory."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        (name,) = layer.active_adapters
        self._parts = layer.base_layer, layer.lora_A[name].weight, layer.lora_B[name].weight, layer.scaling[name]

    # Some architectures read these of a layer.
    @property
    def weight(self) -> Tensor:
        return cast(Tensor, self._parts[0].weight)

    @property
    def bias(self) -> Tensor | None:
        return cast(Tensor | None, self._parts[0].bias)

    def forward(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, input.shape[-1])
        output: Tensor = _product(rows, *self._parts) if torch.is_grad_enabled() else _add(rows, *self._parts)[0]
        return output.view(*input.shape[:-1], output.shape[1])


def lean(layer: Any) -> nn.Module:
    """Wrap peft's layer, unless it is a variant or has to convert between the base's dtype and its own."""
    base = layer.get_base_layer()
    plain = isinstance(base, nn.Linear) and base.weight.dtype == torch.float32 and not layer.lora_variant
    plain = plain and not hasattr(layer, "parameter_name")  # That wraps a weight, and not a layer.
    return LeanLora(layer) if plain else layer


def _add(rows: Tensor, base: nn.Linear, down: Tensor, up: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    narrow = rows @ down.T
    return base.forward(rows).addmm_(narrow, up.T, alpha=scale), narrow


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, base: nn.Linear, down: Tensor, up: Tensor, scale: float) -> Tensor:
        output, narrow = _add(rows, base, down, up, scale)
        context.save_for_backward(rows, narrow, base.weight, down, up)
        context.scale = scale
        return output

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (of_output,), (rows, narrow, weight, down, up) = gradients, context.saved_tensors
        of_narrow = (of_output @ up).mul_(context.scale)
        of_rows = (of_output @ weight).addmm_(of_narrow, down) if context.needs_input_grad[0] else None
        return of_rows, None, of_narrow.T @ rows, of_output.T @ (narrow * context.scale), None


_product: Callable[..., Tensor] = _Product.apply
