"""Who answers a case."""

from tuner.agent.builtin import BuiltinAgent
from tuner.core.protocols import Context, Target


def make_answerer(context: Context) -> Target:
    return BuiltinAgent(context.root)
