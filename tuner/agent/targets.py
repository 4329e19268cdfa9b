"""Which target a project has."""

from tuner.agent.answerers import make_answerer
from tuner.core.protocols import Context, Target


def make_target(context: Context) -> Target:
    return make_answerer(context)
