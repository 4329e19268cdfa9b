"""The agent that `agents.yaml` describes."""

from functools import partial
from pathlib import Path

from tuner.agent.episode import Episode
from tuner.agent.examples import read_examples
from tuner.agent.labels import labels_of
from tuner.agent.memory import read_notes
from tuner.agent.tools.toolbox import Toolbox
from tuner.agent.workspace import Workspace
from tuner.core.case import Case
from tuner.core.config.document import Problem
from tuner.core.protocols import Model
from tuner.core.system import System
from tuner.core.tries import Trajectory


class BuiltinAgent:
    def __init__(self, root: Path) -> None:
        self._toolbox = Toolbox(root)

    def run(self, system: System, case: Case, model: Model) -> Trajectory:
        with Workspace(case) as workspace:
            return Episode(system, workspace, model, partial(self._toolbox.of, system)).play()

    def check(self, system: System) -> None:
        config = system.config
        system.document.refuse(
            Problem(("agents", name, key), f"{noun} needs a local model.", "Remove it, or change the model.")
            for name, agent in config.agents.items()
            for key, noun in (("adapter", "an adapter"), ("labels", "a set of labels"))
            if getattr(agent, key) and config.routes[agent.model].provider.type != "local"
        )
        for name, agent in config.agents.items():
            self._toolbox.of(system, name)
            labels_of(system, agent)
            if agent.examples:
                read_examples(system, agent.examples.file)
            if agent.memory:
                read_notes(system, agent.memory.file)

    def fingerprint(self, system: System) -> str:
        return self._toolbox.fingerprint(system)

    def obstacle(self, system: System, lever: str) -> str | None:
        return None

    def close(self) -> None:
        self._toolbox.close()
