"""Zero-shot answers: without a head, an encoder picks the option whose name is nearest to the text."""

import re
from collections import defaultdict

from torch import Tensor

from tuner.core.answers import AnswerSet, Choice
from tuner.core.case import as_text
from tuner.models.encoder.model import Encoder


def in_words(*parts: object) -> str:
    """Spell a name such as `card_arrival` or `cardArrival` as words."""
    return re.sub(r"[_\s]+|(?<=[a-z])(?=[A-Z])", " ", " ".join(map(as_text, parts))).strip()


def name_scores(encoder: Encoder, answers: AnswerSet, vectors: Tensor) -> Tensor:
    """Score each option of each decision by the likeness of its name to each text.

    "Not X" is about as near to a text as "X". So of a list, or of flags that stand side by side, the nearest is chosen.
    """
    names: list[str] = []
    flags: dict[tuple[str | None, ...], list[tuple[int, int]]] = defaultdict(list)
    for choice in answers.choices:
        if choice.many:
            flags[(*choice.path, None)] += [
                (len(names) + 2 * n, len(names) + 2 * n + 1) for n in range(len(choice.values))
            ]
        elif choice.path and choice.sizes == [2] and all(isinstance(value, bool) for value in choice.values):
            flags[tuple(choice.path[:-1])] += [(len(names), len(names) + 1)]
        names += _names(choice)
    scores = vectors @ encoder.embed(names).T
    for pairs in flags.values():
        if len(pairs) > 1:
            no, yes = map(list, zip(*pairs, strict=True))
            scores[:, no] = scores[:, yes].amax(dim=1, keepdim=True) - 1e-6
    return scores


def _names(choice: Choice) -> list[str]:
    field = choice.path[-1:]
    if choice.many:
        return [name for value in choice.values for name in (in_words("not", value), in_words(value))]
    named = (
        in_words(*([] if value else ["not"]), *field) if isinstance(value, bool) else in_words(value, *field)
        for value in choice.values
    )
    return [*named, *[in_words("no", *field)] * choice.optional]
