"""How near texts are to each other: by an embedding model, or by TF-IDF over words and their pieces without one."""

import heapq
import math
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from tuner.core.case import fold
from tuner.core.config.settings import Settings
from tuner.core.protocols import Model

if TYPE_CHECKING:
    from tuner.models.embeddings import Vectors

_WORD = re.compile(r"\w+")
_PIECE = 4
_LONGEST = 4000
_COLUMNS = 4096


def vectors(texts: Sequence[str], settings: Settings, model: Model) -> "Vectors":
    """Turn texts into rows of length 1, by the `embeddings` model of tuner.yaml, or by TF-IDF if it names none.

    `model` reaches the models of tuner.yaml. TF-IDF rows can be compared only with those from the same call.
    """
    from tuner.models.embeddings import embed

    return embed(model, "embeddings", texts) if settings.embeddings else TextIndex(texts).matrix()


class EmbeddingIndex:
    """Ranks a fixed list of texts by the cosine of their embeddings with a query's. It embeds them on first use."""

    def __init__(self, texts: Sequence[str], name: str) -> None:
        self._texts, self._name = texts, name
        self._rows: Vectors | None = None
        self._lock = threading.Lock()

    def nearest(self, model: Model, query: str, count: int, without: Collection[int] = ()) -> list[int]:
        """List the numbers of the nearest texts, nearest first."""
        from tuner.models.embeddings import embed

        if not self._texts:
            return []
        with self._lock:
            if self._rows is None:
                self._rows = embed(model, self._name, self._texts, shared=True)
        return _best((self._rows @ embed(model, self._name, [query])[0]).tolist(), count, without)


class TextIndex:
    """Ranks a fixed list of texts by the cosine of their TF-IDF vectors with a query's."""

    def __init__(self, texts: Sequence[str]) -> None:
        bags = [_terms(text) for text in texts]
        holders = Counter(term for bag in bags for term in bag)
        self._size = len(texts)
        self._rarity = {term: math.log((1 + self._size) / (1 + n)) + 1 for term, n in holders.items()}
        self._postings: defaultdict[str, list[tuple[int, float]]] = defaultdict(list)
        for number, bag in enumerate(bags):
            for term, weight in self._vector(bag).items():
                self._postings[term].append((number, weight))

    def nearest(self, query: str, count: int, without: Collection[int] = ()) -> list[int]:
        """List the numbers of the nearest texts, nearest first."""
        scores = [0.0] * self._size
        for term, weight in self._vector(_terms(query)).items():
            for number, other in self._postings[term]:
                scores[number] += weight * other
        return _best(scores, count, without)

    def matrix(self) -> "Vectors":
        """Return a row for each text. To bound its size, only the commonest terms have a column."""
        import numpy as np

        from tuner.models.embeddings import normalised

        columns = heapq.nlargest(_COLUMNS, self._postings.values(), key=len)
        rows = np.zeros((self._size, len(columns)), np.float32)
        for column, postings in enumerate(columns):
            for number, weight in postings:
                rows[number, column] = weight
        return normalised(rows)

    def _vector(self, bag: Counter[str]) -> dict[str, float]:
        weights = {term: (1 + math.log(n)) * self._rarity[term] for term, n in bag.items() if term in self._rarity}
        length = math.hypot(*weights.values())
        return {term: weight / length for term, weight in weights.items()}


def _best(scores: Sequence[float], count: int, without: Collection[int]) -> list[int]:
    return heapq.nlargest(count, (n for n in range(len(scores)) if n not in without), key=scores.__getitem__)


def _terms(text: str) -> Counter[str]:
    terms: Counter[str] = Counter()
    for word in _WORD.findall(fold(text[:_LONGEST])):
        edged = f" {word} "
        # Scripts without spaces make one word of a phrase, and there two characters carry a meaning.
        width = _PIECE if max(word) < "\u0e00" else 2
        terms.update([edged, *(edged[n : n + width] for n in range(len(edged) - width + 1))])
    return terms
