"""The settings of the sandbox that model-written code runs in."""

from tuner.core.record import Record


class SandboxSettings(Record):
    pass
