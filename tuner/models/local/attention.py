"""Attention for many rows laid end to end as one sequence, behind a prefix that is held once.

The rest of the model treats each token alone, so it never sees padding. Keys and values are kept in tensors of
shape (layers, 2, key heads, tokens, head size), called states.
"""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AttentionInterface

_NAME = "tuner_packed"
_GROWTH = 64
_SLOTS = 16
_BAND = 96
_SHORT_PREFIX = 32
_BATCH_BYTES = 2 << 30
_CUDA_BATCH_BYTES = 16 << 30
"""There a batch that does not fit raises an error and is halved. Elsewhere it may get the process killed."""

# Each of these mixes tokens only through plain causal attention, and has a test against `generate`.
PACKED_ARCHITECTURES = (
    *("gemma", "granite", "llama", "mistral", "mixtral", "olmo2", "phi3", "qwen2", "qwen3", "qwen3_moe", "smollm3"),
)
_CAPACITY_BYTES = 1 << 30


def can_pack(model: Any) -> bool:
    """Whether the model takes the fast paths: it is of a proven architecture, and lies on one device."""
    if len(set(getattr(model, "hf_device_map", {}).values())) > 1 or model.device.type == "meta":
        return False
    config = model.config
    layers = getattr(config, "layer_types", None)
    full = set(layers) == {"full_attention"} if layers else getattr(config, "sliding_window", None) is None
    rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type", "default")
    # The other kinds of rope change with the longest row, which would let rows affect one another.
    return config.model_type in PACKED_ARCHITECTURES and full and rope in ("default", "linear", "llama3", "yarn")


class Prefill:
    """Reads prompts. Row i follows the first `shared[i]` tokens of the prefix with `lengths[i]` of its own.

    A long prompt is read alone and in pieces. `earlier` then holds, for each layer, the states of the pieces before.
    """

    def __init__(
        self, prefix: Tensor, shared: Sequence[int], lengths: Sequence[int], earlier: Sequence[Tensor] = ()
    ) -> None:
        self._prefix, self._earlier = prefix, earlier
        self._read = earlier[0].shape[2] if earlier else 0
        self._rows = [(start + self._read, length) for start, length in zip(shared, lengths, strict=True)]
        self._bands: list[tuple[int, slice, Tensor]] = []
        self.positions = [at for start, length in self._rows for at in range(start, start + length)]
        self.last = [end - 1 for end in accumulate(lengths)]
        self.states = prefix.new_empty(*prefix.shape[:3], sum(lengths), prefix.shape[4])

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        own = self.states[layer]
        own[0], own[1] = key, value
        heads, tokens, size = key.shape
        self._bands = self._bands or list(_bands(self._rows, len(query) // heads, query))
        outputs = query.new_empty(tokens, len(query), size)
        for shared, span, mask in self._bands:
            before = [self._prefix[layer, :, :, : shared - self._read], *self._earlier[layer : layer + 1]]
            seen = torch.cat([*before, own[:, :, span]], dim=2)
            asking = query[:, span].reshape(1, heads, -1, size)
            output = functional.scaled_dot_product_attention(asking, seen[:1], seen[1:], mask, scale=scale)
            outputs[span] = output.reshape(len(query), -1, size).transpose(0, 1)
        return outputs


class Decode:
    """Adds one token to every row. For each layer it holds the rows' own states, as (2, rows, key heads, tokens, size).

    A CPU is held up by reading those, so there each few slots are read only as far as their longest row. For that to
    pay, the longest rows come first. A short prefix is copied to every row, so that one fused kernel can do all.
    """

    def __init__(self, prefix: Tensor, shared: Sequence[int], lengths: Sequence[int]) -> None:
        layers, _, heads, tokens, size = prefix.shape
        short = tokens <= _SHORT_PREFIX
        self._prefix = prefix[:, :, :, :0] if short else prefix
        self._copied = list(shared) if short else [0] * len(shared)
        self._shared = [0] * len(shared) if short else list(shared)
        self._lengths = [copied + length for copied, length in zip(self._copied, lengths, strict=True)]
        self._together = _SLOTS if prefix.is_cpu else len(lengths)
        self._longest_prompt = max(self._lengths)
        self._own = [prefix.new_zeros(2, len(lengths), heads, self._longest_prompt + 16, size) for _ in range(layers)]
        for own, layer in zip(self._own, prefix[:, :, None, :, : max(self._copied)], strict=True):
            own[:, :, :, : layer.shape[3]] = layer  # What a row does not share is written over, or hidden.
        self.positions: list[int] = []
        self.last: list[int] = []

    def write(self, slots: Sequence[int], start: int, states: Tensor) -> None:
        """Store the states of part of a prompt, for each of the rows that have that prompt."""
        for own, layer in zip(self._own, states, strict=True):
            for slot in slots:
                own[:, slot].narrow(2, self._copied[slot] + start, layer.shape[2]).copy_(layer)

    def written(self, slot: int, length: int) -> list[Tensor]:
        return [own[:, slot].narrow(2, self._copied[slot], length) for own in self._own]

    def drop(self, slot: int) -> None:
        """Remove a row. The last one takes its slot, so that only one row's states are copied."""
        last, length = len(self._lengths) - 1, self._lengths[-1]
        if slot != last:
            for own in self._own:
                own[:, slot, :, :length] = own[:, last, :, :length]
        for values in (self._shared, self._lengths):
            values[slot] = values[last]
            values.pop()

    def begin_step(self) -> None:
        rows, width, device = len(self._lengths), max(self._lengths) + 1, self._prefix.device
        if width > self._own[0].shape[3]:
            more = max(_GROWTH, (width - self._longest_prompt) // 2)
            for layer, own in enumerate(self._own):  # One at a time, so that the states are never held twice.
                self._own[layer] = functional.pad(own[:, :rows], (0, 0, 0, more))
        self._slots = torch.arange(rows, device=device)
        self._ends = torch.tensor(self._lengths, device=device)
        unshared = torch.arange(self._prefix.shape[3]) >= torch.tensor(self._shared)[:, None]
        unwritten = torch.arange(width) > torch.tensor(self._lengths)[:, None]
        self._hidden = torch.cat([unshared, unwritten], dim=1)[:, None, None].to(device)
        self.positions = [shared + length for shared, length in zip(self._shared, self._lengths, strict=True)]
        self.last = list(range(rows))
        self._lengths = [length + 1 for length in self._lengths]
        parts = (slice(at, min(at + self._together, rows)) for at in range(0, rows, self._together))
        self._parts = [(slots, max(self._lengths[slots])) for slots in parts]
        if not self._prefix.shape[3]:
            mask = self._prefix.new_zeros(self._hidden.shape).masked_fill_(self._hidden, -torch.inf)
            self._masks = [mask[slots, :, :, :width].contiguous() for slots, width in self._parts]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        keys, values = self._own[layer]
        keys[self._slots, :, self._ends] = key.transpose(0, 1)
        values[self._slots, :, self._ends] = value.transpose(0, 1)
        (heads, rows, size), split = key.shape, self._prefix.shape[3]
        if not split:
            asking, fused = (
                query.transpose(0, 1).reshape(rows, heads, -1, size),
                functional.scaled_dot_product_attention,
            )
            parts = [
                fused(asking[slots], keys[slots, :, :width], values[slots, :, :width], mask, scale=scale)
                for (slots, width), mask in zip(self._parts, self._masks, strict=True)
            ]
            return torch.cat(parts).flatten(1, 2)
        prefix_keys, prefix_values = self._prefix[layer]
        asking = (query.transpose(0, 1) * scale).reshape(rows, heads, -1, size)
        scores = asking.new_empty(*asking.shape[:3], self._hidden.shape[3])
        # All rows meet the prefix in one product, so its keys are read once a step and not once a row.
        scores[..., :split] = torch.einsum("rhgs,hts->rhgt", asking, prefix_keys)
        for slots, width in self._parts:
            scores[slots, :, :, split : split + width] = asking[slots] @ keys[slots, :, :width].mT
        weights = scores.masked_fill_(self._hidden, -torch.inf).softmax(-1, dtype=torch.float32).to(query.dtype)
        own = [weights[slots, :, :, split : split + width] @ values[slots, :, :width] for slots, width in self._parts]
        output = torch.cat(own).add_(torch.einsum("rhgt,hts->rhgs", weights[..., :split], prefix_values))
        return output.flatten(1, 2)


@contextmanager
def by_layout(model: Any) -> Iterator[None]:
    """Make the model's `forward` take a `layout`, whose `attend` does the attention of every layer."""
    usual, model.config._attn_implementation = model.config._attn_implementation, _NAME
    try:
        yield
    finally:
        model.config._attn_implementation = usual


def run(model: Any, tokens: Sequence[int], layout: Prefill | Decode, *, logits: bool = True) -> Tensor:
    """Make one forward pass, and return the logits after each row's last token."""
    with by_layout(model):
        output = model(
            input_ids=torch.tensor([tokens], device=model.device),
            position_ids=torch.tensor([layout.positions], device=model.device),
            logits_to_keep=torch.tensor(layout.last if logits else [], dtype=torch.long, device=model.device),
            use_cache=False,
            layout=layout,
        )
    result: Tensor = output.logits[0]
    return result


def no_states(model: Any) -> Tensor:
    config = model.config
    size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    shape = (config.num_hidden_layers, 2, config.num_key_value_heads, 0, size)
    return torch.empty(shape, dtype=model.dtype, device=model.device)


def room_for_states(model: Any) -> int:
    """Return how many tokens a batch may hold."""
    layers, both, heads, _, size = no_states(model).shape
    most = _CUDA_BATCH_BYTES if model.device.type == "cuda" else _BATCH_BYTES
    return int(most // (layers * both * heads * size * model.dtype.itemsize))


def _bands(rows: Sequence[tuple[int, int]], groups: int, like: Tensor) -> Iterator[tuple[int, slice, Tensor]]:
    """Group short rows to attend together, each hidden from the others.

    Yields how much of the prefix they see, their tokens, and the mask.
    """
    start, waiting = 0, list(rows)
    while waiting:
        fitting = sum(total <= _BAND for total in accumulate(length for _, length in waiting)) or 1
        band, waiting = waiting[:fitting], waiting[fitting:]
        most, tokens = max(shared for shared, _ in band), sum(length for _, length in band)
        mask = like.new_full((tokens, most + tokens), -torch.inf)
        for (shared, length), end in zip(band, accumulate(length for _, length in band), strict=True):
            mask[end - length : end, :shared] = 0
            mask[end - length : end, most + end - length : most + end].triu_(1)
        yield most, slice(start, start + tokens), mask.repeat(groups, 1)
        start += tokens


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, scaling: float, layout: Any, **_: Any
) -> tuple[Tensor, None]:
    return layout.attend(module.layer_idx, query[0], key[0], value[0], scaling)[None], None


AttentionInterface.register(_NAME, _attend)


class PrefixCache:
    """Keeps the states of prompt prefixes. Each is computed in the same blocks, so a hit and a miss give the same bits.

    Otherwise a resumed run, whose cache is cold, could round differently and choose another token.
    """

    def __init__(self, model: Any, capacity: int = _CAPACITY_BYTES) -> None:
        self.block = 128 if model.device.type == "cpu" else 256
        self._model = model
        self._capacity = capacity
        self._blocks: OrderedDict[tuple[str, tuple[int, ...]], Tensor] = OrderedDict()

    def states(self, tokens: Sequence[int], adapter: str | None) -> Tensor:
        """Return a prefix's states, computing the blocks that are not kept.

        `adapter` identifies the attached adapter: empty for none, and None for one that is still changing.
        """
        empty = no_states(self._model)
        states = empty.new_empty(*empty.shape[:3], len(tokens), empty.shape[4])
        used = {}
        for start in range(0, len(tokens), self.block):
            end = min(start + self.block, len(tokens))
            key = (adapter or "", tuple(tokens[:end]))
            block = None if adapter is None else self._blocks.get(key)
            if block is None:
                layout = Prefill(states, [start], [end - start])
                run(self._model, tokens[start:end], layout, logits=False)
                block = layout.states
            states[:, :, :, start:end] = used[key] = block
        if adapter is not None:
            self._keep(used)
        return states

    def _keep(self, used: dict[tuple[str, tuple[int, ...]], Tensor]) -> None:
        # A prefix is evicted from its end, since more prompts share its start.
        for key in reversed(used):
            self._blocks[key] = used[key]
            self._blocks.move_to_end(key)
        size = sum(block.nbytes for block in self._blocks.values())
        while size > self._capacity:
            size -= self._blocks.popitem(last=False)[1].nbytes
