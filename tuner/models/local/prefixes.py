"""The keys and values of prompt prefixes, kept between batches and calls."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from tuner.models.local.attention import Prefill, no_states, run

_CAPACITY_BYTES = 1 << 30


class PrefixCache:
    """A prefix is always computed in the same blocks, so a hit and a miss give the same bits.

    Otherwise a resumed run, whose cache is cold, could round differently and choose another token.
    """

    def __init__(self, model: Any, capacity: int = _CAPACITY_BYTES) -> None:
        self.block = 128 if model.device.type == "cpu" else 256
        self._model = model
        self._capacity = capacity
        self._blocks: OrderedDict[tuple[str, tuple[int, ...]], Tensor] = OrderedDict()

    def states(self, tokens: Sequence[int], adapter: str | None) -> Tensor:
        """`adapter` identifies the attached adapter: empty for none, and None for one that is still changing."""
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
