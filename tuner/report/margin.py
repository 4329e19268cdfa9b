"""What a proof says about a margin, in words."""

from collections.abc import Mapping
from typing import Any

from tuner.report.terminal import Span


def margin_answer(proof: Mapping[str, Any]) -> list[Span]:
    """For a proof that was given a margin."""
    from tuner.evaluation.margin import fewest_cases

    width = f"{proof['margin'] * 100:g} point{'' if proof['margin'] == 0.01 else 's'}"
    claim = f"{proof['last']} is less than {width} below {proof['first']}"
    test = f" (p = {proof['p_margin']:.2g}, held to {proof['alpha']:.2g})"
    if proof["within_margin"]:
        return [("shown", "bold green"), f": {claim}{test}"]
    why = test if proof["p_margin"] > proof["alpha"] else ", since this is no proof"
    if proof["cases"] < (fewest := fewest_cases(proof["margin"], proof["alpha"])):
        why += f". Even two systems that agree on every case need over {fewest - 1:,} cases for that"
    return [("not shown", "bold yellow"), f" that {claim}{why}"]
