"""The `examples` lever: worked examples from the train split, as a fixed set or as the nearest to each input."""

import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, chain, zip_longest

from tuner.agent.examples import Example
from tuner.core.case import Case
from tuner.core.protocols import Brief, Context, Draft, Proposal
from tuner.core.system import System
from tuner.core.text import count
from tuner.levers.worked import current_examples, with_examples

Solved = tuple[Case, Example]


class ExamplesLever:
    def __init__(self, context: Context) -> None:
        self._settings = context.settings.examples

    def obstacle(self, system: System, cases: Sequence[Case]) -> str | None:
        return None if self._settings.fixed or self._settings.nearest else "`fixed` and `nearest` are both 0"

    def propose(self, brief: Brief) -> Proposal:
        if brief.step >= self._settings.steps:
            return Proposal(done=f"it has taken its {count(brief.step, 'step')}")
        if not brief.parked or not (solved := self._solved(brief)):
            return Proposal()
        in_place, current = current_examples(brief.system)
        made = sum(bool(example.case) for example in current)
        nearest = in_place.nearest or 0 if in_place and made else 0
        fixed = 0 if nearest else made
        # The first step tries both kinds. Later ones enlarge the kind that won, or try both larger if neither did.
        scale = 1 if made else brief.step + 1
        drafts = []
        if self._settings.fixed and not (brief.step and nearest):
            drafts += self._fixed(brief, solved, fixed + self._settings.fixed * scale)
        if self._settings.nearest and not (brief.step and fixed):
            drafts += self._nearest(brief, solved, nearest + self._settings.nearest * scale)
        return Proposal(drafts) if drafts else Proposal(done="the examples would be longer than `examples.max_chars`")

    def _solved(self, brief: Brief) -> list[Solved]:
        """Each case's own answer. Where it has none, a reply that passed will do."""
        unanswered = [case for case in brief.completed if case.answer is None][: self._settings.pool]
        tries = brief.run(brief.system, unanswered)
        passed = {t.case: t.trajectory.text for t in tries if t.passed and not t.trajectory.tool_calls}
        replies = ((case, case.answer or passed.get(case.id)) for case in brief.cases)
        return list({case.twin_key: (case, Example.of(case, reply)) for case, reply in replies if reply}.values())

    def _fixed(self, brief: Brief, solved: Sequence[Solved], size: int) -> list[Draft]:
        """Classes in turn, and in each class what was missed first."""
        missed = {miss.case.id for miss in brief.parked}
        shuffled = random.Random(brief.seed).sample(solved, len(solved))
        classes = defaultdict(list)
        for case, example in sorted(shuffled, key=lambda pair: pair[0].id not in missed):
            classes[case.class_].append(example)
        turns = [example for example in chain(*zip_longest(*classes.values())) if example]
        chosen = turns[: max(size, len(classes))]
        chosen = chosen[: sum(total <= self._settings.max_chars for total in accumulate(map(_length, chosen)))]
        summary, ids = count(len(chosen), "fixed example"), [example.case for example in chosen]
        return [Draft(with_examples(brief.system, chosen), summary, ids)] if chosen else []

    def _nearest(self, brief: Brief, solved: Sequence[Solved], size: int) -> list[Draft]:
        missed = {miss.case.id for miss in brief.parked}
        short = [example for _, example in solved if _length(example) * size <= self._settings.max_chars]
        pool = sorted(short, key=lambda example: example.case not in missed)[: self._settings.pool]
        pool.sort(key=lambda example: example.case)
        summary, ids = f"the {size} nearest of {count(len(pool), 'example')}", [example.case for example in pool]
        return [Draft(with_examples(brief.system, pool, size), summary, ids)] if len(pool) > size else []


def _length(example: Example) -> int:
    return len(example.as_case().text) + len(example.reply)


LEVER = ExamplesLever
