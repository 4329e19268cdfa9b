"""The losses and rewards of each training, and of the one that is going on."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from tuner.core.layout import Layout
from tuner.systems.evidence import Evidence

_FACTS = ("base", "sources", "settings", "seed")


class Training(TypedDict):
    name: str
    """Of the version or the candidate that it made; empty while it goes on."""
    method: str
    losses: list[float | None]
    rewards: list[float | None]
    total: int
    cases: int | None
    facts: dict[str, Any]


def live_file(layout: Layout) -> Path:
    return layout.scratch("weights") / "live.json"


def trainings(layout: Layout, evidence: Evidence, labels: Mapping[str, str], running: bool) -> list[Training]:
    """Oldest first."""
    rows = {row["system"]: row for row in evidence.rows("training")}
    found = [_training(labels.get(system, system[:8]), row) for system, row in rows.items()]
    if running:  # A run that was killed leaves the file behind.
        with suppress(OSError, ValueError):
            found.append(_training("", json.loads(live_file(layout).read_bytes())))
    return found


def _training(name: str, row: Mapping[str, Any]) -> Training:
    losses, rewards, cases = _curve(row.get("losses") or []), _curve(row.get("rewards") or []), row.get("cases")
    return Training(
        name=name,
        method=row.get("method", "sft"),
        losses=losses,
        rewards=rewards,
        total=row.get("total") or max(len(losses), len(rewards)),
        cases=len(cases) if isinstance(cases, list) else cases,
        facts={fact: row[fact] for fact in _FACTS if row.get(fact) is not None},
    )


def _curve(values: Sequence[float | None]) -> list[float | None]:
    """A training that diverged has NaN, which JSON cannot hold."""
    return [float(f"{value:.4g}") if value is not None and math.isfinite(value) else None for value in values]
