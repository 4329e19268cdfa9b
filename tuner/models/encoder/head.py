"""The head: one linear layer from an embedding to a score for each option, scaled so that its confidence is honest."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

_FOLDS = 5
_PENALTY = 0.02
_SCALES = torch.logspace(-1.5, 1.5, 121)


@dataclass(frozen=True)
class Head:
    """A linear layer. Its outputs are the options of one decision after another."""

    weight: Tensor
    bias: Tensor

    def __call__(self, vectors: Tensor) -> Tensor:
        return functional.linear(vectors, self.weight, self.bias)

    def scaled(self, scales: Tensor) -> "Head":
        return Head(self.weight * scales[:, None], self.bias * scales)


def decide(scores: Tensor, sizes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Return each row's best option in each decision, and the probability that all of them are right."""
    best = [part.softmax(dim=1).max(dim=1) for part in scores.split(list(sizes), dim=1)]
    return torch.stack([b.indices for b in best], dim=1), torch.stack([b.values for b in best]).prod(dim=0)


def cross_entropy(scores: Tensor, picks: Tensor, sizes: Sequence[int]) -> Tensor:
    """Return the mean over rows of the loss of all their decisions."""
    parts = scores.split(list(sizes), dim=1)
    return torch.stack([functional.cross_entropy(part, picks[:, at]) for at, part in enumerate(parts)]).sum()


def fit_head(vectors: Tensor, picks: Tensor, sizes: Sequence[int]) -> Head:
    """Fit a logistic regression for each decision. `picks` has a row for each vector and a column for each decision."""
    # A model that was not trained for likeness puts all texts close together, so they are spread out first.
    centre = vectors.mean(dim=0)
    spread = (vectors - centre).norm(dim=1).mean().clamp(min=1e-6)
    rows = (vectors - centre) / spread
    weight = torch.zeros(sum(sizes), rows.shape[1], requires_grad=True)
    bias = torch.zeros(sum(sizes), requires_grad=True)
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=60, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        penalty = _PENALTY * (weight.square().sum() + bias.square().sum()) / (2 * len(rows))
        total = cross_entropy(functional.linear(rows, weight, bias), picks, sizes) + penalty
        total.backward()
        return total

    with torch.enable_grad():
        optimiser.step(loss)
    return Head(weight.detach() / spread, bias.detach() - weight.detach() @ centre / spread)


def out_of_fold(vectors: Tensor, picks: Tensor, sizes: Sequence[int]) -> Tensor:
    """Score each row by a head that was fitted without it. Rows with the same answer are spread over the folds."""
    order = torch.tensor(sorted(range(len(picks)), key=picks.tolist().__getitem__))
    folds = order.argsort() % _FOLDS
    scores = torch.zeros(len(picks), sum(sizes))
    for fold in folds.unique() if len(picks) > 1 else ():
        scores[folds == fold] = fit_head(vectors[folds != fold], picks[folds != fold], sizes)(vectors[folds == fold])
    return scores


def calibration(scores: Tensor, picks: Tensor, sizes: Sequence[int]) -> Tensor:
    """Find a factor for each decision's scores, under which confidence best predicts being right (temperature scaling).

    The rows must be new to whatever scored them. As in Platt's method, a few rows never prove certainty.
    """
    found = []
    for at, part in enumerate(scores.split(list(sizes), dim=1)):
        right = ((part.argmax(dim=1) == picks[:, at]) * len(picks) + 1) / (len(picks) + 2)
        sure = ((part * scale).softmax(dim=1).amax(dim=1).clamp(max=1 - 1e-6) for scale in _SCALES)
        found.append(_SCALES[torch.stack([functional.binary_cross_entropy(each, right) for each in sure]).argmin()])
    return torch.stack(found).repeat_interleave(torch.tensor(sizes))
