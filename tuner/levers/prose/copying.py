"""Finding what was copied from a case into prose. What several cases share is the language of the task, and is free."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from tuner.core.case import Case, as_text

UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
_IDENTIFIER = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|\w+(?:-\w+)*")
_CAPITALISED = re.compile(r"(?<=[\w,] )(?<!\w)[^\W\d_]{3,}|(?<=Mr\. |Ms\. |Dr\. )[^\W\d_]{3,}")
_PHRASE = 6
_SHORTEST_INPUT = 3
_SHARED = 3

Phrase = tuple[str, ...]


@dataclass(frozen=True)
class Copy:
    """Something in an edit that belongs to a case."""

    case: str
    what: str
    text: str
    """For whoever wrote the edit. It is a case's text, so it is never recorded."""

    def __str__(self) -> str:
        return f"it copies {self.what} case {self.case}"


def find_copy(before: str, added: str, cases: Sequence[Case]) -> Copy | None:
    """Find the first thing in `added` that belongs to a case, and was not in the prose `before`."""
    return next(copies(before, added, cases), None)


def copies(before: str, added: str, cases: Sequence[Case]) -> Iterator[Copy]:
    for case in cases:
        if _is_code(case.id) and _mentions(added, case.id) and not _mentions(before, case.id):
            yield Copy(case.id, "the id of", case.id)
    old, new = _Text.of(before), _Text.of(added)
    texts = [(case, _Text.of(_text_of(case))) for case in cases]
    # A word that the edit spells in lower case is a common one, whatever a case did with it.
    fresh = new.words - old.words - {word for word in _WORD.findall(added) if word.islower()}
    marks = new.identifiers - old.identifiers
    for name in sorted({name for _, text in texts for name in (fresh & text.names) | (marks & text.identifiers)}):
        holders = [case for case, text in texts if name in text.words or name in text.identifiers]
        if _distinct(holders) == 1:
            yield Copy(holders[0].id, "a name or number from", name)
    written = new.phrases
    phrases = {phrase for _, text in texts for phrase in text.phrases & written if phrase not in old.line}
    short = (_joined(said) for case in cases if _is_short(said := _Text.of(case.text).line.split()))
    for phrase in sorted(phrases | {said for said in short if said in new.line and said not in old.line}):
        holders = [case for case, text in texts if phrase in text.line]
        if 0 < _distinct(holders) < _SHARED:
            yield Copy(holders[0].id, "the wording of", phrase.strip())


@dataclass(frozen=True)
class _Text:
    line: str
    """Its words, folded, with a space on both sides of each."""
    words: frozenset[str]
    names: frozenset[str]
    identifiers: frozenset[str]

    @property
    def phrases(self) -> set[str]:
        return set(map(_joined, _phrases(self.line.split())))

    @staticmethod
    @lru_cache(maxsize=8192)
    def of(text: str) -> "_Text":
        words = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
        names = frozenset(word.casefold() for word in _CAPITALISED.findall(text) if word.istitle())
        return _Text(_joined(words), frozenset(words), names, frozenset(_identifiers(text)))


def _distinct(cases: Sequence[Case]) -> int:
    """Count the cases, duplicates once, as far as the number that makes a thing shared."""
    twins: set[str] = set()
    for case in cases:
        twins.add(case.twin_key)
        if len(twins) == _SHARED:
            break
    return len(twins)


def _text_of(case: Case) -> str:
    parts = [*(message.text for message in case.messages if message.role != "system"), case.answer or ""]
    turns = case.setup.get("turns")
    parts += map(as_text, [*case.vars.values(), *(turns if isinstance(turns, list) else [])])
    return "\n".join([*parts, *(line.text for line in case.rubric)])


def _joined(words: Sequence[str]) -> str:
    return f" {' '.join(words)} "


def _span(word: str) -> int:
    """Say how many tokens like this one make a word. In a script without spaces, that is about two characters."""
    return 2 if len(word) == 1 and word >= "\u0e00" else 1


def _is_short(said: Sequence[str]) -> bool:
    return bool(said) and _SHORTEST_INPUT <= len(said) / _span(said[0]) < _PHRASE


def _phrases(words: Sequence[str]) -> Iterator[Phrase]:
    for start, word in enumerate(words):
        if (end := start + _PHRASE * _span(word)) <= len(words):
            yield tuple(words[start:end])


def _identifiers(text: str) -> set[str]:
    """Find addresses, order numbers and the like. A round number or a year is more likely a threshold than a name."""
    found = (mark.casefold() for mark in _IDENTIFIER.findall(text))
    return {mark for mark in found if "@" in mark or (len(re.findall(r"\d", mark)) >= 3 and _is_code(mark))}


def _is_code(text: str) -> bool:
    if text.isdecimal():
        return len(text) >= 4 and not re.fullmatch(r"\d+00|(19|20)\d\d", text)
    return len(text) >= 3 and bool(re.search(r"[\d_/-]", text))


def _mentions(text: str, id: str) -> bool:
    return id.lower() in text.lower() and bool(re.search(rf"(?<![\w-]){re.escape(id)}(?![\w-])", text, re.IGNORECASE))
