"""A loaded encoder, shared by every route and training that names it. Its own weights never change."""

import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import torch
from sentence_transformers import SentenceTransformer
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from tuner.models.local.loading import noticing_full, noticing_unloadable, quiet
from tuner.models.local.lora import Lora
from tuner.models.local.source import Source

_E5 = re.compile(r"(^|[/_-])e5([_-]|$)", re.IGNORECASE)
_TOKENS_AT_ONCE = 2048
_MOST_PADDING = 64
"""Tokens of padding in a batch. Beyond that, a second batch is cheaper."""
_KEPT_EMBEDDINGS = 50_000


class Encoder:
    """Turns texts into vectors of length 1, with the pooling that the model's own files ask for."""

    def __init__(self, source: Source, device: str) -> None:
        self.source = source
        with quiet(), noticing_unloadable(source, "an encoder that sentence-transformers can load"):
            self.model: Any = SentenceTransformer(
                str(source.folder), device=device, local_files_only=True, model_kwargs={"dtype": torch.float32}
            )
        self.model.eval().requires_grad_(False)
        # E5 models were trained with this prefix, and most of them do not say so in their files.
        own = self.model.prompts.get(self.model.default_prompt_name)
        self.prefix: str = own or ("query: " if _E5.search(source.name) else "")
        self.longest: int = self.model.max_seq_length
        """The most tokens that it reads of a text."""
        self._afresh: dict[tuple[str | None, tuple[str, ...]], dict[str, Tensor]] = {}
        self._known: dict[tuple[str | None, str], Tensor] = {}
        self._seconds: dict[tuple[str | None, str], float] = {}
        self._lock = threading.RLock()

    @property
    def network(self) -> Any:
        """The transformers model inside, which adapters are attached to."""
        return self.model[0].auto_model

    @contextmanager
    def using(self, lora: Lora | None) -> Iterator[None]:
        """Have the model to oneself, with an adapter attached."""
        with self._lock, quiet(), noticing_full(self.source), lora.attached(self.network) if lora else nullcontext():
            yield

    def embed(self, texts: Sequence[str], lora: Lora | None = None, *, afresh: bool = False) -> Tensor:
        """Return a row for each text, on the CPU. A text that is too long for the model is read from its start.

        A vector's last bits depend on the batch that it was in. With `afresh` they follow from these texts alone,
        whatever was embedded before.
        """
        mark = lora.hash if lora else None
        with self.using(lora), torch.no_grad():
            if afresh:
                found = self._afresh.get((mark, tuple(texts)), {})
            else:
                found = {text: self._known[mark, text] for text in texts if (mark, text) in self._known}
            began = time.perf_counter()
            if missing := [text for text in dict.fromkeys(texts) if text not in found]:
                found |= zip(missing, self.forward(missing).cpu(), strict=True)
            if missing and (lora is None or mark):  # An adapter that is in training has no hash.
                if len(self._known) > _KEPT_EMBEDDINGS:
                    self._known, self._afresh, self._seconds = {}, {}, {}
                self._known |= {(mark, text): found[text] for text in missing}
                each = (time.perf_counter() - began) / len(missing)
                self._seconds |= {(mark, text): each for text in missing}
                self._afresh |= {(mark, tuple(texts)): found} if afresh else {}
        return torch.stack([found[text] for text in texts])

    def seconds_saved(self, texts: Sequence[str], lora: Lora | None) -> float:
        """Return the time that `embed` will save on these texts, because it has their vectors already."""
        return sum(self._seconds.get((lora.hash if lora else None, text), 0.0) for text in set(texts))

    def forward(self, texts: Sequence[str]) -> Tensor:
        """Run the model on texts, in batches of like length. The caller is `using` it."""
        lengths, vectors = self.lengths(texts), []
        batches = list(_by_length(lengths))
        # For many tokens, what the gradient needs is computed again in place of being kept, to bound the memory.
        recomputes = torch.is_grad_enabled() and sum(lengths) > _TOKENS_AT_ONCE
        run = partial(checkpoint, self._pooled, use_reentrant=False) if recomputes else self._pooled
        for batch in batches:
            features = self.model.preprocess([texts[at] for at in batch], prompt=self.prefix or None)
            placed = {key: v.to(self.model.device) if isinstance(v, Tensor) else v for key, v in features.items()}
            vectors.append(run(placed))
        order = torch.tensor([at for batch in batches for at in batch]).argsort()
        return torch.nn.functional.normalize(torch.cat(vectors)[order])

    def _pooled(self, features: dict[str, Any]) -> Any:
        return self.model(dict(features))["sentence_embedding"]

    def lengths(self, texts: Sequence[str]) -> list[int]:
        """Count the tokens that the model reads of each text."""
        with self._lock:
            prefixed = [self.prefix + text for text in texts]
            tokens = self.model.tokenizer(prefixed, truncation=True, max_length=self.longest)
        return list(map(len, tokens["input_ids"]))


def _by_length(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Group the places of texts into batches that need little padding."""
    batch: list[int] = []
    padding = 0
    for at in sorted(range(len(lengths)), key=lambda at: -lengths[at]):
        longest = lengths[batch[0] if batch else at]
        padding += longest - lengths[at]
        if batch and (padding > _MOST_PADDING or longest * (len(batch) + 1) > _TOKENS_AT_ONCE):
            yield batch
            batch, padding = [], 0
        batch.append(at)
    yield batch


_loaded: WeakValueDictionary[tuple[Source, str], Encoder] = WeakValueDictionary()
_loading = threading.Lock()


def load_encoder(source: Source, device: str) -> Encoder:
    """Load an encoder, or return the one that is in memory already."""
    with _loading:
        if (encoder := _loaded.get((source, device))) is None:
            encoder = _loaded[source, device] = Encoder(source, device)
        return encoder
