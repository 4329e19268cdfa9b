"""Choosing each row's next token. A row's draws come from its own generator, whatever else is in the batch."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from tuner.core.errors import TunerError
from tuner.models.local.row import Row


def advance(rows: Sequence[Row], logits: Tensor) -> None:
    """Append a token to every row, from `logits` of shape (rows, vocabulary)."""
    logits = held(logits.float(), [row.allowed for row in rows])
    tokens = logits.max(-1).indices
    for at, row in enumerate(rows):
        params = row.request.params
        if params.temperature:
            tokens[at] = _draw(logits[at], params.temperature, params.top_p or 1, row.random.random())
    logprobs = logits.log_softmax(-1).gather(1, tokens[:, None])[:, 0]
    for row, token, logprob in zip(rows, tokens.tolist(), logprobs.tolist(), strict=True):
        if math.isnan(logprob):
            raise TunerError("The model's output is not a number.", "Set `dtype: float32`, and check its adapter.")
        row.append(token, logprob)


def held(logits: Tensor, allowed: Sequence[Sequence[int] | None]) -> Tensor:
    """Each row of `logits` with only its allowed tokens left. None allows all."""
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
