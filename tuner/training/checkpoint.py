"""The state of a training between two steps."""

import io
import pickle
from pathlib import Path

import torch
from torch import Tensor
from torch.optim import Optimizer

from tuner.storage.durable import write_atomic


class Checkpoint:
    """The weights, the optimiser and the losses so far. Training draws nothing at random after it has planned its
    batches, so the number of losses is all the random state there is."""

    def __init__(self, path: Path, weights: list[Tensor], optimiser: Optimizer) -> None:
        self._path = path
        self._weights = weights
        self._optimiser = optimiser

    def save(self, losses: list[float]) -> None:
        buffer = io.BytesIO()
        weights = [weight.detach() for weight in self._weights]
        torch.save({"weights": weights, "optimiser": self._optimiser.state_dict(), "losses": losses}, buffer)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(self._path, buffer.getvalue())

    def restore(self) -> list[float]:
        """The losses of the steps already taken. Without a readable checkpoint, none: they can be taken again."""
        try:
            state = torch.load(self._path, map_location="cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):
            return []
        with torch.no_grad():
            for weight, saved in zip(self._weights, state["weights"], strict=True):
                weight.copy_(saved)
        self._optimiser.load_state_dict(state["optimiser"])
        return list(state["losses"])
