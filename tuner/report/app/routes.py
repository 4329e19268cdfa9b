"""Names the functions that the page can call, as in `api("queue", {search: "refund"})`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pydantic import validate_call

from tuner.project import Project

if TYPE_CHECKING:
    from tuner.project.review.session import Review


def routes_of(project: Project, review: "Review") -> dict[str, Callable[..., Any]]:
    """Map each route to its function. Arguments are checked against its annotations, and its result is sent as JSON."""
    routes: dict[str, Callable[..., Any]] = {
        "queue": review.queue,
        "cases": review.cases,
        "rate": review.rate,
        "edit": review.edit,
        "undo": review.undo,
        "done": review.done,
        "agreement": review.agreement,
        "audits": project.audits,
        "audit_replies": review.audit_replies,
        "rate_blind": review.rate_blind,
        "audit_result": lambda id: {"summary": project.audit_result(id).summary},
    }
    return {name: validate_call(function) for name, function in routes.items()}
