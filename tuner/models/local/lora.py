"""A LoRA adapter as peft's layers, which are put into the model only while it is in use."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from tuner.models.local.lean import lean


@dataclass(frozen=True)
class Lora:
    layers: dict[str, Any]
    """By their place in the model. Each wraps the base's own layer, so adapters share one copy of the base."""
    weights: dict[str, Tensor]
    """The layers' own memory, under the names that peft saves it by. It stays float32 on any base."""
    config: dict[str, Any]
    """The settings that peft needs to read these weights."""
    hash: str | None = None
    """None while it is being trained, so that nothing computed with it is cached."""

    @cached_property
    def tensors(self) -> list[Tensor]:
        return [
            weight for layer in self.layers.values() for name, weight in layer.named_parameters() if "lora_" in name
        ]

    @cached_property
    def _lean(self) -> dict[str, nn.Module]:
        return {name: lean(layer) for name, layer in self.layers.items()}

    @contextmanager
    def attached(self, model: nn.Module) -> Iterator[None]:
        try:
            for name, layer in self._lean.items():
                model.set_submodule(name, layer)
            yield
        finally:
            _unwrap(model, self.layers)


def build_lora(model: Any, config: Mapping[str, Any], seed: int = 0) -> Lora:
    """With peft's starting weights. The caller has the model to itself, and gets it back as it was."""
    import peft
    from peft.tuners.tuners_utils import BaseTunerLayer

    settings = peft.LoraConfig(**config)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            wrapped = peft.get_peft_model(model, settings).eval().requires_grad_(False)
        weights = peft.get_peft_model_state_dict(wrapped, save_embedding_layers=False)
    finally:
        layers = {name: module for name, module in model.named_modules() if isinstance(module, BaseTunerLayer)}
        _unwrap(model, layers)
        vars(model).pop("peft_config", None)
    targets = wrapped.peft_config["default"].target_modules
    return Lora(layers, weights, {**config, "target_modules": targets if isinstance(targets, str) else sorted(targets)})


def _unwrap(model: nn.Module, layers: Mapping[str, Any]) -> None:
    for name, layer in layers.items():
        model.set_submodule(name, layer.get_base_layer())
