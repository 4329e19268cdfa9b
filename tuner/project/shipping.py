"""The part of `Project` that takes a version out of the project."""

from tuner.project.base import Base


class Shipping(Base):
    pass
