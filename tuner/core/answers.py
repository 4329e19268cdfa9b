"""The closed set of answers that an encoder chooses from: labels, or JSON whose fields each have a closed set."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import islice, pairwise
from typing import Any
from unicodedata import normalize

from pydantic import JsonValue

from tuner.core.errors import InputError
from tuner.core.record import Record
from tuner.core.text import clip

_ABSENT = object()
_NUMBER = re.compile(r"[-+$]?[\d.,:/-]+%?")
_LONGEST_NAME = 4
"""In words. What is longer reads as a sentence."""
_RARE_NAMES, _RARE_OTHERS = 0.8, 0.25
"""The most answers that may occur only once, as a share. It estimates how often the next answer will be a new one."""


class Choice(Record):
    """One part of an answer, with the values that it may take."""

    path: list[str] = []
    """The keys that lead to it. A plain label has none."""
    values: list[JsonValue]
    many: bool = False
    """It is a list of any number of the values, in their order."""
    optional: bool = False
    """It may be left out. A list is then left out when it is empty."""

    @property
    def sizes(self) -> list[int]:
        return [2] * len(self.values) if self.many else [len(self.values) + self.optional]

    def picks(self, value: Any) -> list[int]:
        """Number the options that make this value. Raises `ValueError` if it is outside the set."""
        known = list(map(_key, self.values))
        if not self.many:
            return [len(known) if value is _ABSENT and self.optional else known.index(_key(value))]
        if not isinstance(listed := [] if value is _ABSENT else value, list):
            raise ValueError("not a list")
        places = {known.index(_key(each)) for each in listed}
        return [int(place in places) for place in range(len(known))]

    def value(self, picks: Sequence[int]) -> Any:
        if not self.many:
            return [*self.values, _ABSENT][picks[0]]
        listed = [value for value, picked in zip(self.values, picks, strict=True) if picked]
        return _ABSENT if self.optional and not listed else listed


class Style(Record):
    """How the cases write their JSON, which matters where a reply is compared as text."""

    indent: int | None = None
    separators: tuple[str, str] | None = None
    ensure_ascii: bool = False

    def dumps(self, value: Any) -> str:
        return json.dumps(value, indent=self.indent, separators=self.separators, ensure_ascii=self.ensure_ascii)


class AnswerSet(Record):
    """All the answers that an encoder can give. Each is a row of decisions, and each decision picks one option."""

    choices: list[Choice]
    style: Style = Style()

    @property
    def labels(self) -> list[str]:
        """The answers, if they are plain labels and not JSON."""
        first = self.choices[0]
        return [] if first.path or first.many else list(map(str, first.values))

    @property
    def sizes(self) -> list[int]:
        """How many options each decision has."""
        return [size for choice in self.choices for size in choice.sizes]

    def picks(self, answer: str) -> list[int] | None:
        """Number the options that make an answer, or return None if it is outside the set."""
        whole = answer if self.labels else _parsed(answer)
        try:
            return [pick for choice in self.choices for pick in choice.picks(_at(whole, choice.path))]
        except ValueError:
            return None

    def spell(self, picks: Sequence[int]) -> str:
        """Write the answer that these options make."""
        left = iter(picks)
        whole: dict[str, Any] = {"": {}}
        for choice in self.choices:
            if (value := choice.value(list(islice(left, len(choice.sizes))))) is not _ABSENT:
                *above, last = "", *choice.path
                place = whole
                for key in above:
                    place = place.setdefault(key, {})
                place[last] = value
        return whole[""] if isinstance(whole[""], str) else self.style.dumps(whole[""])


def of_labels(labels: Sequence[str]) -> AnswerSet:
    return AnswerSet(choices=[Choice(values=list(labels))])


def closed_answers(answers: Sequence[str], labels: Sequence[str] = ()) -> AnswerSet:
    """Find the set that these answers come from, and raise `InputError` if they are open-ended.

    `labels` are those that the user has listed. The answers are then taken as labels, however rare each is.
    """
    texts = [answer.strip() for answer in answers]
    if labels:
        known = set(map(_key, labels))
        return of_labels([*labels, *_distinct([text for text in texts if _key(text) not in known])])
    parsed = list(map(_parsed, texts))
    if not (_are_objects(parsed) or _are_lists(parsed)):
        _require_closed(texts, len(texts), "The train answers")
        return of_labels(_distinct(texts))
    styles = [Style(), Style(separators=(",", ":")), Style(indent=2), Style(indent=4)]
    styles += [style.model_copy(update={"ensure_ascii": True}) for style in styles]
    sample = list(zip(texts, parsed, strict=True))[:200]
    style = max(styles, key=lambda style: sum(style.dumps(value) == text for text, value in sample))
    return AnswerSet(choices=list(_choices([], parsed, len(parsed))), style=style)


def _choices(path: list[str], values: Sequence[Any], total: int) -> Iterator[Choice]:
    """Yield the choices at and below a place, given its value in each of the `total` answers that has it."""
    what = f"The values of `{'.'.join(path)}` in the train answers" if path else "The lists in the train answers"
    if _are_objects(values):
        keys = [key for value in values for key in value]
        _require_closed(keys, max(total, len(keys)), "The keys in the train answers")
        for key in dict.fromkeys([*max(values, key=len), *keys]):
            yield from _choices([*path, key], [value[key] for value in values if key in value], total)
    elif _are_lists(values):
        items = [item for value in values for item in value]
        _require_closed(items, max(total, len(items)), what)
        optional = total - len(values) > sum(not value for value in values)
        yield Choice(path=path, values=_in_list_order(values), many=True, optional=optional)
    else:
        _require_closed(values, total, what)
        yield Choice(path=path, values=_distinct(values), optional=len(values) < total)


def _are_objects(values: Sequence[Any]) -> bool:
    return all(isinstance(value, dict) for value in values) and any(values)


def _are_lists(values: Sequence[Any]) -> bool:
    return all(isinstance(value, list) for value in values) and any(values)


def _require_closed(values: Sequence[Any], total: int, what: str) -> None:
    sizes = Counter(map(_key, values))
    rare = [str(value) for value in values if sizes[_key(value)] == 1]
    names = sum(len(text.split()) <= _LONGEST_NAME and not _NUMBER.fullmatch(text) for text in rare)
    if len(rare) > 2 and len(rare) > total * (_RARE_NAMES if 2 * names > len(rare) else _RARE_OTHERS):
        raise InputError(
            f"An encoder can only choose from a closed set of answers. {what} are open-ended: {len(rare):,} of "
            f"{len(values):,} occur only once, such as {clip(rare[0], 60)!r}.",
            "Use a model that writes text. If they are labels, add cases, or list them under the agent's `labels`.",
        )


def _distinct(values: Sequence[Any]) -> list[Any]:
    """Sort the values, each in its commonest spelling."""
    spellings = Counter(map(json.dumps, values))
    found = {_key(json.loads(text)): json.loads(text) for text, _ in reversed(spellings.most_common())}
    return [found[key] for key in sorted(found)]


def _in_list_order(lists: Sequence[list[Any]]) -> list[Any]:
    """Order the items as the lists do, if they agree, since a grader may compare lists in order."""
    items = {_key(item): item for item in _distinct([item for each in lists for item in each])}
    pairs = sorted({pair for each in lists for pair in pairwise(dict.fromkeys(map(_key, each)))})
    if any(first > second for first, second in pairs):
        sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(items, ()))
        for first, second in pairs:
            sorter.add(second, first)
        with suppress(CycleError):
            return [items[key] for key in sorter.static_order()]
    return list(items.values())


def _key(value: Any) -> str:
    """Return what two values share if they differ only in letter case, Unicode form or the space around them."""
    if isinstance(value, str):
        return f'"{normalize("NFC", value).strip().casefold()}'
    return "" if value is _ABSENT else json.dumps(value, sort_keys=True)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _at(value: Any, path: Sequence[str]) -> Any:
    for key in path:
        if value is not _ABSENT:
            if not isinstance(value, dict):
                raise ValueError("not an object")
            value = value.get(key, _ABSENT)
    return value
