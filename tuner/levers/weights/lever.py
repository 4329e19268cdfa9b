"""When the `weights` lever takes a step, and how it trims a prompt that the adapter has made needless."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from tuner.agent.prompt import PLACEHOLDER
from tuner.core.adapters import WEIGHTS
from tuner.core.case import Case
from tuner.core.events import Event
from tuner.core.layout import Layout
from tuner.core.protocols import Candidate, Cleanup, Context, Draft, Lever, LeverContext, Proposal, Workload
from tuner.core.system import System
from tuner.core.text import count
from tuner.dataset.store import CaseStore
from tuner.levers.example_files import current_examples, without_made_examples
from tuner.levers.weights.encoder import EncoderSteps, checkpoint_folder
from tuner.levers.weights.labelling import teacher_name
from tuner.levers.weights.sources import has_answer
from tuner.levers.weights.step import MovedError, TrainingStep, is_begun
from tuner.models.encoder.detect import runs_on_encoder
from tuner.models.providers import traits
from tuner.models.training.records import NothingLearntError


class WeightsLever(Lever):
    """Trains an adapter for the agent's model."""

    trains = True
    reads_earlier = False

    def __init__(self, project: Context) -> None:
        super().__init__(project)
        self._settings = project.settings.weights

    def obstacle(self, system: System, cases: Sequence[Case]) -> str | None:
        if system.config.app:
            return "the application has no agent to give an adapter to"
        settings, route = self._settings, system.config.routes[system.config.agents[system.config.entry].model]
        if not traits(route.provider, self.project.root).trainable:
            return f"{route.model.name} is behind an API, and only a local model can be trained"
        encoder = runs_on_encoder(system, self.project.root)
        if encoder and settings.method == "grpo":
            return "`method: grpo` needs a model that writes text, and an encoder learns from answers"
        if not encoder and (settings.method == "grpo" or "samples" in settings.sources):
            return None
        if teacher_name(settings):
            return None
        if "answers" in settings.sources:
            return (
                None if any(has_answer(system, c) for c in cases) else "no train case has an `expected` answer to learn"
            )
        return "its only source is a teacher, and `weights.teacher` names none"

    def writes(self, system: System) -> list[str]:
        name = system.config.entry
        return [f"{system.config.agents[name].adapter or 'adapters/' + name}/{WEIGHTS}"]

    def estimate(self, system: System, cases: Sequence[Case], missed: int) -> Workload:
        settings, grpo, steps = self._settings, self._settings.grpo, self._settings.steps
        if settings.method == "grpo":
            return Workload(steps, tries=steps * grpo.steps * grpo.prompts * grpo.group)
        unanswered = sum(not ("answers" in settings.sources and has_answer(system, case)) for case in cases)
        encoder = runs_on_encoder(system, self.project.root)
        if teacher := teacher_name(settings):
            if encoder:
                with closing(CaseStore(Layout(self.project.root))) as store:
                    unanswered += sum(not entry.gradable for entry in store.entries("train"))
            return Workload(steps, tries=unanswered, teacher=teacher)
        if encoder:
            return Workload(min(steps, 2))
        return Workload(steps, tries=steps * unanswered * settings.samples if "samples" in settings.sources else 0)

    @staticmethod
    def cleanup(scratch: Path, earlier: Sequence[Candidate]) -> Cleanup:
        begun = is_begun(scratch, earlier) or checkpoint_folder(scratch, earlier).exists()
        return Cleanup(delete="*", unfinished="a training" if begun else "")

    def propose(self, context: LeverContext) -> Proposal:
        if context.training and runs_on_encoder(context.system, self.project.root):
            return EncoderSteps(context, context.training, self.project).propose()
        step = TrainingStep(context, self.project)
        continuous = step.training.continuous
        if not step.begun:
            if context.step >= self._settings.steps:
                if not continuous:
                    return Proposal(done=f"it has taken its {count(context.step, 'step')}")
                if all(miss.steps for miss in context.parked):
                    return Proposal()
            has_adapter = context.system.config.agents[context.system.config.entry].adapter is not None
            # An adapter is mended when all its misses are known.
            if not context.parked or (has_adapter and context.pending):
                return Proposal()
        try:
            return step.take()
        except MovedError:
            # The context is out of date. The loop takes in the changed cases, and asks again.
            return Proposal(again=True)
        except NothingLearntError as error:
            fresh = step.abandon()
            context.emit(Event("warning", f"The weights lever learnt nothing: {error.message}."))
            if continuous:  # Other cases may yet teach it something.
                return Proposal(difficult=dict.fromkeys(fresh, error.message))
            return Proposal(done=error.message, waiting={miss.case.id: error.message for miss in context.parked})

    def prune(self, context: LeverContext) -> Proposal:
        trained = any(c.lever == "weights" and c.state == "kept" for c in context.earlier)
        trims = self._settings.trim and not runs_on_encoder(context.system, self.project.root)
        return Proposal(_trimmed(context) if trims and context.step and trained else [])


def _trimmed(context: LeverContext) -> list[Draft]:
    """Draft shorter prompts, each cut deeper than the one before. The gate keeps one only if it is no worse."""
    system, drafts = context.system, []
    cuts: list[str] = []
    if system.config.agents[system.config.entry].adapter is None:
        return []
    for words, cut in (("its examples", _without_examples), ("the prompt's later paragraphs", _opening_only)):
        if (shorter := cut(system)).hash != system.hash and not context.fault(shorter):
            system, cuts = shorter, [*cuts, words]
            drafts.append(Draft(system, f"the adapter without {' and '.join(cuts)}", role="trim"))
    return drafts


def _without_examples(system: System) -> System:
    """Stop showing examples. Their file stays if it holds some that the user wrote."""
    system = without_made_examples(system)
    return system.with_key(("agents", system.config.entry, "examples"), None) if current_examples(system)[0] else system


def _opening_only(system: System) -> System:
    """Cut the prompt to its first paragraph, and those that take in a case's values."""
    agents = system.config.agents
    path = agents[system.config.entry].prompt
    if path is None or sum(agent.prompt == path for agent in agents.values()) > 1:
        return system
    first, *rest = system.text(path).replace("\r\n", "\n").strip().split("\n\n")
    kept = [paragraph for paragraph in rest if PLACEHOLDER.search(paragraph)]
    return system if kept == rest else system.changed({path: "\n\n".join([first, *kept]).encode() + b"\n"})
