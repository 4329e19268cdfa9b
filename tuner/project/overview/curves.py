"""Reads the losses and rewards of each training, and of the one that is going on."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypedDict

from tuner.core.case import as_text
from tuner.core.layout import Layout
from tuner.levers.weights.artefacts import live_file
from tuner.systems.evidence import Evidence

_FACTS = {"base": "Base", "sources": "Rows by source", "settings": "Settings", "seed": "Seed"}


class TrainingCurves(TypedDict):
    """The losses, rewards and settings of one training."""

    name: str
    """Of the version or the candidate that it made; empty while it goes on."""
    method: str
    losses: list[float | None]
    rewards: list[float | None]
    total: int
    cases: int | None
    facts: dict[str, str]
    """In words, since a seed has more digits than a browser's numbers do."""


def trainings(layout: Layout, evidence: Evidence, labels: Mapping[str, str], running: bool) -> list[TrainingCurves]:
    """List the recorded trainings, oldest first, and then the one that is going on."""
    rows = {row["system"]: row for row in evidence.rows("training")}
    found = [_training(labels.get(system, "A draft"), row) for system, row in rows.items()]
    if running:  # A run that was killed leaves the file behind.
        with suppress(OSError, ValueError):
            found.append(_training("", json.loads(live_file(layout).read_bytes())))
    return found


def _training(name: str, row: Mapping[str, Any]) -> TrainingCurves:
    losses, rewards = _curve(row.get("losses") or []), _curve(row.get("rewards") or [])
    return TrainingCurves(
        name=name,
        method=row.get("method", "sft"),
        losses=losses,
        rewards=rewards,
        total=row.get("total") or max(len(losses), len(rewards)),
        cases=row.get("cases"),
        facts={title: _spelled(row[fact]) for fact, title in _FACTS.items() if row.get(fact) is not None},
    )


def _spelled(fact: object) -> str:
    if isinstance(fact, dict):
        return ", ".join(f"{name}\u00a0{as_text(value)}" for name, value in fact.items())
    return as_text(fact)


def _curve(values: Sequence[float | None]) -> list[float | None]:
    """Round a curve for JSON, with None for the NaN of a training that diverged."""
    return [float(f"{value:.4g}") if value is not None and math.isfinite(value) else None for value in values]
