"""Reading and writing adapters in peft's format. Reading is strict: a tensor that is skipped leaves the base model
answering under the adapter's name."""

import json
import re
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from tuner.core.errors import InputError
from tuner.core.messages import Adapter
from tuner.models.local.lora import Lora, build_lora
from tuner.models.local.source import Source

CONFIG = "adapter_config.json"
WEIGHTS = "adapter_model.safetensors"

_PREFIX = "base_model.model."
_NARROWING = ("exclude_modules", "layers_to_transform", "layers_pattern")
_CARRIED = ("r", "lora_alpha", "target_modules", "use_rslora", "use_dora", "rank_pattern", "alpha_pattern", *_NARROWING)
_UNSUPPORTED = ("modules_to_save", "layer_replication", "alora_invocation_tokens", "target_parameters")


def write_adapter(lora: Lora, source: Source) -> dict[str, bytes]:
    """Equal weights give equal bytes: there is no date, path, library version or unordered set in them."""
    config = {
        **lora.config,
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": source.name,
        "revision": source.revision if source.from_hub else None,
    }
    tensors = {name: weight.cpu().contiguous() for name, weight in lora.weights.items()}
    return {
        CONFIG: (json.dumps(config, indent=2, sort_keys=True) + "\n").encode(),
        WEIGHTS: safetensors.torch.save(tensors, metadata={"format": "pt"}),
    }


def read_adapter(adapter: Adapter, model: Any, source: Source) -> Lora:
    try:
        config = json.loads(_read(adapter, CONFIG))
        _check_config(config, source)
        tensors = safetensors.torch.load(_read(adapter, WEIGHTS))
        lora = build_lora(model, {key: config[key] for key in _CARRIED if config.get(key) is not None})
        _fill(lora, tensors)
    except (OSError, ValueError, TypeError, re.error, SafetensorError) as error:
        raise InputError(
            f"The adapter '{adapter.name}' cannot be used with '{source.name}': {error}.",
            "Use the model that it was trained on, or remove the adapter and train a new one.",
        ) from error
    return replace(lora, hash=adapter.hash)


def _read(adapter: Adapter, name: str) -> bytes:
    if name not in adapter.files:
        raise ValueError(f"it has no {name}")
    return adapter.files[name].read_bytes()


def _check_config(config: Any, source: Source) -> None:
    if not isinstance(config, dict) or config.get("peft_type") != "LORA":
        raise ValueError("it is not a LoRA adapter")
    if missing := [key for key in ("r", "lora_alpha", "target_modules") if not config.get(key)]:
        raise ValueError(f"its {CONFIG} has no `{missing[0]}`")
    if unsupported := [key for key in _UNSUPPORTED if config.get(key)]:
        raise ValueError(f"it uses `{unsupported[0]}`, which would change the base model")
    if str(config.get("init_lora_weights")).startswith(("pissa", "olora", "corda", "loftq", "lora_ga")):
        raise ValueError(f"its `{config['init_lora_weights']}` start needs changed base weights")
    # A folder can have any name, so only two hub names can show that the bases differ.
    trained_on = str(config.get("base_model_name_or_path"))
    both_on_hub = source.from_hub and re.fullmatch(r"\w[\w.-]*/[\w.-]+", trained_on)
    if both_on_hub and PurePosixPath(trained_on.lower()).name != PurePosixPath(source.name.lower()).name:
        raise ValueError(f"it was trained on '{trained_on}'")


def _fill(lora: Lora, tensors: dict[str, Tensor]) -> None:
    if missing := sorted(lora.weights.keys() - tensors.keys()):
        raise ValueError(f"it lacks a tensor for {missing[0].removeprefix(_PREFIX)}")
    if stray := sorted(tensors.keys() - lora.weights.keys()):
        raise ValueError(f"{len(stray)} of its tensors fit no layer, such as {stray[0]}")
    for name, weight in lora.weights.items():
        if weight.shape != tensors[name].shape:
            raise ValueError(
                f"{name.removeprefix(_PREFIX)} does not have that layer's shape at rank {lora.config['r']}"
            )
        weight.copy_(tensors[name])
