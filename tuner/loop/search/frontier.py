"""Makes the frontier of a run, records it with the evidence, and reads it back."""

import math
from contextlib import suppress

from pydantic import ValidationError

from tuner.evaluation.proof import Proof
from tuner.loop.runs import Run
from tuner.loop.search.state import Frontier, Search
from tuner.loop.workspace import Workspace
from tuner.models.ledger import Ledger, Spent
from tuner.systems.evidence import Evidence
from tuner.systems.history import History, Version


def adopted(search: Search, history: History) -> Version | None:
    """Return the version that one of the search's candidates became."""
    tried = {(point.name, point.hash) for point in search.points}
    return next((version for version in reversed(history.versions) if (version.candidate, version.hash) in tried), None)


def frontier_of(run: Run, history: History, ledger: Ledger) -> Frontier | None:
    """Sum up the run's search as it stands, or return None if it has none or has scored nothing yet."""
    search = run.search
    if not (search and search.points and run.margin):
        return None
    spent = Spent()
    for line in ledger.lines(["step"]):
        spent = spent.plus(line.spent) if (line.step or "").startswith(f"run {run.number}, ") else spent
    version, efforts = adopted(search, history), Proof.model_validate(run.proof).effort if run.proof else None
    saving = None
    if version and efforts and efforts.before.cost is not None and efforts.after.cost is not None:
        saving = efforts.before.cost - efforts.after.cost
    closest = None if version or search.best else search.closest
    return Frontier(
        goal=search.goal,
        margin=run.margin,
        cases=search.cases,
        points=search.points,
        chosen=version.candidate if version else None,
        version=version.version if version else None,
        closest=closest.name if closest else None,
        complete=bool(run.proof) and not search.cut_short,
        spent=spent,
        saving_per_1000=None if saving is None else saving * 1000,
        break_even=math.ceil(round(spent.cost / saving, 6)) if saving and saving > 0 else None,
    )


def latest_frontier(workspace: Workspace, evidence: Evidence) -> Frontier | None:
    """Return the frontier of the search under way, or else the last one that was recorded."""
    run = workspace.runs.latest() if workspace.has_state else None
    if run and not run.ended and (live := frontier_of(run, workspace.versions.history, Ledger(workspace.database))):
        return live
    for row in reversed(list(evidence.rows("frontier"))):
        with suppress(ValidationError):
            return Frontier.model_validate(row["frontier"])
    return None
