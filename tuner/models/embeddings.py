"""Turning texts into vectors with an embedding model. Its calls are metered, retried and stored like any others."""

from base64 import b64decode
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tuner.core.errors import InputError, LimitError, OutsideError
from tuner.core.messages import Request
from tuner.core.protocols import Model

Vectors = NDArray[np.float32]
"""One row of length 1 for each text, so that the product of two rows is their cosine."""

BATCH = 64
LONGEST = 4000
"""How many characters of a text are embedded."""


def embed(model: Model, name: str, texts: Sequence[str], *, shared: bool = False) -> Vectors:
    """Embed texts in batches, with the model of that name. `shared` work is no part of one try's cost."""
    sent = [text[:LONGEST].strip() or "(empty)" for text in texts]  # Servers refuse an empty text.
    distinct, vectors = list(dict.fromkeys(sent)), dict[str, Vectors]()
    for start in range(0, len(distinct), BATCH):
        batch = distinct[start : start + BATCH]
        try:
            reply = model.complete(Request(model=name, messages=[], embed=batch, shared=shared))
        except LimitError as error:
            hint = "Set the embedding model's `context` to its size in tokens, and texts are cut to fit."
            raise InputError(f"A text is too long to embed. {error.message}", hint) from None
        vectors |= zip(batch, (np.frombuffer(b64decode(row), np.float32) for row in reply.vectors), strict=True)
    if len(set(map(len, vectors.values()))) > 1:
        raise OutsideError("The embedding model gave vectors of different sizes.")
    return normalised(np.stack([vectors[text] for text in sent])) if sent else np.zeros((0, 0), np.float32)


def normalised(rows: Vectors) -> Vectors:
    """Scale each row to length 1. A row of zeros stays as it is."""
    scaled: Vectors = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.float32(1e-30))
    return scaled
