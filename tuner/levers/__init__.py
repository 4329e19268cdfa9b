"""Ways to change a system. A file or folder that defines `LEVER` is a lever, named after it."""

BY_COST = ("examples", "prose", "memory", "weights")
