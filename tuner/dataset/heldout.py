"""Takes the names and words of held-out cases out of a text that a person wrote and a lever will read."""

import re
from collections.abc import Iterator, Sequence

from tuner.core.case import Case

MASK = "[a held-out case]"
_RUN = 4
"""So many words in a row are a quotation."""
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")

_Phrase = tuple[str, ...]


def without_held_out(text: str, cases: Sequence[Case]) -> str:
    """Mask each held-out case's id, and each quotation from its input or answer that no train case has too."""
    held = [case for case in cases if case.split != "train"]
    found = list(_WORD.finditer(text))
    said = [word[0].casefold() for word in found]
    phrases = {(n, tuple(said[n : n + size])) for size in range(1, _RUN + 1) for n in range(len(said) - size + 1)}
    wanted = {phrase for _, phrase in phrases}
    secret = {phrase for case in held for phrase in _quotations(case) if phrase in wanted}
    if secret:
        known = [f" {' '.join(_words(part))} " for case in cases if case.split == "train" for part in _texts(case)]
        secret = {phrase for phrase in secret if not any(f" {' '.join(phrase)} " in part for part in known)}
    spans = [(found[n].start(), found[n + len(phrase) - 1].end()) for n, phrase in phrases if phrase in secret]
    for id in (case.id for case in held if case.id.casefold() in text.casefold()):
        spans += [match.span() for match in re.finditer(rf"(?<![\w-]){re.escape(id)}(?![\w-])", text, re.IGNORECASE)]
    parts, done = [], 0
    for start, end in sorted(spans):
        parts += [text[done:start], MASK] if start >= done else []
        done = max(done, end)
    return "".join([*parts, text[done:]])


def _texts(case: Case) -> tuple[str, str]:
    return case.text, case.answer or ""


def _words(text: str) -> _Phrase:
    return tuple(word.casefold() for word in _WORD.findall(text))


def _quotations(case: Case) -> Iterator[_Phrase]:
    """Yield each run of words in a case's texts. A text that is shorter than a run counts as a whole."""
    for words in map(_words, _texts(case)):
        yield from (words[n : n + _RUN] for n in range(max(len(words) - _RUN, 0) + 1) if words)
