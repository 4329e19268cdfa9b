"""Names the functions that the page can call, as in `api("queue", {search: "refund"})`."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import validate_call

from tuner.project import Project
from tuner.project.approve import held_for_page

if TYPE_CHECKING:
    from tuner.project.review.session import Review

_SIGNED = ("rename_mode", "merge_modes", "mode_to_rubric", "undo_mode", "approve", "reject")
"""The methods of `Project` that record who called them."""


def routes_of(project: Project, review: "Review") -> dict[str, Callable[..., Any]]:
    """Map each route to its function, which gets the page's arguments by name. Its result is sent as JSON."""
    return {
        "queue": validate_call(review.queue),
        "cases": validate_call(review.cases),
        "rate": validate_call(review.rate),
        "edit": validate_call(review.edit),
        "undo": validate_call(review.undo),
        "done": validate_call(review.done),
        "agreement": review.agreement,
        "audits": project.audits,
        "audit_replies": validate_call(review.audit_replies),
        "rate_blind": validate_call(review.rate_blind),
        "audit_result": project.audit_result,
        "modes": project.modes,
        "group_modes": project.group_modes,
        "held": partial(held_for_page, project.workspace),
        "waiting": lambda: (held := project.workspace.runs.waiting()) and held.hash,
        **{name: partial(getattr(project, name), by=review.rater) for name in _SIGNED},
    }
