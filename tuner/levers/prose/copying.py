"""Finding what was copied from a case into prose. What several cases share is the language of the task, and is free."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tuner.core.case import Case, as_text

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_IDENTIFIER = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|\w+(?:-\w+)*")
_CAPITALISED = re.compile(r"(?<=[\w,] )(?<!\w)[^\W\d_]{3,}|(?<=Mr\. |Ms\. |Dr\. )[^\W\d_]{3,}")
_PHRASE = 6
_SHORTEST_INPUT = 3
_SHARED = 3

Phrase = tuple[str, ...]


@dataclass(frozen=True)
class Copy:
    case: str
    what: str
    text: str
    """For whoever wrote the edit. It is a case's text, so it is never recorded."""

    def __str__(self) -> str:
        return f"it copies {self.what} case {self.case}"


def find_copy(before: str, added: str, cases: Sequence[Case]) -> Copy | None:
    """The first thing in `added` that belongs to a case, and was not in the prose `before`."""
    old, new = _words(before), _words(added)
    marks = _identifiers(added) - _identifiers(before)
    for case in cases:
        if _is_code(case.id) and _mentions(added, case.id) and not _mentions(before, case.id):
            return Copy(case.id, "the id of", case.id)
    phrases, fresh = set(_phrases(new)) - set(_phrases(old)), set(new) - set(old)
    line, old_line = _joined(new), _joined(old)
    holders: defaultdict[str, dict[str, str]] = defaultdict(dict)
    names: set[str] = set()
    wordings: set[str] = set()
    for case in cases:
        text = _text_of(case)
        words, said = _words(text), _words(case.text)
        shared = {" ".join(phrase) for phrase in phrases.intersection(_phrases(words))}
        if _is_short(said) and (whole := _joined(said)) in line and whole not in old_line:
            shared.add(whole.strip())
        own_marks = marks & _identifiers(text)
        wordings |= shared
        names |= own_marks | (fresh & {word.casefold() for word in _CAPITALISED.findall(text) if word.istitle()})
        for found in shared | own_marks | fresh.intersection(words):
            holders[found].setdefault(case.twin_key, case.id)
    # A word that the edit spells in lower case is a common one, whatever a case did with it.
    common = {word for word in _WORD.findall(added) if word.islower() and word.isalpha()}
    for found in sorted(names - common):
        if len(holders[found]) == 1:
            return Copy(min(holders[found].values()), "a name or number from", found)
    for found in sorted(wordings):
        if len(holders[found]) < _SHARED:
            return Copy(min(holders[found].values()), "the wording of", found)
    return None


def _text_of(case: Case) -> str:
    parts = [*(message.text for message in case.messages if message.role != "system"), case.answer or ""]
    turns = case.setup.get("turns")
    parts += map(as_text, [*case.vars.values(), *(turns if isinstance(turns, list) else [])])
    return "\n".join([*parts, *(line.text for line in case.rubric)])


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def _joined(words: Sequence[str]) -> str:
    return f" {' '.join(words)} "


def _span(word: str) -> int:
    """In a script without spaces, a word is about two characters."""
    return 2 if len(word) == 1 and word >= "\u0e00" else 1


def _is_short(said: Sequence[str]) -> bool:
    return bool(said) and _SHORTEST_INPUT <= len(said) / _span(said[0]) < _PHRASE


def _phrases(words: Sequence[str]) -> Iterator[Phrase]:
    for start, word in enumerate(words):
        if (end := start + _PHRASE * _span(word)) <= len(words):
            yield tuple(words[start:end])


def _identifiers(text: str) -> set[str]:
    """Addresses, order numbers and the like. A round number or a year is more likely a threshold than a name."""
    found = (mark.casefold() for mark in _IDENTIFIER.findall(text))
    return {mark for mark in found if "@" in mark or (len(re.findall(r"\d", mark)) >= 3 and _is_code(mark))}


def _is_code(text: str) -> bool:
    if text.isdecimal():
        return len(text) >= 4 and not re.fullmatch(r"\d+00|(19|20)\d\d", text)
    return len(text) >= 3 and bool(re.search(r"[\d_/-]", text))


def _mentions(text: str, id: str) -> bool:
    return id.lower() in text.lower() and bool(re.search(rf"(?<![\w-]){re.escape(id)}(?![\w-])", text, re.IGNORECASE))
