"""The `weights` lever: a LoRA adapter, trained on verified replies or on rewards."""

from tuner.levers.weights.lever import WeightsLever

LEVER = WeightsLever
