"""The head: kernel ridge regression from an embedding to a score for each option, with calibrated confidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

SHARPNESS = 3.0
"""A text counts `exp(SHARPNESS * (cosine - 1))` times towards the answer of a support row."""
_SHRINKAGE = 0.9
_RIDGE = 0.1
_MOST_SUPPORT = 2000
_SLOPES = torch.logspace(-1, 2, 91)
_OFFSETS = torch.linspace(-6, 0, 61)
"""None is above 0, since an option that ties with another is right at most half of the time."""


@dataclass(frozen=True)
class Head:
    """Scores the options of one decision after another, by how near a text is to the train texts that pick them."""

    centre: Tensor
    whitening: Tensor
    """Shrinks the directions in which texts with the same answer differ."""
    support: Tensor
    """The whitened embeddings of train texts."""
    weights: Tensor
    """What each of those adds to each option."""
    offsets: Tensor
    """For each decision. Its confidence is the sigmoid of this plus the best score's lead over the second best."""

    def __call__(self, vectors: Tensor) -> Tensor:
        return _kernel(functional.normalize((vectors - self.centre) @ self.whitening), self.support) @ self.weights

    def confidence(self, scores: Tensor, sizes: Sequence[int]) -> Tensor:
        """Return for each row the probability that the best option is right in every decision."""
        return (_margins(scores, sizes) + self.offsets).sigmoid().prod(dim=1)

    def calibrated(self, scores: Tensor, picks: Tensor, sizes: Sequence[int]) -> "Head":
        """Return the head whose confidence best predicts being right on these rows, by Platt scaling of the margin.

        The rows must be new to whatever scored them. No answer changes, and a few rows never prove certainty.
        """
        best = []
        for margin, right in zip(_margins(scores, sizes).T, (decide(scores, sizes) == picks).T, strict=True):
            wanted = torch.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2))
            tried = (slope * margin + _OFFSETS[:, None] for slope in _SLOPES)
            best.append(torch.stack([(functional.softplus(x) - wanted * x).mean(dim=1) for x in tried]).argmin())
        slopes, offsets = torch.unravel_index(torch.stack(best), (len(_SLOPES), len(_OFFSETS)))
        scales = _SLOPES[slopes].repeat_interleave(torch.tensor(sizes))
        return replace(self, weights=self.weights * scales, offsets=_OFFSETS[offsets])


def decide(scores: Tensor, sizes: Sequence[int]) -> Tensor:
    """Return each row's best option in each decision."""
    return torch.stack([part.argmax(dim=1) for part in scores.split(list(sizes), dim=1)], dim=1)


def fit_head(vectors: Tensor, picks: Tensor, sizes: Sequence[int]) -> Head:
    """Fit a head in closed form. `picks` has a row for each vector, and a column for each decision."""
    wanted = torch.cat([functional.one_hot(picks[:, at], size) for at, size in enumerate(sizes)], dim=1).double()
    centre = vectors.mean(dim=0)
    whitening = _whitening((vectors - centre).double(), wanted).float()
    rows = functional.normalize((vectors - centre) @ whitening)
    if len(rows) <= _MOST_SUPPORT:
        support, left, right = rows, _kernel(rows, rows).double() + _RIDGE * torch.eye(len(rows)), wanted
    else:  # Least squares on all rows, with the kernel centred on only some (Nyström's method).
        support = rows[_in_turns(picks)[:_MOST_SUPPORT]]
        left, right = _RIDGE * (_kernel(support, support).double() + _RIDGE * torch.eye(len(support))), torch.zeros(())
        for some, theirs in zip(rows.split(_MOST_SUPPORT), wanted.split(_MOST_SUPPORT), strict=True):
            near = _kernel(some, support).double()
            left, right = left + near.T @ near, right + near.T @ theirs
    return Head(centre, whitening, support, torch.linalg.solve(left, right).float(), torch.zeros(len(sizes)))


def out_of_fold(vectors: Tensor, picks: Tensor, sizes: Sequence[int], scored: Sequence[int]) -> Tensor:
    """Score each of the rows `scored` by a head that was fitted without it (cross-validation)."""
    rows = torch.tensor(scored)
    folds = by_answer(picks[rows]).argsort() % (10 if len(picks) <= _MOST_SUPPORT else 3)
    scores = torch.zeros(len(rows), sum(sizes))
    for fold in range(int(folds.max()) + 1):
        others = torch.ones(len(picks), dtype=torch.bool).index_fill(0, rows[folds == fold], False)
        if others.any():
            scores[folds == fold] = fit_head(vectors[others], picks[others], sizes)(vectors[rows[folds == fold]])
    return scores


def by_answer(picks: Tensor) -> Tensor:
    """Order the rows so that equal answers lie together. Every n-th is then a stratified sample."""
    return torch.argsort(picks.unique(dim=0, return_inverse=True)[1], stable=True)


def _in_turns(picks: Tensor) -> Tensor:
    """Order the rows with the answers taking turns, so that a common one does not crowd out a rare one."""
    sizes = picks.unique(dim=0, return_counts=True)[1]
    return by_answer(picks)[torch.cat([torch.arange(size) for size in sizes.tolist()]).argsort(stable=True)]


def _margins(scores: Tensor, sizes: Sequence[int]) -> Tensor:
    """Return the lead of the best option in each decision. One without a rival leads by far."""
    parts = (functional.pad(part, (0, 1), value=-1e3).topk(2).values for part in scores.split(list(sizes), dim=1))
    return torch.stack([best[:, 0] - best[:, 1] for best in parts], dim=1)


def _kernel(rows: Tensor, support: Tensor) -> Tensor:
    return (SHARPNESS * (rows @ support.T - 1)).exp()


def _whitening(centred: Tensor, wanted: Tensor) -> Tensor:
    """Invert the root of the covariance within an option, as a mean over decisions and shrunk towards the identity."""
    sums, decisions = wanted.T @ centred, wanted[0].sum()
    between = (sums.T / wanted.sum(dim=0).clamp(min=1)) @ sums / decisions
    within, identity = centred.T @ centred - between, torch.eye(centred.shape[1], dtype=centred.dtype)
    shrunk = (1 - _SHRINKAGE) * within / within.diagonal().mean().clamp(min=1e-9) + _SHRINKAGE * identity
    whitening: Tensor = torch.linalg.solve_triangular(torch.linalg.cholesky(shrunk), identity, upper=False).T
    return whitening
