"""Gathers the data of the report's further sections. Each is drawn by a script in `report/page/sections/`."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

from tuner.loop.workspace import Workspace
from tuner.project.overview.cases import ActiveCase
from tuner.systems.evidence import Evidence
from tuner.systems.history import History

SECTIONS: tuple[str, ...] = ("frontier", "modes", "audits")
"""Modules of this package. Each has a `gather(sources)` that returns JSON data, and runs none of the project's code."""


class Sources(NamedTuple):
    """What the overview has read, once, so that its parts agree although a run goes on."""

    workspace: Workspace
    history: History
    evidence: Evidence
    active: Mapping[str, ActiveCase]


def gather_sections(sources: Sources) -> dict[str, Any]:
    """Return each section's data, by its name."""
    return {name: import_module(f"{__package__}.{name}").gather(sources) for name in SECTIONS}
