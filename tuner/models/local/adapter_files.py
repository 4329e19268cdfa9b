"""Reading and writing adapters in peft's format. Reading is strict: a tensor that is skipped leaves the base model
answering under the adapter's name."""

import json
import re
from pathlib import PurePosixPath
from typing import Any

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from tuner.core.errors import InputError
from tuner.core.messages import Adapter
from tuner.models.local.lora import Lora, Update, linear_shapes
from tuner.models.local.source import Source

CONFIG = "adapter_config.json"
WEIGHTS = "adapter_model.safetensors"

_TENSOR = "base_model.model.{}.lora_{}.weight"
_NARROWING = ("exclude_modules", "layers_to_transform", "layers_pattern")
_CARRIED = ("r", "lora_alpha", "target_modules", "use_rslora", "rank_pattern", "alpha_pattern", *_NARROWING)
_UNSUPPORTED = ("use_dora", "modules_to_save", "layer_replication", "alora_invocation_tokens", "target_parameters")


def write_adapter(lora: Lora, source: Source) -> dict[str, bytes]:
    """Equal weights give equal bytes: there is no date, path, library version or unordered set in them."""
    config = {
        **lora.config,
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": source.name,
        "revision": source.revision if source.from_hub else None,
    }
    tensors = {
        _TENSOR.format(layer, side): tensor.detach().cpu().contiguous()
        for layer, update in lora.updates.items()
        for side, tensor in (("A", update.a), ("B", update.b))
    }
    return {
        CONFIG: (json.dumps(config, indent=2, sort_keys=True) + "\n").encode(),
        WEIGHTS: safetensors.torch.save(tensors, metadata={"format": "pt"}),
    }


def read_adapter(adapter: Adapter, model: Any, source: Source) -> Lora:
    try:
        config = json.loads(_read(adapter, CONFIG))
        _check_config(config, source)
        updates = _match(safetensors.torch.load(_read(adapter, WEIGHTS)), config, model)
    except (OSError, ValueError, TypeError, re.error, SafetensorError) as error:
        raise InputError(
            f"The adapter '{adapter.name}' cannot be used with '{source.name}': {error}.",
            "Use the model that it was trained on, or remove the adapter and train a new one.",
        ) from error
    return Lora(updates, {key: config[key] for key in _CARRIED if config.get(key) is not None}, adapter.hash)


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
        raise ValueError(f"it uses `{unsupported[0]}`, and only plain LoRA is supported")
    if str(config.get("init_lora_weights")).startswith(("pissa", "olora", "corda", "loftq", "lora_ga")):
        raise ValueError(f"its `{config['init_lora_weights']}` start needs changed base weights")
    # A folder can have any name, so only two hub names can show that the bases differ.
    trained_on = str(config.get("base_model_name_or_path"))
    both_on_hub = source.from_hub and re.fullmatch(r"\w[\w.-]*/[\w.-]+", trained_on)
    if both_on_hub and PurePosixPath(trained_on.lower()).name != PurePosixPath(source.name.lower()).name:
        raise ValueError(f"it was trained on '{trained_on}'")


def _match(tensors: dict[str, Tensor], config: dict[str, Any], model: Any) -> dict[str, Update]:
    updates = {}
    narrowed = any(config.get(key) is not None for key in _NARROWING)
    for layer, (outputs, inputs) in linear_shapes(model).items():
        if not _is_target(layer, config["target_modules"]):
            continue
        a, b = (tensors.pop(_TENSOR.format(layer, side), None) for side in "AB")
        if a is None and b is None and narrowed:
            continue
        if a is None or b is None:
            raise ValueError(f"it lacks a tensor for {layer}")
        rank = _for_layer(layer, config.get("rank_pattern"), config["r"])
        if a.shape != (rank, inputs) or b.shape != (outputs, rank):
            raise ValueError(f"its tensors for {layer} do not have that layer's shape at rank {rank}")
        alpha = _for_layer(layer, config.get("alpha_pattern"), config["lora_alpha"])
        scale = alpha / (rank**0.5 if config.get("use_rslora") else rank)
        updates[layer] = Update(a.float().to(model.device), b.float().to(model.device), scale)
    if tensors:
        raise ValueError(f"{len(tensors)} of its tensors fit no layer, such as {min(tensors)}")
    if not updates:
        raise ValueError("it changes no layer")
    return updates


def _is_target(layer: str, targets: str | list[str]) -> bool:
    if isinstance(targets, str):
        return re.fullmatch(targets, layer) is not None
    return any(f".{layer}".endswith(f".{target}") for target in targets)


def _for_layer(layer: str, patterns: dict[str, float] | None, default: float) -> float:
    matches = (value for pattern, value in dict(patterns or {}).items() if re.fullmatch(rf"(.*\.)?({pattern})", layer))
    return next(matches, default)
