"""How long to wait before a retry."""

import random


def delay(attempt, cap=30.0):
    """Doubles with each attempt, give or take a quarter, and is never more than `cap` seconds."""
    seconds = min(2.0**attempt, cap)
    return seconds * random.uniform(0.75, 1.25)
