"""Finds the test cases that can still prove: those that steered nothing, and that the systems do not quote."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from tuner.core.case import Case
from tuner.core.events import Event, Listener
from tuner.core.system import System
from tuner.core.text import count, some
from tuner.core.wording import tokens
from tuner.dataset.queries import earlier_ids, like_used, wordings
from tuner.dataset.store import CaseStore
from tuner.evaluation.proof import unit_of
from tuner.systems.evidence import Evidence

ALL_SPENT = "every test case was used in tuning or is quoted in the system, so you need new ones to prove a gain"
_WORD = re.compile(r"\w+")
_SENTENCE_END = re.compile(r" [.?](?= |$)")
_ESCAPE = re.compile(r"\\[nrt]")
_TELLING = 8
"""So many words identify a text, and so are enough without the answer."""
_EXCERPT, _BEFORE_ELLIPSIS = 6, 4
"""So many words in a row make an excerpt. Fewer do if an ellipsis shows that they were cut from a longer text."""
_BESIDE = 30
"""How many words may lie between an excerpt and its answer."""
_ELLIPSIS = re.compile(r"\.(?: \.){2,}")


def record_use(evidence: Evidence, cases: Iterable[Case]) -> None:
    """Notes that these cases have steered a choice, so that they cannot prove if they are moved to test."""
    if fresh := {case.id for case in cases if case.split != "test"} - _used(evidence):
        evidence.add("used", {"on": sorted(fresh)})


def look_number(store: CaseStore, evidence: Evidence, identity: str, ids: Sequence[str]) -> int:
    """Return which proof on these cases this is, under whatever ids they had."""
    return evidence.look_number(identity, [*ids, *earlier_ids(store, ids)])


def able_to_prove(
    store: CaseStore, evidence: Evidence, cases: Sequence[Case], before: System, after: System, emit: Listener
) -> list[Case]:
    """Return the test cases that can prove a change from `before` to `after`, and warn of the others."""
    reasons = barred(store, evidence, cases, before, after)
    for why, ids in reasons.items():
        emit(Event("warning", f"Leaving out {count(len(ids), 'test case')}, because {why}: {some(ids, 3)}."))
    out = {id for ids in reasons.values() for id in ids}
    return [case for case in cases if case.id not in out]


def barred(
    store: CaseStore, evidence: Evidence, cases: Sequence[Case], before: System, after: System
) -> dict[str, list[str]]:
    """Return, by reason, the ids of the test cases that cannot prove, with their near-duplicates and groups."""
    texts = wordings(store, [case.id for case in cases])
    reasons = {
        "tuning used them or their near-duplicates": like_used(store, _used(evidence)),
        "the judge was aligned on their inputs": _aligned_on(evidence, cases),
        "the system's files quote them": _quoted(cases, texts, list(_files(before, after, texts))),
    }
    found = {}
    for why, ids in reasons.items():
        if units := {unit_of(case) for case in cases if case.id in ids}:
            found[why] = [case.id for case in cases if unit_of(case) in units]
            cases = [case for case in cases if unit_of(case) not in units]
    return found


def _used(evidence: Evidence) -> set[str]:
    """Return the cases that steered a choice. A score on train or dev does, whether the gate or a person asked."""
    used: set[str] = set()
    for row in evidence.rows("used", "yardstick"):
        if row["kind"] == "used" or row["split"] in ("train", "dev"):
            used.update(row.get("on") or row.get("cases", ()))
    return used


def _aligned_on(evidence: Evidence, cases: Sequence[Case]) -> set[str]:
    """Return the cases whose inputs a file gave to `judge align` before they were cases."""
    inputs = {mark for row in evidence.rows("alignment") for mark in row.get("inputs", ())}
    return {case.id for case in cases if inputs and case.twin_key in inputs}


def _quoted(cases: Sequence[Case], texts: dict[str, str], files: Sequence[str]) -> set[str]:
    """Return the cases of which one file holds the answer, and an excerpt or every sentence that is theirs alone."""
    sentences = {id: set(filter(str.strip, map(_line, _SENTENCE_END.split(text)))) for id, text in texts.items()}
    holders = defaultdict(set)
    for case in cases:
        for sentence in sentences[case.id]:
            holders[sentence].add(unit_of(case))
    own = {id: {s for s in said if len(holders[s]) == 1} or said for id, said in sentences.items()}
    found = _excerpted(cases, texts, files)
    for file in files:
        line = _line(tokens(file))
        known = set(line.split())
        for case in cases:
            words = [word for sentence in own[case.id] for word in sentence.split()]
            if words and known.issuperset(words) and all(sentence in line for sentence in own[case.id]):
                answer = _line(" ".join(_WORD.findall(tokens(case.answer or ""))[:_TELLING]))
                if len(words) >= _TELLING or _says_apart(line, answer, own[case.id]):
                    found.add(case.id)
    return found


def _excerpted(cases: Sequence[Case], texts: dict[str, str], files: Sequence[str]) -> set[str]:
    """Return the cases whose answer stands beside a run of words that they share with no other test case."""
    said = {id: _WORD.findall(text) for id, text in texts.items()}
    found = set()
    for file in files:
        words, places = _excerpts(file)
        shared = {
            id: places.keys() & {*_runs(own, _EXCERPT), *_runs(own, _BEFORE_ELLIPSIS)} for id, own in said.items()
        }
        holders = Counter(run for _, run in {(unit_of(case), run) for case in cases for run in shared[case.id]})
        for case in cases:
            starts = [at for run in shared[case.id] if holders[run] == 1 for at in places[run]]
            answer = tuple(_WORD.findall(tokens(case.answer or ""))[:_BEFORE_ELLIPSIS]) if starts else ()
            # An answer inside the excerpt is only a passage that the case and the system both hold.
            inside = {at + n for run in shared[case.id] for at in places[run] for n in range(len(run))}
            near = {n for at in starts for n in range(max(at - _BESIDE, 0), at + _EXCERPT + _BESIDE)} - inside
            if answer and any(tuple(words[n : n + len(answer)]) == answer for n in near):
                found.add(case.id)
    return found


def _excerpts(file: str) -> tuple[list[str], dict[tuple[str, ...], list[int]]]:
    """Return a file's words, and the places at which each run of them that could be an excerpt begins."""
    words, places = list[str](), defaultdict(list)
    *shortened, last = _ELLIPSIS.split(tokens(file))
    for part in shortened:
        words += _WORD.findall(part)
        for end in (len(words), len(words) - 1):  # The last word may have been cut in two.
            if (at := end - _BEFORE_ELLIPSIS) >= 0:
                places[tuple(words[at:end])].append(at)
    words += _WORD.findall(last)
    for at, run in enumerate(_runs(words, _EXCERPT)):
        places[run].append(at)
    return words, places


def _runs(words: Sequence[str], length: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[n:] for n in range(length)), strict=False)


def _says_apart(line: str, answer: str, sentences: Collection[str]) -> bool:
    """Return whether the answer stands in the line, and not only inside these sentences."""
    for sentence in sentences:
        line = line.replace(sentence, " ", 1)
    return answer in line if answer.strip() else len(" ".join(sentences).split()) > 3


def _line(text: str) -> str:
    return f" {' '.join(_WORD.findall(text))} "


def _files(before: System, after: System, tested: Collection[str]) -> Iterator[str]:
    """Yield the text of the agents' files, and of whatever else differs between the two, unless it was purged."""
    read = set()
    for system, other in ((before, after), (after, before)):
        for path, sha in system.files.items():
            differs = other.files.get(path) != sha and not path.startswith("adapters/")
            if sha not in read and (differs or path.startswith("agents/")) and system.objects.intact(sha):
                read.add(sha)
                text = system.read(path).replace(b"\0", b"").decode(errors="replace")
                if path.endswith((".json", ".jsonl")):
                    rows = text.split("\n") if path.endswith("l") else [text]
                    text = "\n".join(_written_by_hand(row, tested) for row in rows)
                yield _ESCAPE.sub(" ", text)


def _written_by_hand(row: str, tested: Collection[str]) -> str:
    """Return a JSON row without its escapes. An example that names another case as its source quotes only that."""
    with suppress(ValueError, RecursionError):
        data = json.loads(row)
        source = data.get("case") if isinstance(data, dict) else None
        return (
            "" if isinstance(source, str) and source and source not in tested else json.dumps(data, ensure_ascii=False)
        )
    return row
