"""A trained encoder as a plain sentence-transformers model, whose last modules are the head."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from sentence_transformers.base.modules import Dense, Normalize
from torch import Tensor, nn

from tuner.core.answers import AnswerSet, of_labels
from tuner.core.errors import TunerError
from tuner.core.messages import Adapter
from tuner.models.encoder.classifier import allowed_labels, read_classifier
from tuner.models.encoder.head import SHARPNESS, Head
from tuner.models.encoder.model import Encoder
from tuner.models.local.source import Source


def save_encoder(
    source: Source, adapter: Adapter, labels: Sequence[str], folder: Path
) -> tuple[AnswerSet, list[float]]:
    """Save the model with its adapter folded in, so that `encode` gives a score for each option of the returned set.

    The head's offsets come with the set. If the agent lists `labels`, the head keeps only those.
    """
    encoder = Encoder(source, "cpu")  # Not `load_encoder`: a shared one must not change.
    classifier, model = read_classifier(adapter, encoder), encoder.model
    assert classifier.head
    answers, head = classifier.answers, classifier.head
    if labels:
        allowed = allowed_labels(labels, answers)
        answers, head = of_labels([*compress(answers.labels, allowed)]), replace(head, weights=head.weights[:, allowed])
    with encoder.using(None), torch.no_grad():
        for layer in classifier.lora.layers.values() if classifier.lora else ():
            layer.merge(safe_merge=True)
        model.extend(_modules(head))
        if encoder.prefix:
            model.prompts["classification"], model.default_prompt_name = encoder.prefix, "classification"
        try:
            model.save(str(folder), create_model_card=False)
        except SafetensorError as error:  # Also what a full disk comes out as.
            raise TunerError(f"The encoder could not be written: {error}.", "Check the free space.") from error
    for weights in folder.rglob("*.safetensors"):  # As they are written, a server under another user cannot read them.
        shutil.copymode(folder / "modules.json", weights)
    return answers, head.offsets.tolist()


def _modules(head: Head) -> list[Any]:
    """Express the head in standard modules. ELU gives `exp(x) - 1` up to 0, and the last bias adds the 1 back."""

    def dense(weight: Tensor, bias: Tensor, activation: nn.Module | None = None) -> Any:
        given = {"init_weight": weight.contiguous(), "init_bias": bias, "activation_function": activation}
        return Dense(weight.shape[1], len(weight), **given)

    return [
        Normalize(),
        dense(head.whitening.T, -head.centre @ head.whitening),
        Normalize(),
        dense(SHARPNESS * head.support, torch.full((len(head.support),), -SHARPNESS), nn.ELU()),
        dense(head.weights.T, head.weights.sum(dim=0)),
    ]
