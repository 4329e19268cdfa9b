"""Settles the differing lines that a union merge in git leaves for one case."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tuner.dataset.lines import Draft

REVIEW = "review"
"""What the log calls a change that was made in the review page."""


def settle(drafts: Sequence[Draft], log: Sequence[dict[str, Any]]) -> list[Draft]:
    """Return the one draft that stands, or those that conflict. `log` holds the case's revisions."""
    replaced, arrivals = set[str](), Counter[str]()
    for row in log:
        replaced = (replaced | {row["after"]}) - {row["state"]}
        arrivals.update({row["state"]: 1, row["after"]: -1})
    live = [draft for draft in drafts if draft.state not in replaced] or list(drafts)
    # A branch that changed a case and changed it back has left it to the other branch.
    live = [draft for draft in live if draft.state not in arrivals or arrivals[draft.state] > 0] or live
    made = [row for draft in live for row in [r for r in log if r["state"] == draft.state][-1:]]
    if len(live) == len(made) > 1 and any(row["by"] == REVIEW for row in made):
        return [_combined(made, log)]
    return live


def _combined(made: Sequence[dict[str, Any]], log: Sequence[dict[str, Any]]) -> Draft:
    """Keep each side's changes, field by field, and the later of two to one field.

    Raters are given the same cases on purpose, so their edits must not stop every command. The page lists the dispute.
    """
    firsts = {row["state"]: row for row in reversed(log)}
    lines = [_ancestry(row["state"], firsts) for row in made]
    base: dict[str, Any] = next((firsts[s]["case"] for s in lines[0] if all(s in line for line in lines)), {})
    merged = dict(base)
    for row in sorted(made, key=lambda row: (row["at"], row["state"])):
        case = row["case"]
        merged |= {name: case.get(name) for name in (*base, *case) if case.get(name) != base.get(name)}
    return Draft.checked({name: value for name, value in merged.items() if value is not None})


def _ancestry(state: str, firsts: dict[str, dict[str, Any]]) -> list[str]:
    states = list[str]()
    while state in firsts and state not in states:
        states.append(state)
        state = firsts[state]["after"]
    return states
