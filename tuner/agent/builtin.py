"""The agent that `agents.yaml` describes."""

from tuner.agent.prompt import opening
from tuner.core.case import Case
from tuner.core.config.document import Problem
from tuner.core.messages import Request
from tuner.core.protocols import Model
from tuner.core.system import System
from tuner.core.tries import Trajectory


class BuiltinAgent:
    def run(self, system: System, case: Case, model: Model) -> Trajectory:
        agent = system.config.agents[system.config.entry]
        preamble, turns = opening(system, agent, case)
        adapter = system.adapter(agent.adapter) if agent.adapter else None
        reply = model.complete(Request(model=agent.model, messages=[*preamble, *turns], adapter=adapter))
        return Trajectory(messages=[*preamble, *turns, reply.message], start=len(preamble), finish=reply.finish)

    def check(self, system: System) -> None:
        config = system.config
        system.document.refuse(
            Problem(("agents", name, "adapter"), "an adapter needs a local model.", "Remove it, or change the model.")
            for name, agent in config.agents.items()
            if agent.adapter and config.routes[agent.model].provider.type != "local"
        )

    def fingerprint(self, system: System) -> str:
        return ""

    def obstacle(self, system: System, lever: str) -> str | None:
        return None
