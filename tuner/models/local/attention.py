"""Attention for many rows laid end to end as one sequence, behind a prefix that is held once.

The rest of the model treats each token alone, so it never sees padding. Keys and values are kept in tensors of
shape (layers, 2, key heads, tokens, head size), called states.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AttentionInterface

_NAME = "tuner_packed"
_GROWTH = 32

# Each of these mixes tokens only through plain causal attention, and has a test against `generate`.
PACKED_ARCHITECTURES = ("gemma", "granite", "llama", "mistral", "olmo2", "phi3", "qwen2", "qwen3", "smollm3")


def can_pack(config: Any) -> bool:
    layers = getattr(config, "layer_types", None)
    full = set(layers) == {"full_attention"} if layers else getattr(config, "sliding_window", None) is None
    rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type", "default")
    # The other kinds of rope change with the longest row, which would let rows affect one another.
    return config.model_type in PACKED_ARCHITECTURES and full and rope in ("default", "linear", "llama3", "yarn")


class Prefill:
    """Reads prompts. Row i follows the first `shared[i]` tokens of the prefix with `lengths[i]` of its own."""

    def __init__(self, prefix: Tensor, shared: Sequence[int], lengths: Sequence[int]) -> None:
        self._prefix = prefix
        self._spans = list(zip(shared, lengths, accumulate(lengths), strict=True))
        self._masks: list[Tensor] = []
        self.positions = [at for start, length, _ in self._spans for at in range(start, start + length)]
        self.last = [end - 1 for _, _, end in self._spans]
        self.states = prefix.new_empty(*prefix.shape[:3], sum(lengths), prefix.shape[4])

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        own = self.states[layer]
        own[0], own[1] = key, value
        heads, _, size = key.shape
        groups = len(query) // heads
        self._masks = self._masks or [_causal(shared, length, groups, query) for shared, length, _ in self._spans]
        outputs = []
        for (shared, length, end), mask in zip(self._spans, self._masks, strict=True):
            seen = torch.cat([self._prefix[layer, :, :, :shared], own[:, :, end - length : end]], dim=2)
            asking = query[:, end - length : end].reshape(1, heads, groups * length, size)
            output = functional.scaled_dot_product_attention(asking, seen[:1], seen[1:], mask, scale=scale)
            outputs.append(output.reshape(-1, length, size).transpose(0, 1))
        return torch.cat(outputs)


class Decode:
    """Adds one token to every row. It holds the rows' own states, as (layers, 2, rows, key heads, tokens, size)."""

    def __init__(self, prefix: Tensor, shared: Sequence[int], states: Sequence[Tensor]) -> None:
        self._prefix = prefix
        self._shared = list(shared)
        self._lengths = [state.shape[3] for state in states]
        layers, _, heads, _, size = prefix.shape
        self._own = prefix.new_zeros(layers, 2, len(states), heads, max(self._lengths) + 8, size)
        for slot, state in enumerate(states):
            self._own[:, :, slot, :, : state.shape[3]] = state
        self.positions: list[int] = []
        self.last: list[int] = []

    def drop(self, slot: int) -> None:
        """The last row takes the slot, so that only one row's states are copied."""
        last = len(self._lengths) - 1
        if slot != last:
            self._own[:, :, slot] = self._own[:, :, last]
        for values in (self._shared, self._lengths):
            values[slot] = values[last]
            values.pop()

    def begin_step(self) -> None:
        rows, width, device = len(self._lengths), max(self._lengths) + 1, self._own.device
        if width > self._own.shape[4]:
            self._own = functional.pad(self._own[:, :, :rows], (0, 0, 0, max(_GROWTH, width // 4)))
        self._live = self._own[:, :, :rows, :, :width]
        self._slots = torch.arange(rows, device=device)
        self._ends = torch.tensor(self._lengths, device=device)
        unshared = torch.arange(self._prefix.shape[3]) >= torch.tensor(self._shared)[:, None]
        unwritten = torch.arange(width) > torch.tensor(self._lengths)[:, None]
        self._hidden = torch.cat([unshared, unwritten], dim=1)[:, None].to(device)
        self.positions = [shared + length for shared, length in zip(self._shared, self._lengths, strict=True)]
        self.last = list(range(rows))
        self._lengths = [length + 1 for length in self._lengths]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        keys, values = self._live[layer]
        prefix_keys, prefix_values = self._prefix[layer]
        keys[self._slots, :, self._ends] = key.transpose(0, 1)
        values[self._slots, :, self._ends] = value.transpose(0, 1)
        heads, rows, size = key.shape
        asking = (query * scale).unflatten(0, (heads, -1)).transpose(1, 2)
        # All rows meet the prefix in one product, so its keys are read once a step and not once a row.
        on_prefix = (asking.flatten(1, 2) @ prefix_keys.mT).unflatten(1, asking.shape[1:3])
        on_own = (asking.transpose(0, 1) @ keys.mT).transpose(0, 1)
        scores = torch.cat([on_prefix, on_own], dim=-1).masked_fill_(self._hidden, -torch.inf)
        weights = scores.softmax(-1, dtype=torch.float32).to(query.dtype)
        split = prefix_keys.shape[1]
        from_prefix = (weights[..., :split].flatten(1, 2) @ prefix_values).unflatten(1, asking.shape[1:3])
        from_own = weights[..., split:].transpose(0, 1) @ values
        output: Tensor = from_own + from_prefix.transpose(0, 1)
        return output.reshape(rows, -1, size)


def run(model: Any, tokens: Sequence[int], layout: Prefill | Decode, *, logits: bool = True) -> Tensor:
    """One forward pass, which gives the logits after each row's last token."""
    usual = model.config._attn_implementation
    model.config._attn_implementation = _NAME
    try:
        output = model(
            input_ids=torch.tensor([tokens], device=model.device),
            position_ids=torch.tensor([layout.positions], device=model.device),
            logits_to_keep=torch.tensor(layout.last if logits else [], dtype=torch.long, device=model.device),
            use_cache=False,
            layout=layout,
        )
    finally:
        model.config._attn_implementation = usual
    result: Tensor = output.logits[0]
    return result


def no_states(model: Any) -> Tensor:
    config = model.config
    size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    shape = (config.num_hidden_layers, 2, config.num_key_value_heads, 0, size)
    return torch.empty(shape, dtype=model.dtype, device=model.device)


def _causal(shared: int, length: int, groups: int, like: Tensor) -> Tensor:
    return like.new_full((length, shared + length), -torch.inf).triu_(shared + 1).repeat(groups, 1)


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, scaling: float, layout: Any, **_: Any
) -> tuple[Tensor, None]:
    return layout.attend(module.layer_idx, query[0], key[0], value[0], scaling)[None], None


AttentionInterface.register(_NAME, _attend)
