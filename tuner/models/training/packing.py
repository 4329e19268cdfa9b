"""Examples laid out as one sequence in which a shared prefix appears once, and their log-probabilities."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention as attention

from tuner.models.local.base import Base
from tuner.models.local.decoding import held
from tuner.models.training.records import Example

ROOM = 512
"""How far a pack may grow past its first example. It bounds the memory of a backward pass."""
_BAND = 64
"""The fewest tokens that are worth a call of their own, on a CPU."""


class Pack:
    """A tree of tokens, where each sees only its ancestors: exactly what it would see in its own example."""

    def __init__(self, *, together: bool) -> None:
        self._together = together
        self.tokens: list[int] = []
        self._positions: list[int] = []
        self._children: dict[tuple[int, int], int] = {}
        self._paths: list[list[int]] = []
        self._askers: list[int] = []
        self._targets: list[int] = []
        self._choices: dict[int, tuple[int, ...] | None] = {}

    def growth(self, example: Example) -> int:
        tokens = _inputs(example)
        node = -1
        for at, token in enumerate(tokens):
            if (node, token) not in self._children:
                return len(tokens) - at
            node = self._children[node, token]
        return 0

    def add(self, example: Example) -> None:
        path: list[int] = []
        for at, token in enumerate(_inputs(example)):
            node = self._children.setdefault((path[-1] if path else -1, token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self._positions.append(at)
            path.append(node)
        self._paths.append(path)
        askers = path[len(example.prompt) - 1 :]
        self._askers += askers
        self._choices.update(zip(askers, example.choices or (), strict=False))
        self._targets += example.reply

    def logprobs(self, base: Base, temperature: float = 1, smoothing: float = 0, spelling: float = 0) -> Tensor:
        """Return the log-probability of every reply token, in the order that the examples were added.

        Where there were choices it is taken among them, and `smoothing` is the share of it that gives way to their
        mean. A `spelling` above 0 weighs all that holding to the choices would spare the model: keeping to them at
        all, and every other token.
        """
        askers, rows = torch.tensor(self._askers).unique(return_inverse=True)
        logits = self._logits(base, askers.to(base.device)).float() / temperature
        device, choices = logits.device, [self._choices.get(asker) for asker in askers.tolist()]
        rows, targets = rows.to(device), torch.tensor(self._targets, device=device)
        logprobs = held(logits, choices).log_softmax(-1)
        wanted = chosen = logprobs[rows, targets]
        if not self._choices:
            return wanted
        is_choice = torch.tensor([bool(tokens) for tokens in choices], device=device)[rows]
        if smoothing:
            open_ = logprobs.isfinite()
            means = logprobs.masked_fill(~open_, 0).sum(-1) / open_.sum(-1)
            wanted = wanted.lerp(means[rows], is_choice * smoothing)
        if not spelling:
            return wanted
        free = logits.log_softmax(-1)[rows, targets]
        return torch.where(is_choice, wanted + spelling * (free - chosen), spelling * free)

    def _logits(self, base: Base, askers: Tensor) -> Tensor:
        model, tokens = base.model, torch.tensor([self.tokens], device=base.device)
        if not self._together:  # There is one example, which ends with its askers. Some models give every logit.
            last: Tensor = model(input_ids=tokens, use_cache=False, logits_to_keep=len(askers)).logits[
                0, -len(askers) :
            ]
            return last
        groups = model.config.num_attention_heads // model.config.num_key_value_heads
        logits: Tensor = model(
            input_ids=tokens,
            position_ids=torch.tensor([self._positions], device=base.device),
            layout=Tree(self._paths, model.get_input_embeddings().weight, groups),
            logits_to_keep=askers,
            use_cache=False,
        ).logits[0]
        return logits


def pack(examples: Sequence[Example], *, together: bool, room: int = ROOM) -> Iterator[Pack]:
    """Group examples into packs, which run `by_layout` if `together`. For other architectures, each is alone."""
    current, limit = Pack(together=together), 0
    for example in examples:
        if current.tokens and (not together or len(current.tokens) + current.growth(example) > limit):
            yield current
            current = Pack(together=together)
        if not current.tokens:
            limit = current.growth(example) + room
        current.add(example)
    if current.tokens:
        yield current


def _inputs(example: Example) -> list[int]:
    return [*example.prompt, *example.reply[:-1]]


class Tree:
    """Attends over a tree of tokens, a few branches at a time, so that branches that cannot see each other never meet.

    `paths` lead from the root to each leaf. Tokens are numbered in the order that the paths first reach them.
    """

    def __init__(self, paths: Sequence[Sequence[int]], like: Tensor, groups: int) -> None:
        self._sizes = [len(paths[0])]
        self._views: list[tuple[Tensor, Tensor]] = []
        for band, span in _bands(paths, _BAND if like.is_cpu else math.inf):
            seen = torch.tensor(sorted(set(chain(*band))))
            on_path = torch.stack([torch.isin(seen, torch.tensor(path)) for path in band]).float()
            # A token comes after its ancestors, and shares a path with no other earlier token.
            sees = (on_path[:, -len(span) :].T @ on_path > 0) & (seen <= seen[-len(span) :, None])
            self._sizes.append(len(span))
            self._views.append((seen.to(like.device), torch.where(sees, 0.0, -torch.inf).repeat(groups, 1).to(like)))

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        (first, *queries), (heads, _, size) = query.split(self._sizes, dim=1), key.shape
        keys, values = (states[None, :, : first.shape[1]] for states in (key, value))
        outputs = [attention(first[None], keys, values, is_causal=True, scale=scale, enable_gqa=True)[0]]
        for asking, (seen, mask) in zip(queries, self._views, strict=True):
            keys, values = (states.index_select(1, seen)[None] for states in (key, value))
            output = attention(asking.reshape(1, heads, -1, size), keys, values, mask, scale=scale)
            outputs.append(output.reshape(asking.shape))
        return torch.cat([output.transpose(0, 1) for output in outputs])


def _bands(paths: Sequence[Sequence[int]], least: float) -> Iterator[tuple[list[Sequence[int]], range]]:
    """Yield the paths after the first, in runs, each with the tokens that it adds."""
    band: list[Sequence[int]] = []
    start = end = len(paths[0])
    for path in paths[1:]:
        if path[-1] >= end:
            band, end = [*band, path], path[-1] + 1
        if end - start >= least:
            yield band, range(start, end)
            band, start = [], end
    if band:
        yield band, range(start, end)
