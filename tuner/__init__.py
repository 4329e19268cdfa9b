"""Improve an LLM system against your cases, keep every change as a version, and know how sure to be."""

# Nothing is imported here: under `python -m tuner` the current folder is still first on the path.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tuner.api import Optimized, optimize, optimize_async
    from tuner.core.case import Case
    from tuner.core.episodes import Step
    from tuner.core.errors import InputError, LimitError, LockedError, OutsideError, TunerError
    from tuner.core.events import Event
    from tuner.core.messages import Message, Request
    from tuner.core.protocols import Cleanup, Draft, Lever, LeverContext, Proposal, Workload
    from tuner.core.tries import Score, Trajectory
    from tuner.evaluation.rewards import reward_function
    from tuner.project import Project, load
    from tuner.project.shipping.load import Response, Tuned

__all__ = [
    "Case",
    "Cleanup",
    "Draft",
    "Event",
    "InputError",
    "Lever",
    "LeverContext",
    "LimitError",
    "LockedError",
    "Message",
    "Optimized",
    "OutsideError",
    "Project",
    "Proposal",
    "Request",
    "Response",
    "Score",
    "Step",
    "Trajectory",
    "Tuned",
    "TunerError",
    "Workload",
    "load",
    "optimize",
    "optimize_async",
    "reward_function",
]

_HOMES = (
    "core.errors",
    "core.events",
    "core.messages",
    "core.case",
    "core.tries",
    "core.episodes",
    "core.protocols",
    "project",
    "project.shipping.load",
    "evaluation.rewards",
    "api",
)


def __getattr__(name: str) -> "Any":
    """Import a public name on its first use, so that the command line starts quickly."""
    import importlib

    for home in _HOMES if name in __all__ else ():
        if callable(found := getattr(importlib.import_module(f"tuner.{home}"), name, None)):  # Not a submodule.
            return found
    raise AttributeError(f"module 'tuner' has no attribute {name!r}")
