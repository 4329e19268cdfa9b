"""An adapter's files, and its identity. peft never saves the same bytes twice, so the identity is of what they mean."""

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from tuner.core.hashing import digest, hash_bytes

CONFIG = "adapter_config.json"
WEIGHTS = "adapter_model.safetensors"

_SETS = ("target_modules", "exclude_modules")
_IDLE = ("peft_version", "auto_mapping", "inference_mode", "lora_dropout", "megatron_core", "qalora_group_size")
_USUAL = {"bias": ("none",), "init_lora_weights": (True, "gaussian")}


def config_bytes(config: Mapping[str, Any]) -> bytes:
    """Serialise an adapter's config the same way whenever peft reads it alike: in order, without idle keys."""
    said = {
        key: sorted(value, key=str) if key in _SETS and isinstance(value, list) else value
        for key, value in config.items()
        if key not in _IDLE and is_set(value) and value not in _USUAL.get(key, ())
    }
    return (json.dumps({"task_type": "CAUSAL_LM"} | said, indent=2, sort_keys=True) + "\n").encode()


def is_set(value: object) -> bool:
    """Tell whether a config value says anything. 0 does, since it can be the number of a layer."""
    return value is not False and value not in (None, [], {})


def adapter_hash(files: Mapping[str, str], read: Callable[[str], bytes]) -> str:
    """Hash an adapter by the two files that are loaded. `files` has each file's SHA-256, and `read` its bytes."""
    return digest({CONFIG: _config_hash(read(files[CONFIG])), WEIGHTS: files.get(WEIGHTS)})


@lru_cache(maxsize=32)  # Every request names its adapter.
def _config_hash(config: bytes) -> str:
    try:
        return hash_bytes(config_bytes(json.loads(config)))
    except (ValueError, AttributeError, RecursionError):  # Loading it says what is wrong.
        return hash_bytes(config)
