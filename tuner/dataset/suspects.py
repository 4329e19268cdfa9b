"""Finds cases whose label is probably wrong.

Each case is compared, as a TF-IDF vector, with the centre of every label's other cases. It is suspect by how much
nearer it lies to another label than to its own.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from tuner.core.case import Case
from tuner.core.record import Record
from tuner.dataset.similar import words

DOUBT = 0.5
"""From this score on, a label is more likely wrong than right."""
_FEWEST = 4
"""An answer counts as a label if this many cases have it."""
_STEM = 4

Vector = dict[str, float]


class Suspect(Record):
    """A case whose text fits another label better than its own."""

    id: str
    text: str
    label: str
    likelier: str
    score: float
    """1 if the text has nothing in common with its label's other cases, and 0 if no label fits it better."""


def suspects(cases: Iterable[Case]) -> list[Suspect]:
    """Return the cases that another label fits better, the most suspect first.

    There are none if answers do not repeat, or if the words predict the labels no better than chance.
    """
    answered = [(case, (case.answer or "").strip().casefold()) for case in cases if case.answer]
    sizes = Counter(label for _, label in answered)
    labelled = [(case, label) for case, label in answered if sizes[label] >= _FEWEST]
    spelling = {label: case.answer or "" for case, label in labelled}
    if len(spelling) < 2:
        return []
    vectors = _vectors([case.text for case, _ in labelled])
    centres = _Centres(vectors, [label for _, label in labelled])
    found = []
    for (case, label), vector in zip(labelled, vectors, strict=True):
        nearness = centres.nearness(vector, label)
        own = nearness.pop(label, 0.0)
        if nearness and (best := nearness[rival := max(nearness, key=nearness.__getitem__)]) > own:
            score = round((best - own) / (best + centres.SMOOTHING), 4)
            found.append(
                Suspect(id=case.id, text=case.text, label=case.answer or "", likelier=spelling[rival], score=score)
            )
    if len(labelled) - len(found) <= len(labelled) / len(spelling):
        return []
    return sorted(found, key=lambda suspect: (-suspect.score, suspect.id))


def doubtful(cases: Iterable[Case]) -> set[str]:
    """Return the ids that a lever should neither show as examples nor give extra weight."""
    return {suspect.id for suspect in suspects(cases) if suspect.score >= DOUBT}


def told_by_words(cases: Sequence[Case]) -> float:
    """Return how well words alone tell these cases' answers: 1 if always, and 0 if no better than chance.

    It is the mean over the labels of the share of their cases that lie nearest to their own centre.
    """
    labels = [(case.answer or "").strip().casefold() for case in cases]
    vectors, sizes = _vectors([case.text for case in cases]), Counter(labels)
    centres, right = _Centres(vectors, labels), 0.0
    for label, vector in zip(labels, vectors, strict=True):
        nearness = centres.nearness(vector, label)
        right += (nearness.pop(label) > max(nearness.values(), default=0)) / sizes[label]
    return (right - 1) / (len(sizes) - 1) if len(sizes) > 1 else 0.0


def _vectors(texts: Sequence[str]) -> list[Vector]:
    bags = []
    for text in texts:
        tokens = words(text)
        bags.append(sorted({*tokens, *(f"{token[:_STEM]}-" for token in tokens), *map(" ".join, pairwise(tokens))}))
    spread = Counter(feature for bag in bags for feature in bag)
    weights = {feature: math.log(len(bags) / number) for feature, number in spread.items()}
    vectors = []
    for bag in bags:
        length = math.sqrt(sum(weights[feature] ** 2 for feature in bag)) or 1
        vectors.append({feature: weights[feature] / length for feature in bag})
    return vectors


class _Centres:
    SMOOTHING = 0.1
    """Keeps a text that is like no label from looking sure."""

    def __init__(self, vectors: Sequence[Vector], labels: Sequence[str]) -> None:
        self._sums: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for vector, label in zip(vectors, labels, strict=True):
            for feature, weight in vector.items():
                self._sums[feature][label] += weight
        self._squares: dict[str, float] = defaultdict(float)
        for sums in self._sums.values():
            for label, total in sums.items():
                self._squares[label] += total**2

    def nearness(self, vector: Vector, own: str) -> dict[str, float]:
        """Return the vector's cosine with each label's centre, after taking it out of its own."""
        products: dict[str, float] = defaultdict(float)
        for feature, weight in vector.items():
            for label, total in self._sums[feature].items():
                products[label] += weight * total
        itself = sum(weight**2 for weight in vector.values())
        rest = self._squares[own] - 2 * products[own] + itself
        found = {label: product / math.sqrt(self._squares[label] or 1) for label, product in products.items()}
        found[own] = (products[own] - itself) / math.sqrt(rest) if rest > 1e-9 else 0.0
        return found
