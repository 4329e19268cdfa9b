"""Gathers the report's failure modes."""

from typing import Any

from tuner.project.modes import failure_modes
from tuner.project.overview.sections import Sources


def gather(sources: Sources) -> dict[str, Any] | None:
    found = failure_modes(sources.workspace, examples=3)
    return found.model_dump() if found.kinds else None
