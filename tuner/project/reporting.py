"""The part of `Project` that gathers what a report shows."""

from tuner.project.base import Base


class Reporting(Base):
    pass
