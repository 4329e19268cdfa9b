"""The `examples` lever: worked examples from the train split, as a fixed set or as the nearest to each input."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, dropwhile, islice, zip_longest
from statistics import fmean

from tuner.agent.app.target import prompt_files
from tuner.agent.examples import Example
from tuner.agent.prompt import given_vars
from tuner.agent.tools.base import failure
from tuner.core.case import Case, as_text
from tuner.core.config.models import EmbeddingSpec
from tuner.core.episodes import is_episode
from tuner.core.messages import Message
from tuner.core.protocols import Context, Draft, Lever, LeverContext, Proposal, Workload
from tuner.core.system import System
from tuner.core.text import count
from tuner.core.tries import Try
from tuner.dataset.suspects import doubtful
from tuner.levers.entries import with_provider
from tuner.levers.example_files import (
    block_examples,
    block_files,
    current_examples,
    examples_file,
    removed_examples,
    stands_alone,
    with_block_examples,
    with_examples,
)
from tuner.levers.without_examples import apart_from_examples
from tuner.models.sizes import likely_tokens

Solved = tuple[Case, Example]


class ExamplesLever(Lever):
    """Shows the agent solved train cases."""

    reads_earlier = False
    joins_first_step = True

    def __init__(self, project: Context) -> None:
        super().__init__(project)
        self._settings = project.settings.examples
        self.models = ["embeddings"] if project.settings.embeddings else []

    def obstacle(self, system: System, cases: Sequence[Case]) -> str | None:
        if system.config.app and not prompt_files(system):
            return "`track:` in tuner.yaml names none of the application's prompt files"
        if cases and all(map(is_episode, cases)):
            return "every case is an episode, and those make no worked example"
        if system.config.app and not self._settings.fixed:
            return "an application's prompt file can hold only a fixed set, and `fixed` is 0"
        if system.config.app and not block_files(system, self._settings):
            return "no tracked file is a prompt in plain text without its own examples; name one under `examples.into`"
        fewest = 1 if self._settings.fixed else self._settings.nearest
        if cases and min(len(case.text) + len(case.answer or "") for case in cases) * fewest > self._settings.max_chars:
            return f"the inputs are too long for examples within `examples.max_chars` ({self._settings.max_chars:,})"
        return None if self._settings.fixed or self._settings.nearest else "`fixed` and `nearest` are both 0"

    def writes(self, system: System) -> list[str]:
        return [examples_file(system), *(block_files(system, self._settings) if system.config.app else [])]

    def estimate(self, system: System, cases: Sequence[Case], missed: int) -> Workload:
        settings = self._settings
        each = fmean(likely_tokens(case.messages) + len(case.answer or "") / 4 + 4 for case in cases[:200])
        added = min(fmean([settings.fixed, settings.nearest]) * each, settings.max_chars / 4)
        return Workload(candidates=settings.steps + 1, added_tokens=added)

    def propose(self, context: LeverContext) -> Proposal:
        if context.step >= self._settings.steps:
            return Proposal(done=f"it has taken its {count(context.step, 'step')}")
        if not context.parked or not (solved := self._solved(context)):
            return Proposal()
        app = context.system.config.app
        in_place, current = (None, block_examples(context.system)) if app else current_examples(context.system)
        made = sum(bool(example.case) for example in current)
        nearest = in_place.nearest or 0 if in_place and made else 0
        fixed = 0 if nearest else made
        # The first step tries both kinds. Later ones enlarge the kind that won, or try both larger if neither did.
        scale = 1 if made else context.step + 1
        drafts = []
        if self._settings.fixed and not (context.step and nearest):
            drafts += self._fixed(context, solved, fixed + self._settings.fixed * scale)
        if self._settings.nearest and not (context.step and fixed) and not app:
            size, embeddings = nearest + self._settings.nearest * scale, in_place.embeddings if in_place else None
            if not (context.step and nearest) and (configured := self._with_embeddings(context.system, embeddings)):
                drafts += self._nearest(context, solved, size, *configured)
            drafts += self._nearest(context, solved, size, context.system, embeddings)
        return Proposal(drafts) if drafts else Proposal(done="the examples would be longer than `examples.max_chars`")

    def prune(self, context: LeverContext) -> Proposal:
        """Propose to do without the examples, if the prose has improved since they were kept."""
        kept = [c.lever for c in context.earlier if c.state == "kept" and c.role != "trim"]
        bare = apart_from_examples(context.system)[0] if kept[-1:] == ["prose"] else context.system
        if bare.hash == context.system.hash or any(
            (c.parent, c.hash) == (context.system.hash, bare.hash) for c in context.earlier
        ):
            return Proposal()
        return Proposal([Draft(bare, "the prose alone, without the examples", role="trim")])

    def _solved(self, context: LeverContext) -> list[Solved]:
        config = context.system.config
        acts = any(agent.tools or agent.skills or agent.handoffs for agent in config.agents.values())
        shown = [case for case in context.completed if acts or not stands_alone(case)][: self._settings.pool]
        passed = {attempt.case: attempt for attempt in context.run(context.system, shown) if attempt.passed}
        if context.teacher:
            missed = [miss.case for miss in context.parked if acts or not stands_alone(miss.case)]
            taught = context.run(context.teacher, missed[: self._settings.pool])
            passed |= {attempt.case: attempt for attempt in taught if attempt.passed}
        unwanted = {*doubtful(context.cases), *removed_examples(context.user_edits())}
        sound = (case for case in context.cases if case.id not in unwanted)
        made = ((case, _example(context.system, case, passed.get(case.id))) for case in sound)
        return list({(case.twin_key, as_text(e.vars)): (case, e) for case, e in made if e}.values())

    def _fixed(self, context: LeverContext, solved: Sequence[Solved], size: int) -> list[Draft]:
        """Draft a fixed set: classes in turn, and in each class what was missed first."""
        missed = {miss.case.id for miss in context.parked}
        shuffled = random.Random(context.seed).sample(solved, len(solved))
        classes = defaultdict(list)
        for case, example in sorted(shuffled, key=lambda pair: pair[0].id not in missed):
            classes[case.class_].append(example)
        turns = [example for example in chain(*zip_longest(*classes.values())) if example]
        chosen = list(islice(_fitting(turns, self._settings.max_chars), max(size, len(classes))))
        summary, ids = count(len(chosen), "fixed example"), [example.case for example in chosen]
        if chosen and context.system.config.app:
            tries = [miss.last for miss in context.parked]
            return [Draft(with_block_examples(context.system, chosen, self._settings, tries), summary, ids)]
        return [Draft(with_examples(context.system, chosen), summary, ids)] if chosen else []

    def _with_embeddings(self, system: System, in_use: EmbeddingSpec | None) -> tuple[System, EmbeddingSpec] | None:
        """Return tuner.yaml's embedding model if it is not in use, and the system with any provider that it needs."""
        model, providers = self.project.settings.embeddings, self.project.settings.providers
        if model and model.provider in providers:
            system, name = with_provider(system, model.provider, providers[model.provider])
            model = model.model_copy(update={"provider": name})
        return (system, model) if model and model != in_use else None

    def _nearest(
        self, context: LeverContext, solved: Sequence[Solved], size: int, base: System, embeddings: EmbeddingSpec | None
    ) -> list[Draft]:
        missed = {miss.case.id for miss in context.parked}
        short = [example for _, example in solved if _length(example) * size <= self._settings.max_chars]
        pool = sorted(short, key=lambda example: example.case not in missed)[: self._settings.pool]
        pool.sort(key=lambda example: example.case)
        if len(pool) <= size:
            return []
        system = with_examples(base, pool, size, embeddings)
        # No seed varies this candidate, so where it has been rejected before, the next size up is the new idea.
        if any((c.parent, c.hash, c.state) == (context.system.hash, system.hash, "rejected") for c in context.earlier):
            return self._nearest(context, solved, size + self._settings.nearest, base, embeddings)
        summary = f"the {size} nearest of {count(len(pool), 'example')}" + (
            f", by {embeddings.name}" if embeddings else ""
        )
        return [Draft(system, summary, [example.case for example in pool])]


def _example(system: System, case: Case, passed: Try | None) -> Example | None:
    """Make an example of a try that passed in several steps, or else the case's answer, or else a passing reply."""
    turns = passed.trajectory.own_turns(case) if passed and not is_episode(case) else []
    *steps, last = list(dropwhile(lambda turn: turn.role == "user", turns)) or [Message(role="assistant")]
    replied = last.role == "assistant" and bool(last.text) and not last.tool_calls
    stumbled = any(step.role == "tool" and step.text.startswith(failure("")) for step in steps)
    given = given_vars(system, system.config.agents.values(), case)
    if steps and replied and not stumbled and not system.config.app:
        return Example.of(case, last.text, steps, given)
    if stands_alone(case):
        return Example.of(case, case.answer or "", given=given)
    return Example.of(case, last.text, given=given) if replied and not steps else None


def _fitting(examples: Sequence[Example], room: int) -> Iterator[Example]:
    """Yield the examples in order, passing over any that is too long for the room that is left."""
    for example in examples:
        if (length := _length(example)) <= room:
            room -= length
            yield example


def _length(example: Example) -> int:
    steps = sum(len(step.text) + sum(len(call.arguments) for call in step.tool_calls) for step in example.steps)
    variables = sum(len(as_text(value)) for value in example.vars.values()) if example.input else 0
    return len(example.as_case().text) + variables + steps + len(example.reply)
