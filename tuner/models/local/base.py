"""A loaded base model, shared by every route and training that names it. Its weights never change."""

import hashlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

import torch
import transformers

from tuner.core.errors import InputError
from tuner.core.messages import Adapter, Params
from tuner.models.local.attention import PrefixCache, can_pack, room_for_states
from tuner.models.local.chat import Chat
from tuner.models.local.hardware import Placement
from tuner.models.local.linear import speed_up
from tuner.models.local.loading import load_model, load_tokenizer, noticing_full, quiet
from tuner.models.local.lora import Lora, read_adapter
from tuner.models.local.source import Source

_KEPT_ADAPTERS = 4


class Base:
    """A model's weights and tokenizer in memory, with its cached adapters and prefixes."""

    def __init__(self, source: Source, placement: Placement) -> None:
        self.source, self.placement = source, placement
        with quiet():
            tokenizer, self.model = load_tokenizer(source), load_model(source, placement)
        self.device = torch.device(placement.device)
        self.tokenizer, self._end_tokens = tokenizer, _end_tokens(tokenizer, self.model.generation_config)
        self._chats: dict[str, Chat] = {}
        self.chat(Params())
        # A model's own defaults (a repetition penalty, say) would reach the plain path and not the packed one.
        self.model.generation_config = transformers.GenerationConfig()
        self.config = self.model.config.get_text_config(decoder=True)
        self.context: int = getattr(self.config, "max_position_embeddings", None) or sys.maxsize
        self.packs = can_pack(self.model)
        self.room = room_for_states(self.model) if self.packs else 0
        self.prefixes = PrefixCache(self.model)
        self._adapters: dict[str, Lora] = {}
        self._in_training: dict[str, Lora] = {}
        self._lock = threading.RLock()

    def chat(self, params: Params) -> Chat:
        """Return the chat format under a model's settings."""
        arguments = params.extra.get("chat_template_kwargs") or {}
        if not isinstance(arguments, dict):
            raise InputError("`chat_template_kwargs` is not a mapping.", "Write it as `{reasoning_effort: low}`.")
        if (key := repr((params.thinking, arguments))) not in self._chats:
            self._chats[key] = Chat(self.source.name, self.tokenizer, self._end_tokens, params.thinking, arguments)
        return self._chats[key]

    def adapter(self, adapter: Adapter | None) -> Lora | None:
        if adapter is None:
            return None
        if adapter.hash in self._in_training:
            return self._in_training[adapter.hash]
        with self.using(None):
            lora = self._adapters.pop(adapter.hash, None) or read_adapter(adapter, self.model, self.source)
            self._adapters[adapter.hash] = lora
            if len(self._adapters) > _KEPT_ADAPTERS:
                del self._adapters[next(iter(self._adapters))]
            return lora

    @contextmanager
    def as_adapter(self, lora: Lora) -> Iterator[Adapter]:
        """Let requests name an adapter that is in training, while its weights stand still. No file is written."""
        hasher = hashlib.sha256(repr(sorted(lora.config.items())).encode())
        for tensor in lora.tensors:
            hasher.update(tensor.detach().cpu().contiguous().numpy().data)
        name = hasher.hexdigest()
        self._in_training[name] = replace(lora, hash=name)
        try:
            yield Adapter(name="the policy", hash=name, files={})
        finally:
            self._in_training.pop(name, None)

    @contextmanager
    def using(self, lora: Lora | None) -> Iterator[None]:
        """Have the model to oneself, with an adapter attached."""
        with self._lock, quiet(), noticing_full(self.source), lora.attached(self.model) if lora else nullcontext():
            yield


_loaded: WeakValueDictionary[tuple[Source, Placement], Base] = WeakValueDictionary()
_loading = threading.Lock()


def load_base(source: Source, placement: Placement) -> Base:
    with _loading:
        base = _loaded.get((source, placement))
        if base is None:
            base = Base(source, placement)
            if base.packs:
                speed_up(base.model)
            _loaded[source, placement] = base
        return base


def is_loaded(source: Source, placement: Placement) -> bool:
    return (source, placement) in _loaded


def _end_tokens(tokenizer: Any, generation: Any) -> list[int]:
    listed = generation.eos_token_id if isinstance(generation.eos_token_id, list) else [generation.eos_token_id]
    return [token for token in dict.fromkeys([tokenizer.eos_token_id, *listed]) if token is not None]
