"""Turning solutions into the conversations that the trainer reads."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from tuner.agent.labels import labels_of
from tuner.agent.midway import Midway
from tuner.agent.prompt import opening
from tuner.core.case import Case
from tuner.core.config.models import Route
from tuner.core.config.weights import WeightsSettings
from tuner.core.episodes import is_episode
from tuner.core.messages import Message
from tuner.core.record import Record
from tuner.core.system import System
from tuner.levers.weights.sources import Solution, given
from tuner.models.local.backend import LocalBackend
from tuner.models.training.records import Demonstration


class Exported(Record):
    """The lessons of one training, and what was left out of them."""

    lessons: list[Demonstration] = []
    cases: list[str] = []
    """The project's cases that are in it."""
    sources: dict[str, int] = {}
    too_long: list[str] = []
    off_labels: list[str] = []
    """Cases whose teacher gave none of the agent's labels, or several."""
    new_labels: list[str] = []
    """Answers that the agent's labels lack."""


def export(
    route: Route,
    system: System,
    taught: Sequence[tuple[Case, Solution]],
    replay: Collection[str],
    background: Sequence[Case],
    settings: WeightsSettings,
) -> Exported:
    """Make the lessons, on the machine that has the model. One that is too long is left out, and never cut."""
    labels = {label.casefold(): label for label in labels_of(system, system.config.agents[system.config.entry])}
    known = len(labels)
    spelt = [(case, _spelt(solution, labels)) for case, solution in taught]
    rows = [(case.id, solution.source, _lesson(system, case, solution)) for case, solution in spelt if solution]
    rows += [(case.id, "background", _general(case)) for case in background]
    if settings.among_labels or settings.splice:  # A label's own words are an example of it, and often the clearest.
        rows += [(f"the label {label}", "labels", _named(system, label)) for label in labels.values()]
    backend = LocalBackend(route)
    limit = min(settings.max_length, backend.base.context)
    long = {id for id, _, lesson in rows if any(example.length > limit for example in lesson.examples(backend.chat))}
    rows = [row for row in rows if row[0] not in long]
    return Exported(
        lessons=[lesson for _, _, lesson in rows],
        cases=list(dict.fromkeys(id for id, source, _ in rows if source not in ("background", "labels"))),
        sources=Counter({id: "replay" if id in replay else source for id, source, _ in rows}.values()),
        too_long=sorted(long),
        off_labels=sorted({case.id for case, solution in spelt if not solution}),
        new_labels=list(labels.values())[known:],
    )


def _lesson(system: System, case: Case, solution: Solution) -> Demonstration:
    """Make one lesson. Worked examples are never learnt; a case's own assistant turns are, if its answer was given."""
    agent = system.config.agents[system.config.entry]
    if is_episode(case):
        preamble, _ = opening(system, agent, Midway.of(case, solution.turns[:1]))
        return _after(preamble, solution, len(preamble), verbatim=True)
    preamble, asked = opening(system, agent, case)
    whole = solution.source == "answers" and agent.labels is None
    start = len(preamble) + (0 if whole else len(asked))
    return _after([*preamble, *asked], solution, start, verbatim=not case.messages)


def _after(given: Sequence[Message], solution: Solution, start: int, *, verbatim: bool) -> Demonstration:
    thinking = {len(given) + at: thought for at, thought in solution.thinking.items()}
    messages = [*given, *solution.turns]
    return Demonstration(messages=messages, start=start, tools=solution.tools, verbatim=verbatim, thinking=thinking)


def _general(case: Case) -> Demonstration:
    """Make a background case's lesson, without the system's prompt, which is not about it."""
    asked = case.messages or [Message(role="user", content=case.text)]
    return Demonstration(messages=[*asked, *given(case).turns], verbatim=True)


def _named(system: System, label: str) -> Demonstration:
    case = Case(id="label", input=label.replace("_", " "), expected=label)
    return _lesson(system, case, given(case))


def _spelt(solution: Solution, labels: dict[str, str]) -> Solution | None:
    """Spell a solution's reply as the labels do, or return None if it names none or several.

    A given answer that the labels lack is added to them; a sentence counts as the one label that it names.
    """
    if not labels:
        return solution
    *before, last = solution.turns
    said = last.text.strip()
    if solution.source == "answers" and len(said.splitlines()) == 1:
        labels.setdefault(said.casefold(), said)
    named = [said.casefold()] if said.casefold() in labels else [key for key in labels if names_label(said, key)]
    if len(named) != 1:
        return None
    return solution.model_copy(update={"turns": [*before, Message(role="assistant", content=labels[named[0]])]})


def names_label(text: str, label: str) -> bool:
    """Whether a text has the label, which is in lower case, as words of their own."""
    return label in (folded := text.casefold()) and bool(re.search(rf"(?<!\w){re.escape(label)}(?!\w)", folded))
