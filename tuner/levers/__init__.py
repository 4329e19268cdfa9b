"""Ways to change a system. To add one, subclass `core.protocols.Lever` and list it here."""

LEVERS = {
    "prose": "tuner.levers.prose.lever:ProseLever",
    "examples": "tuner.levers.examples:ExamplesLever",
    "memory": "tuner.levers.memory:MemoryLever",
    "weights": "tuner.levers.weights.lever:WeightsLever",
}
"""The built-in levers, in the order of their turns. Examples follow the prose, whose misses they would hide."""
