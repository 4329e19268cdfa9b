"""Forecasts the memory that a model needs from its config alone, and compares that with what the device has free."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import torch

from tuner.models.local.hardware import Placement
from tuner.models.local.loading import load_config, model_class, noticing_unloadable, quiet
from tuner.models.local.lora import adaptable
from tuner.models.local.source import Source

_ROUNDED_BYTES = {"nf4": 0.5625, "int8": 1.0}
"""For a weight, with its share of the scales."""
_ADAPTER_BYTES = 16
"""A float32 weight, its gradient, and Adam's two moments."""
_CGROUP = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Footprint:
    """The sizes of a model that decide its memory."""

    linear: int
    """The weights of the linear layers, which are all that bitsandbytes rounds."""
    other: int
    adapted: int
    """An adapter's weights for each unit of rank."""
    layers: int
    activations: int
    """The numbers that a layer keeps of one token for the backward pass."""
    width: int
    states: int
    """The keys and values of one token in one layer."""
    vocabulary: int
    itemsize: int
    rounding: str

    @property
    def weights(self) -> float:
        return self.linear * _ROUNDED_BYTES.get(self.rounding, self.itemsize) + self.other * self.itemsize

    def generating(self, tokens: int) -> float:
        return self.weights + tokens * self.layers * self.states * self.itemsize

    def training(self, tokens: int, learnt: int, rank: int, *, recompute: bool) -> float:
        """Return the bytes for one pass over `tokens`, of which `learnt` are replies and so have logits."""
        kept = self.layers * self.width + self.activations if recompute else self.layers * self.activations
        logits = learnt * self.vocabulary * 16
        return self.weights + self.adapted * rank * _ADAPTER_BYTES + tokens * kept * self.itemsize + logits

    def rounded(self, rounding: str) -> "Footprint":
        return replace(self, rounding=rounding)


def footprint(source: Source, placement: Placement) -> Footprint:
    with quiet(), noticing_unloadable(source), torch.device("meta"):
        config = load_config(source)
        model = model_class(config).from_config(config, trust_remote_code=False)
    text, layers = config.get_text_config(decoder=True), adaptable(model).values()
    width, heads = text.hidden_size, getattr(text, "num_attention_heads", None) or 1
    sides = sum(sum(layer.weight.shape) for layer in layers)
    linear = sum(layer.weight.numel() for layer in layers)
    experts = getattr(text, "num_experts_per_tok", None) or 0
    expert = getattr(text, "moe_intermediate_size", None) or getattr(text, "intermediate_size", None)
    depth = getattr(text, "num_hidden_layers", None) or 1
    return Footprint(
        linear=linear,
        other=sum(weight.numel() for weight in model.parameters()) - linear,
        adapted=sides,
        layers=depth,
        # Each adapted layer's input and output are kept about one and a half times, and so are the chosen experts'.
        activations=int(1.5 * (sides / depth + 3 * experts * (width + (expert if isinstance(expert, int) else 0)))),
        width=width,
        states=2
        * (getattr(text, "num_key_value_heads", None) or heads)
        * (getattr(text, "head_dim", 0) or width // heads),
        vocabulary=text.vocab_size,
        itemsize=getattr(torch, placement.weights).itemsize,
        rounding=_stored_rounding(getattr(config, "quantization_config", None)) or placement.rounding,
    )


def free_bytes(placement: Placement) -> float:
    """Return the memory that is free for the model: with a `device_map`, on every GPU and in the main memory."""
    if placement.device.startswith("cuda"):
        devices = range(torch.cuda.device_count()) if placement.spreading else [torch.device(placement.device)]
        cached = sum(torch.cuda.memory_reserved(each) - torch.cuda.memory_allocated(each) for each in devices)
        free: float = sum(torch.cuda.mem_get_info(each)[0] for each in devices) + cached
        return free + (_main_memory() if placement.spreading and not placement.rounding else 0)
    if placement.device == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    return _main_memory()


def _main_memory() -> float:
    free: float = psutil.virtual_memory().available
    with suppress(OSError, ValueError, KeyError):  # A container's limit is not in the machine's figure.
        used = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())["anon"]
        free = min(free, int((_CGROUP / "memory.max").read_text()) - int(used))
    return free


def _stored_rounding(settings: dict[str, object] | None) -> str:
    """Name the rounding that a quantised checkpoint is nearest to in size."""
    if not settings:
        return ""
    return "nf4" if settings.get("load_in_4bit") or settings.get("bits") == 4 else "int8"
