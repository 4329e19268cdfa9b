"""A closed set of replies, as a tree of tokens."""

from collections import defaultdict
from collections.abc import Mapping, Sequence


class LabelTree:
    """Each label's tokens close with an end token, so a label that begins another is still a branch of its own."""

    def __init__(self, spelt: Mapping[str, Sequence[int]]) -> None:
        self._labels = {tuple(tokens): label for label, tokens in spelt.items()}
        self._below: defaultdict[tuple[int, ...], list[tuple[int, ...]]] = defaultdict(list)
        for tokens in self._labels:
            for at in range(len(tokens) + 1):
                self._below[tokens[:at]].append(tokens)
        self._next = {
            path: tuple(sorted({tokens[len(path)] for tokens in below if len(tokens) > len(path)}))
            for path, below in self._below.items()
        }

    def allowed(self, path: Sequence[int]) -> tuple[int, ...]:
        """The tokens that may follow."""
        return self._next[tuple(path)]

    def settled(self, path: Sequence[int]) -> tuple[int, ...] | None:
        """All the tokens of the label, once there is only one that begins so."""
        below = self._below[tuple(path)]
        return below[0] if len(below) == 1 else None

    def label(self, tokens: Sequence[int]) -> str | None:
        return self._labels.get(tuple(tokens))

    def choices(self, tokens: Sequence[int]) -> list[tuple[int, ...]]:
        """What was allowed at each token of a label, as far as the one that settled it."""
        open_paths = (tokens[:at] for at in range(len(tokens)) if not at or not self.settled(tokens[:at]))
        return [self.allowed(path) for path in open_paths]
