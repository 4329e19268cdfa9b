"""Running a batch of rows to their ends: packed where the architecture allows, or else by `generate`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from tuner.core.errors import TunerError
from tuner.models.local.attention import Decode, Prefill, run
from tuner.models.local.base import Base
from tuner.models.local.chat import common_length
from tuner.models.local.lora import Lora
from tuner.models.local.row import Row, choose_prefix

_PREFILL_TOKENS = 512
_PIECE_TOKENS = 256
"""Of a prompt that is read in pieces. The mask of a piece has that many rows, and a column for each earlier token."""


def decode(base: Base, rows: Sequence[Row], lora: Lora | None) -> None:
    with base.using(lora), torch.inference_mode():
        if base.packs:
            _decode_packed(base, rows, lora.hash if lora else "")
        else:
            for row in rows:
                _decode_plain(base, row)


def _decode_packed(base: Base, rows: Sequence[Row], adapter: str | None) -> None:
    tokens = choose_prefix([row.prompt for row in rows], base.prefixes.block)
    prefix = base.prefixes.states(tokens, adapter)
    for row in rows:
        row.shared = common_length(tokens, row.prompt[:-1])
    live = sorted(rows, key=lambda row: row.shared - len(row.prompt))
    layout = Decode(prefix, [row.shared for row in live], [len(row.prompt) - row.shared for row in live])
    _read_prompts(base.model, live, prefix, layout)
    while True:
        for slot in reversed(range(len(live))):
            if live[slot].finish:
                layout.drop(slot)
                live[slot] = live[-1]
                live.pop()
        if not live:
            return
        layout.begin_step()
        advance(live, run(base.model, [row.tokens[-1] for row in live], layout))


def _read_prompts(model: Any, rows: Sequence[Row], prefix: Tensor, into: Decode) -> None:
    """Give every row its first token, and store the states of its own part of the prompt.

    A prompt that several rows sample from is read once.
    """
    alike: dict[tuple[int, ...], list[int]] = {}
    for slot, row in enumerate(rows):
        alike.setdefault(tuple(row.prompt), []).append(slot)
    for chunk in _chunks([rows[slots[0]] for slots in alike.values()]):
        groups, lengths = [alike[tuple(row.prompt)] for row in chunk], [len(row.prompt) - row.shared for row in chunk]
        if lengths[0] > _PREFILL_TOKENS:
            logits = _read_in_pieces(model, chunk[0], prefix, into, groups[0])
        else:
            layout = Prefill(prefix, [row.shared for row in chunk], lengths)
            logits = run(model, [token for row in chunk for token in row.prompt[row.shared :]], layout)
            for slots, states in zip(groups, layout.states.split(lengths, dim=3), strict=True):
                into.write(slots, 0, states)
        readers = [(rows[slot], at) for at, slots in enumerate(groups) for slot in slots]
        advance([row for row, _ in readers], logits[[at for _, at in readers]])


def _read_in_pieces(model: Any, row: Row, prefix: Tensor, into: Decode, slots: Sequence[int]) -> Tensor:
    own = row.prompt[row.shared :]
    for start in range(0, len(own), _PIECE_TOKENS):
        piece = own[start : start + _PIECE_TOKENS]
        layout = Prefill(prefix, [row.shared], [len(piece)], into.written(slots[0], start))
        logits = run(model, piece, layout, logits=start + len(piece) == len(own))
        into.write(slots, start, layout.states)
    return logits


def _chunks(rows: Sequence[Row]) -> Iterator[list[Row]]:
    chunk: list[Row] = []
    size = 0
    for row in rows:
        length = len(row.prompt) - row.shared
        if chunk and size + length > _PREFILL_TOKENS:
            yield chunk
            chunk, size = [], 0
        chunk.append(row)
        size += length
    yield chunk


def _decode_plain(base: Base, row: Row) -> None:
    """Decode one row through `generate`, which manages the model's cache while the row chooses its tokens and end."""

    def choose(_: Tensor, scores: Tensor) -> Tensor:
        # On a GPU, `generate` may look at its stopping criteria a step late.
        if not row.finish:
            advance([row], scores)
        forced = torch.full_like(scores, -torch.inf)
        forced[0, row.tokens[-1]] = 0
        return forced

    def finished(tokens: Tensor, *_: object, **__: object) -> Tensor:
        return torch.tensor([row.finish is not None], device=tokens.device)

    prompt = torch.tensor([row.prompt], device=base.device)
    base.model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        max_new_tokens=row.limit,
        do_sample=False,
        logits_processor=[choose],
        stopping_criteria=[finished],
    )


def advance(rows: Sequence[Row], logits: Tensor) -> None:
    """Append a token to every row, from `logits` of shape (rows, vocabulary).

    A row's draws come from its own generator, whatever else is in the batch.
    """
    logits = held(logits.float(), [row.allowed for row in rows])
    tokens = logits.max(-1).indices
    for at, row in enumerate(rows):
        params = row.request.params
        if params.temperature:
            tokens[at] = _draw(logits[at], params.temperature, params.top_p or 1, row.random.random())
    logprobs = logits.log_softmax(-1).gather(1, tokens[:, None])[:, 0]
    for row, token, logprob in zip(rows, tokens.tolist(), logprobs.tolist(), strict=True):
        if math.isnan(logprob):
            raise TunerError(
                "The model's output is not a number (NaN).", "Set `dtype: float32`, and check its adapter."
            )
        row.append(token, logprob)


def held(logits: Tensor, allowed: Sequence[Sequence[int] | None]) -> Tensor:
    """Leave each row of `logits` with only its allowed tokens. None allows all."""
    if not (places := [(at, token) for at, tokens in enumerate(allowed) for token in tokens or ()]):
        return logits
    open_ = torch.tensor([tokens is None for tokens in allowed])[:, None].repeat(1, logits.shape[1])
    open_[torch.tensor(places).unbind(1)] = True
    return logits.masked_fill(~open_.to(logits.device), -torch.inf)


def _draw(logits: Tensor, temperature: float, top_p: float, uniform: float) -> int:
    weights = (logits.cpu().double() / temperature).softmax(-1)
    if top_p < 1:
        ranked, order = weights.sort(descending=True, stable=True)
        weights[order[ranked.cumsum(0) - ranked >= top_p]] = 0
    totals = weights.cumsum(0)
    return min(int(torch.searchsorted(totals, uniform * totals[-1], right=True)), len(totals) - 1)
