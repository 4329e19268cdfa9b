"""The part of `Project` that steers a continuous run."""

from tuner.project.base import Base


class Learning(Base):
    pass
