"""Decides which cases are worth a person's time first, and says why."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, zip_longest

from tuner.core.case import Case, as_text
from tuner.core.text import clip
from tuner.core.tries import Try
from tuner.dataset.feedback import Feedback
from tuner.dataset.queries import Filter, select
from tuner.dataset.ratings import Rating, RatingStore, reply_id
from tuner.dataset.spread import spread
from tuner.dataset.suspects import DOUBT, suspects
from tuner.evaluation.tries import TryStore
from tuner.loop.workspace import Workspace
from tuner.project.review.answers import needs_review
from tuner.project.review.raters import disagreements

Reasons = dict[str, str]
"""A sentence for each case, in the order in which to take them."""
_FIRST = ("disagreement", "difficult", "label", "judge", "trace")
_LATEST_TRIES = 5000
_HEDGE = re.compile(r"\b(?:unclear|ambiguous|arguabl[ey]|borderline|uncertain|debatable|hard to (?:say|tell))\b", re.I)


class Survey:
    """All cases as they were at one time, with what follows from them alone."""

    def __init__(self, workspace: Workspace, earlier: "Survey | None" = None) -> None:
        self.stamp = workspace.cases.stamp()
        self.cases = {case.id: case for case in select(workspace.cases, Filter(status="all"))}
        self.active = {id: case for id, case in self.cases.items() if case.status == "active"}
        # Doubting all labels takes seconds, and a few edits of a large set change little of it.
        basis = earlier._basis if earlier else self
        changed = {id for id, case in self.cases.items() if id not in basis.cases or basis.cases[id].rev != case.rev}
        self._basis: Survey = basis if len(changed) * 50 < len(self.cases) else self
        self._changed = set() if self._basis is self else changed

    @property
    def labels(self) -> Reasons:
        return {id: why for id, why in self._basis._doubted.items() if id in self.active and id not in self._changed}

    @cached_property
    def _doubted(self) -> Reasons:
        found = (suspect for suspect in suspects(self.active.values()) if suspect.score >= DOUBT)
        return {s.id: f"It reads like the cases labelled “{clip(s.likelier, 60)}”." for s in found}

    @cached_property
    def traces(self) -> Reasons:
        """A spread of the traces, with those that went wrong in production at every other place."""
        logged = {id: case.logged for id, case in self.active.items() if case.logged}
        rows = {id: {f.name or "feedback": f.value for f in log.feedback} for id, log in logged.items()}
        feedback, order = Feedback(rows.values(), (), "", quiz=False), spread([self.active[id] for id in logged])
        wrong = {id: "It got poor feedback in production." for id in order if feedback.against(rows[id])}
        wrong |= {id: "It ended in an error in production." for id in order if logged[id].error}
        others = {id: "It was picked to cover the range of your traces." for id in order if id not in wrong}
        return _in_turn(wrong, others)

    @cached_property
    def words(self) -> dict[str, str]:
        """What a search looks through."""
        return {id: "\n".join(_texts(case)).casefold() for id, case in self.cases.items()}


def reasons(workspace: Workspace, survey: Survey, store: RatingStore) -> dict[str, Reasons]:
    """Find each kind of reason to look at a case.

    A grader's verdict picks only train cases. Mending just the held-out ones that a system missed would flatter it.
    """
    train = {id: case for id, case in survey.active.items() if case.split == "train"}
    rounds = [r for (id, key), r in workspace.rounds.current().items() if id in train and train[id].key == key]
    difficult = {r.case: clip(r.why, 200).rstrip(".") for r in rounds if r.state == "difficult"}
    ungraded = needs_review(workspace, list(survey.active.values()))
    return {
        "disagreement": {id: why for id, why in disagreements(store).items() if id in survey.active},
        "difficult": {id: f"Tuning could not fix it ({why})." for id, why in difficult.items()},
        "label": survey.labels,
        "judge": _judges_doubts(workspace, train, store.ratings()),
        "trace": survey.traces,
        "ungraded": {id: "It has no answer, rubric or check yet." for id in survey.active if id in ungraded},
        "miss": {r.case: "The system missed it when it was last run." for r in rounds if r.state == "parked"},
    }


def in_order(survey: Survey, found: Mapping[str, Reasons]) -> list[str]:
    """Order the active cases. The main reasons take turns, so that a short sitting meets all of them."""
    first = _in_turn(*(found[kind] for kind in _FIRST))
    return list(dict.fromkeys([*first, *found["ungraded"], *found["miss"], *survey.active]))


def _in_turn(*lists: Reasons) -> Reasons:
    return dict(filter(None, chain.from_iterable(zip_longest(*(each.items() for each in lists)))))


def _judges_doubts(workspace: Workspace, cases: Mapping[str, Case], ratings: Sequence[Rating]) -> Reasons:
    """Find the judged cases whose latest verdicts are contradicted, missing, hedged or split, in that order."""
    everywhere = any(check.type == "judge" for check in workspace.settings.graders)
    judged = {
        id: case
        for id, case in cases.items()
        if everywhere or case.rubric or any(check.type == "judge" for check in case.checks)
    }
    tries, rated = defaultdict(list), defaultdict(list)
    for result in TryStore(workspace.database).latest(_LATEST_TRIES) if judged else ():
        if result.case in judged and judged[result.case].key == result.key:
            tries[result.case].append(result)
    for rating in ratings:
        rated[rating.case].append(rating)
    doubts = [(doubt, id) for id in tries if (doubt := next(_doubts(judged[id], tries[id], rated[id]), None))]
    return {id: why for (_, why), id in sorted(doubts)}


def _doubts(case: Case, tries: Sequence[Try], ratings: Sequence[Rating]) -> Iterator[tuple[int, str]]:
    """Yield each doubt with its rank. `tries` come newest first."""
    latest, verdicts = tries[0], defaultdict(set)
    for result in (result for result in tries if not result.failed and result.graders == latest.graders):
        verdicts[reply_id(result.trajectory.text, result.trajectory.own_turns(case))].add(result.passed)
    if any((not rating.passed) in verdicts[rating.reply_id] for rating in ratings):
        yield 0, "The judge and a person disagree about a reply."
    if any(len(given) > 1 for given in verdicts.values()):
        yield 1, "The judge has both passed and failed the same reply."
    if latest.failed and "judge" in latest.error:
        yield 2, "The judge gave no verdict."
    if latest.score and (hedge := _HEDGE.search(latest.feedback)):
        yield 3, f"The judge's reason says “{hedge[0]}”."
    if 0 < latest.value < 1:
        yield 4, "The reply meets some criteria and not others."


def _texts(case: Case) -> Iterator[str]:
    yield from (case.id, case.class_, case.answer or "", *case.tags, *map(as_text, case.vars.values()))
    yield from (line.text for line in case.rubric)
    for message in (*case.messages, *(case.logged.messages if case.logged else ())):
        yield from (message.text, *(f"{call.name} {call.arguments}" for call in message.tool_calls))
