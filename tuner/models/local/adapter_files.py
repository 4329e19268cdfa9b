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

from tuner.core.adapters import CONFIG as CONFIG
from tuner.core.adapters import WEIGHTS as WEIGHTS
from tuner.core.adapters import config_bytes, is_set
from tuner.core.errors import InputError
from tuner.core.messages import Adapter
from tuner.models.local.lora import Lora, build_lora
from tuner.models.local.source import Source

_PREFIX = "base_model.model."
_NARROWING = ("exclude_modules", "layers_to_transform", "layers_pattern")
_CARRIED = ("r", "lora_alpha", "target_modules", "use_rslora", "use_dora", "rank_pattern", "alpha_pattern", *_NARROWING)
_UNSUPPORTED = (
    *("modules_to_save", "trainable_token_indices", "layer_replication", "target_parameters", "lora_bias"),
    *("alora_invocation_tokens", "use_qalora", "use_bdlora", "arrow_config", "kasa_config"),
)
_CHANGES_BASE = ("pissa", "olora", "corda", "astra", "loftq", "lora_ga")
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_FINGERPRINT = re.compile(r"[0-9a-f]{16}")


def write_adapter(lora: Lora, source: Source) -> dict[str, bytes]:
    """Equal weights give equal bytes: there is no date, path, library version or unordered set in them."""
    config = {
        **lora.config,
        "peft_type": "LORA",
        "base_model_name_or_path": source.name,
        "revision": source.revision,  # For a folder it is the fingerprint, which peft and transformers pass over.
    }
    tensors = {name: weight.cpu().contiguous() for name, weight in lora.weights.items()}
    return {
        CONFIG: config_bytes(config),
        WEIGHTS: safetensors.torch.save(tensors, metadata={"format": "pt"}),
    }


def read_adapter(adapter: Adapter, model: Any, source: Source) -> Lora:
    try:
        config = json.loads(_read(adapter, CONFIG))
        _check_config(config)
        _check_base(adapter, config, source)
        tensors = safetensors.torch.load(_read(adapter, WEIGHTS))
        lora = build_lora(model, {key: config[key] for key in _CARRIED if is_set(config.get(key))})
        _fill(lora, tensors)
    except (OSError, ValueError, TypeError, re.error, SafetensorError) as error:
        raise InputError(
            f"The adapter '{adapter.name}' cannot be used with '{source.name}': {error}.",
            "Use the model that it was trained on, or remove the adapter and train a new one.",
        ) from error
    return replace(lora, hash=adapter.hash)


def _read(adapter: Adapter, name: str) -> bytes:
    if name not in adapter.files:
        pickled = ", and adapter_model.bin is not read, since it can run code" * ("adapter_model.bin" in adapter.files)
        raise ValueError(f"it has no {name}{pickled}")
    return adapter.files[name].read_bytes()


def _check_config(config: Any) -> None:
    if not isinstance(config, dict) or config.get("peft_type") != "LORA":
        raise ValueError("it is not a LoRA adapter")
    if missing := [key for key in ("r", "lora_alpha", "target_modules") if not config.get(key)]:
        raise ValueError(f"its {CONFIG} has no `{missing[0]}`")
    if unsupported := [key for key in _UNSUPPORTED if config.get(key)]:
        raise ValueError(f"it uses `{unsupported[0]}`, which tuner does not apply")
    if str(config.get("init_lora_weights")).lower().startswith(_CHANGES_BASE):
        raise ValueError(f"its `{config['init_lora_weights']}` start needs changed base weights")


def _check_base(adapter: Adapter, config: dict[str, Any], source: Source) -> None:
    """Only like can be told from like: a folder may hold a copy of any hub model, and a mirror has its own commits."""
    name, revision = str(config.get("base_model_name_or_path")), str(config.get("revision"))
    if source.from_hub and _HUB_NAME.fullmatch(name) and _short(name) != _short(source.name):
        raise ValueError(f"it was trained on '{name}'")
    if source.from_hub:
        comparable = name.lower() == source.name.lower() and _COMMIT.fullmatch(revision)
        mend = f"Set `revision: {revision}` on the model"
    else:
        comparable, mend = _FINGERPRINT.fullmatch(revision), "Name the folder that it was trained on"
    if comparable and revision != source.revision:
        raise InputError(
            f"The adapter '{adapter.name}' was trained on '{name}' at {revision[:12]}, "
            f"and this is '{source.name}' at {source.revision[:12]}.",
            f"{mend}. If the weights are the same, remove `revision` from the adapter's {CONFIG}.",
        )


def _short(name: str) -> str:
    return PurePosixPath(name.lower()).name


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
        if not tensors[name].float().isfinite().all():
            raise ValueError(f"{name.removeprefix(_PREFIX)} holds values that are not finite")
        weight.copy_(tensors[name])
