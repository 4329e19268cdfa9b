"""The `prose` lever."""

from tuner.levers.prose.lever import ProseLever

LEVER = ProseLever
