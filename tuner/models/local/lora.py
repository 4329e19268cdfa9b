"""LoRA adapters: peft's layers, which are in the model only while in use, and peft's files.

Reading is strict: a tensor that is skipped leaves the base model answering under the adapter's name.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from tuner.core.adapters import CONFIG as CONFIG
from tuner.core.adapters import WEIGHTS as WEIGHTS
from tuner.core.adapters import config_bytes, is_set
from tuner.core.errors import InputError
from tuner.core.messages import Adapter
from tuner.models.local.attention import can_pack
from tuner.models.local.lean import lean
from tuner.models.local.source import Source

_PREFIX = "base_model.model."
_NARROWING = ("exclude_modules", "layers_to_transform", "layers_pattern")
_PATTERNS = ("rank_pattern", "alpha_pattern", "target_parameters")
_CARRIED = ("r", "lora_alpha", "target_modules", "use_rslora", "use_dora", *_PATTERNS, *_NARROWING)
_UNSUPPORTED = (
    *("modules_to_save", "trainable_token_indices", "layer_replication", "lora_bias"),
    *("alora_invocation_tokens", "use_qalora", "use_bdlora", "arrow_config", "kasa_config"),
)
_CHANGES_BASE = ("pissa", "olora", "corda", "astra", "loftq", "lora_ga")
_OTHER_SENSES = re.compile(r"(^|\.)(\w*vision\w*|visual|\w*audio\w*|multi_modal_projector)$")
_ROUTER = re.compile(r"\.(gate|router)(\.|$)")
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_FINGERPRINT = re.compile(r"[0-9a-f]{16}")


@dataclass(frozen=True)
class Lora:
    """An adapter's layers and weights, which can be attached to its base model."""

    layers: dict[str, Any]
    """By their place in the model. Each wraps the base's own layer, so adapters share one copy of the base."""
    weights: dict[str, Tensor]
    """The layers' own memory, under the names that peft saves it by. It stays float32 on any base."""
    config: dict[str, Any]
    """The settings that peft needs to read these weights."""
    fast: bool
    """Whether its base takes the fast paths. On any other, peft's own layers do the work."""
    hash: str | None = None
    """None while it is being trained, so that nothing computed with it is cached."""

    @cached_property
    def tensors(self) -> list[Tensor]:
        return [
            weight for layer in self.layers.values() for name, weight in layer.named_parameters() if "lora_" in name
        ]

    @cached_property
    def _lean(self) -> dict[str, nn.Module]:
        return {name: lean(layer) if self.fast else layer for name, layer in self.layers.items()}

    @contextmanager
    def attached(self, model: nn.Module) -> Iterator[None]:
        try:
            for name, layer in self._lean.items():
                model.set_submodule(name, layer)
            yield
        finally:
            _unwrap(model, self.layers)


def build_lora(model: Any, config: Mapping[str, Any], seed: int = 0) -> Lora:
    """Make an adapter with peft's starting weights. The caller has the model to itself, and gets it back as it was."""
    import peft
    from peft.tuners.tuners_utils import BaseTunerLayer

    settings = peft.LoraConfig(**deepcopy(config))
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            wrapped = peft.get_peft_model(model, settings).eval().requires_grad_(False)
            _make_beside_offloaded(wrapped)
        weights = peft.get_peft_model_state_dict(wrapped, save_embedding_layers=False)
    finally:
        layers = {name: module for name, module in model.named_modules() if isinstance(module, BaseTunerLayer)}
        # On fused experts one layer wraps another, and only the outer one has a place in the model.
        layers = {name: layer for name, layer in layers.items() if not name.endswith(".base_layer")}
        _unwrap(model, layers)
        vars(model).pop("peft_config", None)
    if config.get("target_modules") == "all-linear" and not settings.target_parameters:
        config = {**config, "target_modules": sorted(wrapped.peft_config["default"].target_modules)}
    return Lora(layers, weights, dict(config), can_pack(model))


def adaptable(model: Any) -> dict[str, Any]:
    """Find the linear layers of the language model that a new adapter goes on.

    It leaves out the head, an image encoder, routers, and the layers of Mamba that its kernels read without calling.
    """
    from transformers.pytorch_utils import Conv1D

    images = {module for name, part in model.named_modules() if _OTHER_SENSES.search(name) for module in part.modules()}
    found = {}
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Linear | Conv1D) and layer not in images and layer is not model.get_output_embeddings():
            parent = type(model.get_submodule(name.rpartition(".")[0])).__name__
            in_mamba = re.search("Mamba|Mixer", parent) and not name.endswith("in_proj")
            if not (in_mamba or _ROUTER.search(name)):
                found[name] = layer
    return found


def default_targets(model: Any) -> str | list[str]:
    """Name the layers of a new adapter for peft, which would take `all-linear` to mean every fused expert too."""
    return "all-linear" if can_pack(model) and not has_experts(model) else sorted(adaptable(model))


def has_experts(model: Any) -> bool:
    return any(name.endswith("experts") for name, _ in model.named_modules())


def _make_beside_offloaded(wrapped: Any) -> None:
    """Give the adapter of each offloaded layer its weights, on the device that the layer is brought to for its turn."""
    for layer in wrapped.modules():
        if hasattr(layer, "lora_A") and any(weight.is_meta for weight in layer.lora_A.parameters()):
            for name in layer.adapter_layer_names:
                getattr(layer, name).to_empty(device="cpu")
            layer.reset_lora_parameters("default", True)
            for name in layer.adapter_layer_names:
                getattr(layer, name).to(layer.get_base_layer()._hf_hook.execution_device)


def _unwrap(model: nn.Module, layers: Mapping[str, Any]) -> None:
    for name, layer in layers.items():
        model.set_submodule(name, layer.get_base_layer())


def write_adapter(lora: Lora, source: Source) -> dict[str, bytes]:
    """Return an adapter's files in peft's format.

    Equal weights give equal bytes: there is no date, path, library version or unordered set in them.
    """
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
        check_base(adapter, config, source)
        lora = load_lora(model, config, safetensors.torch.load(_read(adapter, WEIGHTS)))
    except (OSError, ValueError, TypeError, re.error, SafetensorError) as error:
        raise InputError(
            f"The adapter '{adapter.name}' cannot be used with '{source.name}': {error}.",
            "Use the model that it was trained on, or remove the adapter and train a new one.",
        ) from error
    return replace(lora, hash=adapter.hash)


def load_lora(model: Any, config: Mapping[str, Any], tensors: dict[str, Tensor]) -> Lora:
    """Make an adapter with these weights. Raises `ValueError` unless they fit its layers exactly."""
    lora = build_lora(model, {key: config[key] for key in _CARRIED if is_set(config.get(key))})
    _fill(lora, tensors)
    return lora


def _read(adapter: Adapter, name: str) -> bytes:
    if name not in adapter.files:
        pickled = ", and adapter_model.bin is not read, since it can run code" * ("adapter_model.bin" in adapter.files)
        raise ValueError(f"it has no {name}{pickled}")
    return adapter.files[name].read_bytes()


def _check_config(config: Any) -> None:
    if not isinstance(config, dict) or config.get("peft_type") != "LORA":
        raise ValueError("it is not a LoRA adapter")
    targets = "target_parameters" if config.get("target_parameters") else "target_modules"
    if missing := [key for key in ("r", "lora_alpha", targets) if not config.get(key)]:
        raise ValueError(f"its {CONFIG} has no `{missing[0]}`")
    if unsupported := [key for key in _UNSUPPORTED if config.get(key)]:
        raise ValueError(f"it uses `{unsupported[0]}`, which tuner does not apply")
    if str(config.get("init_lora_weights")).lower().startswith(_CHANGES_BASE):
        raise ValueError(f"its `{config['init_lora_weights']}` initialization needs changed base weights")


def check_base(adapter: Adapter, config: dict[str, Any], source: Source) -> None:
    """Refuse an adapter that was trained on another model.

    Only like can be told from like: a folder may hold a copy of any hub model, and a mirror has its own commits.
    """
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
