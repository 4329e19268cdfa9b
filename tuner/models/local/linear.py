"""Faster matrix products on an x86 processor, through oneDNN. The layers keep their float32 weights for training."""

from typing import Any

import torch
from torch import Tensor, nn

_LEAST_WEIGHTS = 1 << 16
"""With fewer, calling oneDNN takes longer than the product."""
_MOST_ROWS = 128
"""With more, torch's own product is as fast."""
_COPY_BYTES = 2 << 30
_STEPS = 63
"""Inputs get 7 bits: without VNNI, the processor adds pairs of 8-bit products in 16 bits, where they would overflow."""


class OneDnnLinear(nn.Linear):
    laid_out: Tensor | None = None
    """A copy of the weights in the order that oneDNN reads them. Otherwise each product puts them so anew."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not 0 < input.numel() <= _MOST_ROWS * self.in_features:
            return super().forward(input)
        weight = self.weight if self.laid_out is None else self.laid_out
        output: Tensor = torch.ops.mkldnn._linear_pointwise(input, weight, self.bias, "none", [], "")
        return output


class Int8Linear(nn.Linear):
    """Each token has a scale of its own, so that the rows of a batch cannot affect one another."""

    rounded: tuple[Tensor, Tensor, Tensor]
    """The weights, with a scale and a zero point for each output."""

    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_inference_mode_enabled() or not input.numel():
            return super().forward(input)
        scale = _scale(input, _STEPS)
        whole = (input / scale).add_(_STEPS + 1.5).to(torch.uint8)
        output: Tensor = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, _STEPS + 1, *self.rounded, None, 1.0, 0, torch.float32, "none", [], ""
        ).mul_(scale)
        return output if self.bias is None else output.add_(self.bias)


def has_onednn() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx2")) and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def speed_up(model: Any, *, int8: bool) -> None:
    if model.device.type != "cpu" or model.dtype != torch.float32 or not has_onednn():
        return
    layers = {name: layer for name, layer in model.named_modules() if type(layer) is nn.Linear}
    layers = {name: layer for name, layer in layers.items() if layer.weight.numel() >= _LEAST_WEIGHTS}
    copying = sum(layer.weight.nbytes for layer in layers.values()) <= _COPY_BYTES
    for name, layer in layers.items():
        # A few of the inputs to `down_proj` are thousands of times the rest, which rounding would leave at zero.
        if int8 and not name.endswith("down_proj"):
            scale = _scale(layer.weight, 127)
            whole = torch.ops.onednn.qlinear_prepack((layer.weight / scale).round().to(torch.int8), None)
            vars(layer)["rounded"] = whole, scale[:, 0], torch.zeros(len(scale), dtype=torch.long)
            layer.__class__ = Int8Linear
        else:
            layer.__class__ = OneDnnLinear
            if copying:
                layer.laid_out = torch.ops.mkldnn._reorder_linear_weight(layer.weight, _MOST_ROWS)


def _scale(rows: Tensor, steps: int) -> Tensor:
    return rows.abs().amax(-1, keepdim=True).clamp_(min=1e-20).div_(steps)
