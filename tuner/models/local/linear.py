"""Faster float32 matrix products for the few rows of a decoding step on an x86 processor."""

from typing import Any

import torch
from torch import Tensor, nn

# With more rows or a smaller matrix, torch's default product is as fast or faster.
_MOST_ROWS = 64
_LEAST_WEIGHTS = 1 << 18


class OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not 0 < input.numel() <= _MOST_ROWS * self.in_features:
            return super().forward(input)
        output: Tensor = torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")
        return output


def use_onednn(model: Any) -> None:
    suits = model.device.type == "cpu" and model.dtype == torch.float32 and torch.cpu.get_capabilities().get("avx2")
    if suits and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        for module in model.modules():
            if type(module) is nn.Linear and module.weight.numel() >= _LEAST_WEIGHTS:
                module.__class__ = OneDnnLinear
