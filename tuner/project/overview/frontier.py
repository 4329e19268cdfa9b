"""Gathers the last search for a cheaper or faster system, for the report."""

from typing import Any

from tuner.loop.search.frontier import latest_frontier
from tuner.project.overview.sections import Sources


def gather(sources: Sources) -> dict[str, Any] | None:
    frontier = latest_frontier(sources.workspace, sources.evidence)
    return frontier.model_dump(mode="json") if frontier else None
