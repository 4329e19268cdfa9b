"""Proving, before tuning spends anything, that a change to a prompt file reaches the application's model."""

import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

from tuner.agent.app.blocks import respelt
from tuner.agent.app.target import prompt_files
from tuner.core.case import Case
from tuner.core.episodes import in_checkout
from tuner.core.errors import InputError, TunerError
from tuner.core.hashing import digest
from tuner.core.places import is_place
from tuner.core.system import System
from tuner.core.text import strings_in
from tuner.core.tries import Try

Run = Callable[[System, Sequence[Case]], list[Try]]

PROBES = 3
_FOR_THE_FIRST, _FOR_THE_REST = 192, 24
"""The most cases that are run to see any prompt in use, and to see the others."""
_STRUCTURED = (".json", ".jsonl", ".yaml", ".yml", ".toml", ".xml", ".csv", ".py", ".js", ".ts")
_SURELY_PROSE = 7
_TAGS = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}|\{\w[^{}\n]*\}", re.DOTALL)
_PHRASE = re.compile(r"(?<![\w\\$%])[^\W\d_]+(?:[,.]? [^\W\d_]+){2,}|[\u3040-\u9fff]{6,}")


def prove_reach(system: System, cases: Sequence[Case], run: Run) -> list[str]:
    """List the tracked prompts that were not seen to reach the model, and raise if none can have reached it.

    Train cases run until each prompt has turned up in a request. Those cases then run on a system with a word of its
    own planted in each prompt, which a request must hold. Where the requests cannot be seen, nothing is planted.
    """
    try:
        return _probe(system, cases, run)
    except InputError:
        # Stored tries must not refuse an application that was mended in a way that no fingerprint shows.
        return _probe(system.changed({"agents/.probe": secrets.token_bytes(8)}), cases, run)


def _probe(system: System, cases: Sequence[Case], run: Run) -> list[str]:
    app = system.config.app
    paths = [path for path in prompt_files(system) if "\0" not in system.text(path)] if app else []
    if not app or not paths or not cases:
        return []
    cases = _classes_in_turn(cases)
    first = run(system, cases[:PROBES])
    if all(attempt.failed for attempt in first):
        raise TunerError(f"The application cannot run: {first[0].error}", "Fix that, and then run the command again.")
    # A coding agent finds its files in the checkout, and reads a skill only if it needs it.
    if in_checkout(app, cases[0]):
        return []
    sent = [_sent(attempt) for attempt in first]
    while (app.proxy or any(sent)) and len(sent) < min(len(cases), _enough(system, paths, sent)):
        sent += map(_sent, run(system, cases[len(sent) : 2 * len(sent)]))
    if not any(sent):
        if app.proxy:
            raise bypassed()
        return []
    users = {path: _first_use(path, system.text(path), sent) for path in paths}
    chosen = sorted({*range(len(first)), *(number for number in users.values() if number is not None)})
    missing = _unmarked(system, paths, "\n".join(sent[n] for n in chosen), [cases[n] for n in chosen], run)
    # A prompt that no case was seen to use may serve those that were not run.
    if len(missing) < len(paths) or (len(sent) < len(cases) and None in users.values()):
        return missing
    raise InputError(
        f"tuner added a test word to {', '.join(paths[:5])}, but it did not reach the model, "
        "so tuning would change nothing.",
        "Have the application take its prompts from `files` in the request."
        if app.url
        else "Check `track:` in tuner.yaml, and that the application finds its prompts by a relative path or __file__.",
    )


def bypassed() -> InputError:
    return InputError(
        "The application answered without calling the proxy, so tuner cannot see or count its model calls.",
        "Have its client take the address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL (over HTTP: from `base_url` in "
        "the request), or set `app.proxy: false`.",
    )


def sent_texts(attempt: Try, *, with_tools: bool = True) -> Iterator[str]:
    """Yield all the text that the application sent to its model."""
    state = attempt.trajectory.state
    calls, parts = state.get("calls"), ("messages", "tools", "response_format") if with_tools else ("messages",)
    requests = [[c.get(p) for p in parts] for c in calls if isinstance(c, dict)] if isinstance(calls, list) else []
    return strings_in([requests, state.get("sent")])


def _sent(attempt: Try) -> str:
    return "\n".join(sent_texts(attempt))


def _classes_in_turn(cases: Sequence[Case]) -> list[Case]:
    classes = defaultdict(list)
    for case in cases:
        classes[case.class_ or case.answer].append(case)
    return [case for turn in zip_longest(*classes.values()) for case in turn if case]


def _enough(system: System, paths: Sequence[str], sent: Sequence[str]) -> int:
    """Say how many cases are worth running to find the prompts that have not turned up yet."""
    seen = [_first_use(path, system.text(path), sent) is not None for path in paths]
    return 0 if all(seen) else _FOR_THE_FIRST if any(sent) and not any(seen) else _FOR_THE_REST


def _first_use(path: str, text: str, sent: Sequence[str]) -> int | None:
    """Return the number of the case whose requests had the most of this prompt's phrases, if any had one."""
    phrases = [phrase[0] for phrase in _phrases(text)] or _TAGS.sub(" ", text).split()
    shares = [sum(len(phrase) for phrase in phrases if phrase in texts) for texts in sent]
    # Prompts of one application often open alike, so half of it must be there, unless it is one of many in a file.
    needed = 0 if _is_structured(path) else sum(map(len, phrases)) / 2
    return shares.index(max(shares)) if max(shares) > needed else None


def _unmarked(system: System, paths: Sequence[str], seen: str, cases: Sequence[Case], run: Run) -> list[str]:
    """Plant a word in each prompt, and list the prompts whose word is then in no request."""
    marks = {path: f"mark{int(digest(path), 16) % 10**6:06}" for path in paths}
    planted = {p: respelt(system.read(p), _planted(p, system.text(p), mark, seen)) for p, mark in marks.items()}
    marked = run(system.changed(planted), cases)
    if all(attempt.failed for attempt in marked):
        raise TunerError(
            f"The application cannot run with a word added to its prompts: {marked[0].error}",
            "Check that `track:` in tuner.yaml lists only prompts, and no text that your code parses or runs.",
        )
    shown = "\n".join(map(_sent, marked))
    return [path for path, mark in marks.items() if mark not in shown]


def _planted(path: str, text: str, mark: str, seen: str) -> str:
    """Put the mark in a run of plain words, where it breaks no template, JSON or YAML. One that was `seen` is best."""
    if is_place(path):
        return f"{mark}. {text}"
    phrases = _phrases(text)
    if structured := _is_structured(path):  # There, a few words in a row may be code.
        phrases = (phrase for phrase in phrases if phrase[0] in seen or phrase[0].count(" ") >= _SURELY_PROSE)
    best = max(phrases, key=lambda phrase: (phrase[0] in seen, len(phrase[0])), default=None)
    if best is None:
        return text if structured else f"{text}\n{mark}\n"
    return f"{text[: best.start()]}{mark}. {text[best.start() :]}"


def _phrases(text: str) -> Iterator[re.Match[str]]:
    return _PHRASE.finditer(_TAGS.sub(lambda tag: "\0" * len(tag[0]), text))


def _is_structured(path: str) -> bool:
    return not is_place(path) and path.lower().endswith(_STRUCTURED)
