"""Where a training's material comes from: given answers, a teacher, samples, rollouts and the background set."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile, product
from pathlib import Path

from tuner.core.case import Case
from tuner.core.config.edit import with_key
from tuner.core.config.weights import GrpoSettings, WeightsSettings
from tuner.core.episodes import is_episode
from tuner.core.errors import InputError
from tuner.core.events import Event, Listener
from tuner.core.messages import Adapter, Message, ToolSpec
from tuner.core.protocols import LeverContext, Rollout, Sampling, TrainingContext
from tuner.core.record import Record
from tuner.core.system import System
from tuner.core.text import count
from tuner.core.tries import Try
from tuner.dataset.options import Options
from tuner.dataset.reading import Reading
from tuner.evaluation.pairs import require_resolved
from tuner.levers.example_files import stands_alone


class Solution(Record):
    """A verified way to answer a case."""

    source: str
    turns: list[Message]
    """What follows the case's own turns. For an episode, all of it."""
    tools: list[ToolSpec] = []
    thinking: dict[int, str] = {}
    """What was thought before a turn, by its place."""


def has_answer(system: System, case: Case) -> bool:
    """Whether `expected` can be learnt as the reply. An agent that can act must not be taught to skip doing so."""
    agent = system.config.agents[system.config.entry]
    return stands_alone(case) and not (agent.tools or agent.skills or agent.handoffs or case.setup.get("tools"))


def given(case: Case) -> Solution:
    return Solution(source="answers", turns=[Message(role="assistant", content=case.answer or "")])


def teacher_of(system: System, name: str, training: TrainingContext) -> System:
    """Return the teacher: the system in place with another of its models, or a version as it stands."""
    if name in system.config.models:
        document, at = system.document, ("agents", system.config.entry)
        for key, value in (("model", name), ("adapter", None), ("labels", None)):
            document = with_key(document, (*at, key), value)
        return system.changed({document.name: document.raw})
    try:
        return training.version(name)
    except InputError:
        hint = f"Name a version, a tag, or one of the models in agents.yaml ({', '.join(system.config.models)})."
        raise InputError(f"`weights.teacher` is '{name}', and there is no such teacher.", hint) from None


@dataclass(frozen=True)
class Collector:
    """Finds a verified reply for each case, from the sources that the settings name."""

    context: LeverContext
    training: TrainingContext
    settings: WeightsSettings
    seed: int
    rounds: Mapping[str, int]

    def solutions(self, cases: Sequence[Case], replay: Sequence[Case]) -> dict[str, Solution]:
        """Find a solution for each case that has one. Replay costs no teacher's call and no sample."""
        ways: dict[str, Callable[[Sequence[Case]], dict[str, Solution]]]
        ways = {"answers": self._answers, "teacher": self._teacher, "samples": self._samples}
        found = self._answers(replay) if "answers" in self.settings.sources else {}
        found |= self._passing([case for case in replay if case.id not in found])
        for source in self.settings.sources:
            found |= ways[source]([case for case in cases if case.id not in found])
        return found

    def _answers(self, cases: Sequence[Case]) -> dict[str, Solution]:
        return {case.id: given(case) for case in cases if has_answer(self.context.system, case)}

    def _passing(self, cases: Sequence[Case]) -> dict[str, Solution]:
        return _passed("samples", cases, self.context.run(self.context.system, cases))

    def _teacher(self, cases: Sequence[Case]) -> dict[str, Solution]:
        if not (self.settings.teacher and cases):
            return {}
        teacher = teacher_of(self.context.system, self.settings.teacher, self.training)
        tries = self.context.run(teacher, cases)
        require_resolved(tries, len(tries), "What the teacher would say")
        if teacher.config.app:  # What an application asked of its own model is no turn of this conversation.
            tries = [_last_word(result) for result in tries]
        return _passed("teacher", cases, tries)

    def _samples(self, cases: Sequence[Case]) -> dict[str, Solution]:
        completed, settings = {case.id for case in self.context.completed}, self.settings
        found = self._passing([case for case in cases if case.id in completed])
        found |= self._sample([case for case in cases if case.id not in found], range(settings.samples), "sampling")
        for number in range(max(self.rounds.values(), default=1)):
            hard = [case for case in cases if case.id not in found and self.rounds.get(case.id, 1) > number]
            first = settings.samples + number * settings.more_samples
            found |= self._sample(hard, range(first, first + settings.more_samples), "sampling the difficult cases")
        return found

    def _sample(self, cases: Sequence[Case], numbers: Iterable[int], label: str) -> dict[str, Solution]:
        work = [(case, f"sample-{self.seed}-{number}") for case, number in product(cases, numbers)]
        played = self.training.roll_out(self.context.system, work, Sampling(self.settings.temperature, label=label))
        require_resolved([rollout.result for rollout in played], len(work), "Sampling")
        return _passed("samples", [case for case, _ in work], [rollout.result for rollout in played])


def _passed(source: str, cases: Sequence[Case], tries: Sequence[Try]) -> dict[str, Solution]:
    """Take each case's first try that passed, but none that was cut off, which would teach the model to stop there."""
    found: dict[str, Solution] = {}
    for case, result in zip(cases, tries, strict=True):
        ran = result.trajectory
        if result.passed and ran.finish in ("stop", "tool_calls") and "agents" not in ran.state:
            own = list(dropwhile(lambda turn: turn.role == "user", ran.own_turns(case)))
            if own:
                turns = ran.turns if is_episode(case) else own
                skipped = len(ran.turns) - len(turns)
                thinking = {at - skipped: thought for at, thought in ran.thinking.items() if thought and at >= skipped}
                found.setdefault(case.id, Solution(source=source, turns=turns, tools=ran.tools, thinking=thinking))
    return found


def _last_word(result: Try) -> Try:
    said = {"messages": [Message(role="assistant", content=result.trajectory.text)], "start": 0, "tools": []}
    return result.model_copy(update={"trajectory": result.trajectory.model_copy(update=said | {"thinking": {}})})


def background_file(root: Path, name: str) -> Path:
    if not (path := root / name).is_file():
        raise InputError(
            f"`weights.background` is '{name}', and there is no such file.", f"It is looked for in {root}."
        )
    return path


def background_cases(path: Path, size: int, seed: int, held_out: Callable[[Case], bool], emit: Listener) -> list[Case]:
    """Sample the background set, which is trained on and never scored. It is read as `dataset add` would read it."""
    try:
        drafts = list(Reading(path, Options()))
    except InputError as error:
        hint = "A background file takes no flags: name its columns `input` and `expected`."
        raise InputError(error.message, hint if "--" in error.hint else error.hint) from None
    cases = [Case.model_validate({**draft.content, "id": f"background-{number}"}) for number, draft in drafts]
    if not (whole := [case for case in cases if case.answer and case.text.strip()]):
        hint = "Give each an `input` and an `expected`, or end its chat with the answer."
        raise InputError(f"No case in {path.name} has a question and an answer.", hint)
    usable = [case for case in whole if not held_out(case)]
    for number, why in (
        (len(cases) - len(whole), "lacking a question or an answer"),
        (len(whole) - len(usable), "held out"),
    ):
        if number:
            emit(Event("warning", f"Left out of {path.name}, as {why}: {count(number, 'row')}."))
    return random.Random(seed).sample(usable, min(size, len(usable)))


@dataclass(frozen=True)
class RolloutGroups:
    """Draws the groups of rollouts that each step of GRPO learns from."""

    training: TrainingContext
    system: System
    order: Sequence[Case]
    settings: GrpoSettings
    seed: int

    def play(self, step: int, policy: Adapter) -> list[list[Rollout]]:
        """Draw one step's groups. A rollout that an outside error ended has no reward, and is left out."""
        grpo = self.settings
        cases = enumerate(self.order[step * grpo.prompts : (step + 1) * grpo.prompts])
        work = [(case, f"grpo-{self.seed}-{step}-{at}-{n}") for (at, case), n in product(cases, range(grpo.group))]
        played = self.training.roll_out(
            self.system, work, Sampling(grpo.temperature, policy, grpo.turns, grpo.max_tokens)
        )
        require_resolved([rollout.result for rollout in played], len(work), f"Step {step + 1} of GRPO")
        groups = (played[at : at + grpo.group] for at in range(0, len(played), grpo.group))
        return [[rollout for rollout in group if not rollout.result.failed] for group in groups]
