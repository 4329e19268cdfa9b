"""Which target a project has."""

from tuner.agent.answerers import make_answerer
from tuner.agent.environments.target import WithEpisodes
from tuner.core.protocols import Context, Target


def make_target(context: Context) -> Target:
    return WithEpisodes(make_answerer(context), context)
