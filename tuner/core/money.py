"""An amount of money in words."""

import math


def money(cost: float) -> str:
    """Below ten cents, with two significant digits, since a call can cost far less than a cent."""
    if cost < 1e-9:
        return "$0.00"
    return f"${cost:,.2f}" if cost >= 0.1 else f"${cost:.{1 - math.floor(math.log10(cost))}f}"
