"""Faster matrix products on an x86 processor, through oneDNN. The layers keep their float32 weights for training."""

from typing import Any

import torch
from torch import Tensor, nn

_LEAST_WEIGHTS = 1 << 16
"""With fewer, calling oneDNN takes longer than the product."""
_MOST_ROWS = 128
"""With more, torch's own product is as fast."""
_COPY_BYTES = 2 << 30


class OneDnnLinear(nn.Linear):
    """A linear layer that multiplies a few rows through oneDNN."""

    laid_out: Tensor | None = None
    """A copy of the weights in the order that oneDNN reads them. Otherwise each product puts them so anew."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not 0 < input.numel() <= _MOST_ROWS * self.in_features:
            return super().forward(input)
        weight = self.weight if self.laid_out is None else self.laid_out
        output: Tensor = torch.ops.mkldnn._linear_pointwise(input, weight, self.bias, "none", [], "")
        return output


def has_onednn() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx2")) and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def speed_up(model: Any) -> None:
    if model.device.type != "cpu" or model.dtype != torch.float32 or not has_onednn():
        return
    layers: list[Any] = [m for m in model.modules() if type(m) is nn.Linear and m.weight.numel() >= _LEAST_WEIGHTS]
    copying = sum(layer.weight.nbytes for layer in layers) <= _COPY_BYTES
    for layer in layers:
        layer.__class__ = OneDnnLinear
        if copying:
            layer.laid_out = torch.ops.mkldnn._reorder_linear_weight(layer.weight, _MOST_ROWS)
