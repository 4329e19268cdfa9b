"""Loads a model and its tokenizer with transformers: rounded by bitsandbytes, or spread over devices, if asked."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from tuner.core.errors import InputError, TunerError
from tuner.models.local.hardware import DeviceFullError, Placement
from tuner.models.local.source import Source

_FULL = re.compile("out of memory|can't allocate memory|Invalid buffer size|dispatched on the CPU or the disk", re.I)
"""MPS, the CPU and bitsandbytes raise no error type of their own."""


def load_config(source: Source) -> Any:
    return _load(transformers.AutoConfig, source)


def model_class(config: Any) -> Any:
    """Return the class that loads the model. Some language models come only inside one that also reads images."""
    wrapped = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and not config.is_encoder_decoder
    if wrapped and type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def load_tokenizer(source: Source) -> Any:
    tokenizer = _load(transformers.AutoTokenizer, source)
    if not tokenizer.chat_template and (processors := source.folder / "chat_template.json").is_file():
        tokenizer.chat_template = json.loads(processors.read_bytes()).get("chat_template")
    return tokenizer


def load_model(source: Source, placement: Placement) -> Any:
    config = load_config(source)
    options = {"dtype": getattr(torch, placement.weights), "device_map": placement.device} | placement.spreading
    if placement.rounding and not getattr(config, "quantization_config", None):
        options["quantization_config"] = transformers.BitsAndBytesConfig(**rounding_options(placement))
    model, report = _load(model_class(config), source, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"The files of '{source.name}' lack {len(missing)} of the model's tensors, such as {missing[0]}.",
            "Use a complete causal language model.",
        )
    for layer in model.modules():
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            # bitsandbytes would repack the weights at their first use, in a form that cannot be trained through.
            layer.support_avx512bf16_for_cpu = False
    return model.eval().requires_grad_(False)


@contextmanager
def noticing_full(source: Source) -> Iterator[None]:
    """Turn any device's way of running out of memory into `DeviceFullError`."""
    try:
        yield
    except (RuntimeError, MemoryError, ValueError) as error:
        if not (isinstance(error, torch.OutOfMemoryError | MemoryError) or _FULL.search(str(error))):
            raise
        raise DeviceFullError(
            f"The device ran out of memory with '{source.name}'.",
            "Set `dtype: nf4` or `device_map: auto` on its provider, shorten the prompts, or use a smaller model.",
        ) from error


@contextmanager
def quiet() -> Iterator[None]:
    """Silence library output, which would tear the live progress display, and restore it for a host program."""
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    with warnings.catch_warnings(action="ignore"):
        logging.set_verbosity(logging.CRITICAL)
        logging.disable_progress_bar()
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)
            if bars:
                logging.enable_progress_bar()


def rounding_options(placement: Placement) -> dict[str, object]:
    """Return the arguments of `BitsAndBytesConfig`: none for a model that is not rounded."""
    if placement.rounding == "nf4":
        return {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": placement.weights}
    return {"load_in_8bit": True} if placement.rounding else {}


def _load(loader: Any, source: Source, **options: object) -> Any:
    with noticing_unloadable(source):
        return loader.from_pretrained(source.folder, local_files_only=True, trust_remote_code=False, **options)


@contextmanager
def noticing_unloadable(
    source: Source, kind: str = "a causal language model that transformers knows"
) -> Iterator[None]:
    try:
        with noticing_full(source):
            yield
    except TunerError:
        raise
    except Exception as error:  # Each file format and architecture fails with an error type of its own.
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The model '{source.name}' could not be loaded: {reason}",
            f"It must be {kind}, with its tokenizer.",
        ) from error
