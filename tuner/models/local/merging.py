"""A base model with an adapter folded into its weights, as plain transformers loads it."""

import shutil
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from tuner.core.errors import InputError, TunerError
from tuner.core.messages import Adapter, Params
from tuner.models.local.base import Base
from tuner.models.local.chat import Chat
from tuner.models.local.hardware import Placement
from tuner.models.local.loading import load_tokenizer
from tuner.models.local.lora import Lora, read_adapter
from tuner.models.local.row import longest_reply
from tuner.models.local.source import Source


def save_merged(source: Source, rounding: str, adapter: Adapter, params: Params, dtype: str, folder: Path) -> Base:
    """Save the base with the adapter folded in, and return it.

    The sum is taken in float32 whatever the `dtype`. A quantised base goes in with its rounded values, since those are
    what the adapter was trained beside.
    """
    base = Base(source, Placement("cpu", "float32", rounding))  # Not `load_base`: a shared one must not change.
    with base.using(None), torch.no_grad():
        _dequantise(base)
        lora = read_adapter(adapter, base.model, source)
        _untie(base.model, lora)
        for layer in (part for outer in lora.layers.values() for part in outer.modules() if hasattr(part, "merge")):
            layer.merge(safe_merge=True)
        chat, tokenizer = base.chat(params), load_tokenizer(source)
        tokenizer.chat_template = chat.template or tokenizer.chat_template
        base.model.generation_config = _generation(params, chat, tokenizer.pad_token_id)
        try:
            base.model.to(getattr(torch, dtype)).save_pretrained(folder)
        except SafetensorError as error:  # Also what a full disk comes out as.
            raise TunerError(f"The merged model could not be written: {error}.", "Check the free space.") from error
        tokenizer.save_pretrained(folder)
    for weights in folder.glob("*.safetensors"):  # As they are written, a server under another user cannot read them.
        shutil.copymode(folder / "config.json", weights)
    return base


def _dequantise(base: Base) -> None:
    if getattr(base.model, "hf_quantizer", None) is None:
        return
    try:
        base.model.dequantize(torch.float32)
    except NotImplementedError as error:
        cause = (
            f"'{base.source.name}' is quantised in a way that transformers cannot undo, so nothing can be merged in."
        )
        raise InputError(cause, "Export it with `--as adapter`.") from error
    # Saving would otherwise undo the steps of loading, of which one is the quantising.
    base.model._weight_conversions = None


def _untie(model: Any, lora: Lora) -> None:
    """Give the head its own weights where it shares the embedding's, since merging into one would change both."""
    head, embedding = model.get_output_embeddings(), model.get_input_embeddings()
    adapted = {layer.get_base_layer() for layer in lora.layers.values()}
    if head.weight is embedding.weight and adapted & {head, embedding}:
        head.weight = torch.nn.Parameter(head.weight.clone(), requires_grad=False)
        model.config.tie_word_embeddings = False


def _generation(params: Params, chat: Chat, pad: int | None) -> Any:
    """Return the settings that the version ran with, in place of the base's own."""
    sampling = {"do_sample": True, "temperature": params.temperature, "top_p": params.top_p or 1.0, "top_k": 0}
    return transformers.GenerationConfig(
        eos_token_id=list(chat.end_tokens) or None,
        pad_token_id=next(iter(chat.end_tokens), None) if pad is None else pad,
        max_new_tokens=longest_reply(params, thinks=chat.thinks),
        **(sampling if params.temperature else {"do_sample": False}),
    )
