"""Decides when the `prose` lever takes a step, and when it has nothing more to gain."""

import math
from collections.abc import Sequence
from pathlib import Path

from tuner.agent.app.target import prompt_files
from tuner.agent.skills import FOLDER
from tuner.core.case import Case
from tuner.core.protocols import Candidate, Cleanup, Context, Lever, LeverContext, Proposal, Workload
from tuner.core.system import System
from tuner.levers.example_files import stands_alone
from tuner.levers.prose.analyst import Analyst
from tuner.levers.prose.command import ANSWERS, CodingAgent, command_of
from tuner.levers.prose.editable import EditableProse, is_description
from tuner.levers.prose.step import ProseStep
from tuner.levers.without_examples import apart_from_examples

_ENOUGH, _FEW = 24, 8
"""The misses that a step waits for. The first needs fewer, if it can read the answers of cases that have not run."""
_PATIENCE = 2
_LIKELY_STEPS, _LIKELY_RACE, _LIKELY_TOKENS = 4, 80, 600


class ProseLever(Lever):
    """Has the analyst, or a coding agent, draft the system's prose anew, and races the drafts."""

    models: Sequence[str] = ("analyst",)
    edits_prompt = True
    ends_itself = True

    def __init__(self, project: Context) -> None:
        super().__init__(project)
        self._settings = project.settings.prose
        self.models = () if self._settings.agent else self.models

    def obstacle(self, system: System, cases: Sequence[Case]) -> str | None:
        if system.config.app and not prompt_files(system):
            return "`track:` in tuner.yaml names none of the application's prompt files"
        if why := super().obstacle(system, cases):
            return why
        return None if EditableProse(system).prose else "the tracked files are code or data, and hold no prose to edit"

    def writes(self, system: System) -> list[str]:
        if self._settings.agent:
            command_of(self._settings, self.project.root)  # Refuses a program that is not there, before any call.
        agent = system.config.agents.get(system.config.entry)
        files = [name for name in EditableProse(system).prose if not is_description(name)]
        return [*files, f"{FOLDER}/new.md"] if agent and (agent.tools or agent.skills) else files

    def estimate(self, system: System, cases: Sequence[Case], missed: int) -> Workload:
        steps = min(math.ceil(missed / self._settings.batch) + _PATIENCE, _LIKELY_STEPS)
        return Workload(
            candidates=steps + 1,
            tries=(steps + 1) * min(_LIKELY_RACE, 2 * len(cases)),
            analyst_calls=0 if self._settings.agent else steps + 1,
            analyst_cases=min(2 * self._settings.batch, len(cases)),
            added_tokens=_LIKELY_TOKENS,
        )

    def propose(self, context: LeverContext) -> Proposal:
        """Take a step while steps gain, or a miss has yet to have its turn. Wait while more misses may come in."""
        unread = sum(not miss.steps for miss in context.parked)
        # Under a limit, a wave that leaves nothing for a step would be spent in vain.
        can_wait = context.affords(context.system, self.project.settings.wave + _LIKELY_RACE)
        if context.pending and (not unread or (unread < self._enough(context) and can_wait)):
            return Proposal()
        if context.unchecked and len(context.parked) < _FEW and can_wait and not context.pending:
            return Proposal(waits_for_recheck=True)
        hides_misses = apart_from_examples(context.system)[0].hash != context.system.hash
        if unread or (context.idle < self._patience(context) and (context.parked or hides_misses)):
            return self._step(context).take()
        if context.unchecked:
            return Proposal(waits_for_recheck=True)
        return Proposal(done="its drafts no longer gain" if context.parked else "no missed case is left for it")

    def prune(self, context: LeverContext) -> Proposal:
        return Proposal() if self._settings.prune == "none" else self._step(context).condense()

    @staticmethod
    def cleanup(scratch: Path, earlier: Sequence[Candidate]) -> Cleanup:
        return Cleanup(delete=ANSWERS)

    def _enough(self, context: LeverContext) -> int:
        answered = not context.step and sum(map(stands_alone, context.upcoming)) > context.pending / 2
        return self._settings.apply_at or min(_FEW if answered else _ENOUGH, self._settings.batch)

    def _patience(self, context: LeverContext) -> int:
        """Say how many steps in a row may keep nothing. It is twice as many while there is much to gain."""
        much_to_gain = len(context.parked) > len(context.completed) / 2
        return self._settings.patience or _PATIENCE * (2 if much_to_gain else 1)

    def _step(self, context: LeverContext) -> ProseStep:
        settings = self._settings
        proposer = CodingAgent(context, settings, self.project.root) if settings.agent else Analyst(context, settings)
        return ProseStep(context, settings, proposer)
