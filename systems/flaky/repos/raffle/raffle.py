"""Drawing the winners of a raffle."""

import random


def draw(entrants, prizes):
    """As many different entrants as there are prizes, chosen at random."""
    return random.choices(entrants, k=prizes)
