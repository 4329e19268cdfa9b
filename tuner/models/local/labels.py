"""Holds a reply to a closed set of labels, after any thinking that comes first."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


class LabelTree:
    """A closed set of replies, as a tree of tokens.

    Each label's tokens close with an end token, so a label that begins another is still a branch of its own.
    """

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
        """Return the tokens that may follow."""
        return self._next[tuple(path)]

    def settled(self, path: Sequence[int]) -> tuple[int, ...] | None:
        """Return all the tokens of the label, once there is only one that begins so."""
        below = self._below[tuple(path)]
        return below[0] if len(below) == 1 else None

    def label(self, tokens: Sequence[int]) -> str | None:
        return self._labels.get(tuple(tokens))

    def choices(self, tokens: Sequence[int]) -> list[tuple[int, ...]]:
        """List what was allowed at each token of a label, as far as the one that settled it."""
        open_paths = (tokens[:at] for at in range(len(tokens)) if not at or not self.settled(tokens[:at]))
        return [self.allowed(path) for path in open_paths]


@dataclass(frozen=True)
class Holding:
    """What a reply is held to: a label, and for a model that may think first, the tokens around its thinking."""

    tree: LabelTree
    opening: tuple[int, ...] = ()
    """Begins the thinking, if the prompt has not."""
    optional: bool = False
    """Whether the model may give its label in place of `opening`."""
    closing: tuple[int, ...] = ()
    """Ends thinking that the model does not end itself. Without it, there is no thinking."""
    gap: tuple[int, ...] = ()
    """Stands between the thinking and the label."""

    def label_start(self, reply: Sequence[int]) -> int | None:
        """Return where the label that ends this reply begins, if one does."""
        return next((at for at in range(len(reply) if self.closing else 1) if self.tree.label(reply[at:])), None)
