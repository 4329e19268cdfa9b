"""The report's audits: each gain as people judge it, to show beside the proof."""

from typing import Any

from tuner.project.audit.results import latest_draws, result_of
from tuner.project.overview.sections import Sources


def gather(sources: Sources) -> list[dict[str, Any]]:
    workspace, evidence = sources.workspace, sources.evidence
    return [result_of(workspace, evidence, draw).model_dump() for draw in latest_draws(evidence)]
