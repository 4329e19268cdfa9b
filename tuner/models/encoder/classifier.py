"""An encoder with a head, which gives answers, and the two files that a version keeps it in.

They have the names of a LoRA adapter's files. The head is always in them, and LoRA weights once it is fine-tuned.
"""

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import takewhile

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from tuner.core.adapters import CONFIG, WEIGHTS, config_bytes
from tuner.core.answers import AnswerSet, of_labels
from tuner.core.errors import InputError
from tuner.core.messages import Adapter, Reply, Request, Usage
from tuner.models.backend import Batch
from tuner.models.encoder.head import Head, decide
from tuner.models.encoder.model import Encoder
from tuner.models.encoder.names import name_scores
from tuner.models.local.lora import Lora, check_base, load_lora

_KEPT = 4


@dataclass(frozen=True)
class Classifier:
    """The answers that an encoder can give, with what was trained to choose among them."""

    answers: AnswerSet
    head: Head | None = None
    """Without one, the answer is the one whose name is nearest to the text."""
    lora: Lora | None = None

    def scores(self, encoder: Encoder, texts: Sequence[str]) -> Tensor:
        vectors = encoder.embed(texts, self.lora)
        return self.head(vectors) if self.head else name_scores(encoder, self.answers, vectors)


def write_classifier(classifier: Classifier, encoder: Encoder) -> dict[str, bytes]:
    """Return the files of a trained classifier. Equal weights give equal bytes."""
    head, lora, source = classifier.head, classifier.lora, encoder.source
    assert head
    config = (lora.config if lora else {}) | {
        "task_type": "FEATURE_EXTRACTION",
        "base_model_name_or_path": source.name,
        "revision": source.revision,
        "answers": classifier.answers.compact(),
    }
    tensors = {f"head.{name}": tensor for name, tensor in vars(head).items()} | (lora.weights if lora else {})
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    return {CONFIG: config_bytes(config), WEIGHTS: safetensors.torch.save(plain, metadata={"format": "pt"})}


def read_classifier(adapter: Adapter, encoder: Encoder) -> Classifier:
    try:
        config = json.loads(adapter.files[CONFIG].read_bytes())
        check_base(adapter, config, encoder.source)
        if "answers" not in config:
            raise ValueError("it has no head")
        answers = AnswerSet.model_validate(config["answers"])
        tensors = safetensors.torch.load(adapter.files[WEIGHTS].read_bytes())
        head = Head(*(tensors.pop(f"head.{part.name}") for part in fields(Head)))
        head.confidence(head(torch.ones(1, encoder.model.get_embedding_dimension())), answers.sizes)  # It must fit.
        with encoder.using(None):
            lora = replace(load_lora(encoder.network, config, tensors), hash=adapter.hash) if tensors else None
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"The adapter '{adapter.name}' cannot be used with '{encoder.source.name}': {error}.",
            "Use the model that it was trained on, or remove the adapter and train a new one.",
        ) from error
    return Classifier(answers, head, lora)


class Classifiers:
    """Answers requests with an encoder, and keeps the last few trained classifiers in memory."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._kept: dict[str, Classifier] = {}

    def trained(self, adapter: Adapter) -> Classifier:
        found = self._kept.get(adapter.hash) or read_classifier(adapter, self._encoder)
        self._kept = dict([*self._kept.items(), (adapter.hash, found)][-_KEPT:])
        return found

    def answer(self, requests: Sequence[Request]) -> Iterator[Batch]:
        """Answer requests, together where they share a classifier. Each is read from its last turn of the user's."""
        groups = defaultdict(list)
        for index, request in enumerate(requests):
            groups[request.adapter and request.adapter.hash, tuple(request.labels), id(request.answers)].append(index)
        for indexes in groups.values():
            replies = self._replies(requests[indexes[0]], [_text(requests[index]) for index in indexes])
            yield list(zip(indexes, replies, strict=True))

    def _replies(self, request: Request, texts: Sequence[str]) -> Iterator[Reply]:
        encoder, source = self._encoder, self._encoder.source
        classifier = self.trained(request.adapter) if request.adapter else _untrained(request, encoder)
        # A reply's time is what a new request would take, so a vector that is already known counts as it first did.
        saved = encoder.seconds_saved(texts, classifier.lora)
        answers, began = classifier.answers, time.perf_counter()
        scores = classifier.scores(encoder, texts)
        if request.labels:
            scores = scores.masked_fill(~torch.tensor(allowed_labels(request.labels, answers)), -math.inf)
        picks, head = decide(scores, answers.sizes).tolist(), classifier.head
        # How near a name is says little of the chance that it is right.
        confidences = head.confidence(scores, answers.sizes).tolist() if head else [None] * len(texts)
        seconds = (time.perf_counter() - began + saved) / len(texts)
        for picked, confidence, length in zip(picks, confidences, encoder.lengths(texts), strict=True):
            yield Reply(
                text=answers.spell(picked),
                confidence=confidence and round(confidence, 4),
                usage=Usage(calls=1, input_tokens=length),
                served_by=f"{source.name}@{source.revision[:12]}",
                seconds=seconds,
            )


def _untrained(request: Request, encoder: Encoder) -> Classifier:
    if not (request.labels or request.answers):
        raise InputError(
            f"{encoder.source.name} is an encoder: it picks labels for an agent, and cannot write text.",
            "An analyst, a judge or an application needs a model that writes text.",
        )
    return Classifier(request.answers or of_labels(request.labels))


def _text(request: Request) -> str:
    asked = takewhile(lambda message: message.role != "assistant", reversed(request.messages))
    return "\n".join(reversed([message.text for message in asked if message.role == "user"]))


def allowed_labels(labels: Sequence[str], answers: AnswerSet) -> list[bool]:
    """Tell for each label that the head has learnt whether the agent's `labels` still list it."""
    listed = {label.casefold() for label in labels}
    if not any(allowed := [label.casefold() in listed for label in answers.labels]):
        hint = "Remove `labels`, or remove the adapter and train a new one."
        raise InputError("The encoder has learnt none of the agent's `labels`.", hint)
    return allowed
