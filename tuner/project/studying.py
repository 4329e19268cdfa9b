"""The part of `Project` that runs experiments."""

from tuner.project.base import Base


class Studying(Base):
    pass
