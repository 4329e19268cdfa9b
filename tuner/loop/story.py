"""`show`: what has happened to a case."""

from tuner.core.case import Case
from tuner.core.record import Record
from tuner.core.tries import Try
from tuner.dataset.store import Note
from tuner.evaluation.tries import TryStore
from tuner.loop.rounds import Round
from tuner.loop.workspace import Workspace


class ShownTry(Try):
    stage: str
    version: str
    """The label of its system: a version, a candidate, or the start of the hash."""


class CaseStory(Record):
    case: Case
    state: str
    """Of its current round; for a held-out case, its split."""
    rounds: list[Round]
    tries: list[ShownTry]
    notes: list[Note]


def case_story(workspace: Workspace, id: str) -> CaseStory:
    case, history = workspace.cases.get(id), workspace.versions.history
    labels = {candidate.hash: candidate.label for candidate in workspace.runs.candidates()}
    labels |= {version.hash: version.version for version in reversed(history.versions)}
    rounds = workspace.rounds.of_case(id)
    current = max((round for round in rounds if round.key == case.key), key=lambda round: round.number, default=None)
    tries = [
        ShownTry(
            **dict(stored.result),
            stage=stored.stage,
            version=labels.get(stored.result.system, stored.result.system[:8]),
        )
        for stored in TryStore(workspace.database).of_case(id)
    ]
    state = current.state if current else "pending" if case.split == "train" else case.split
    return CaseStory(case=case, state=state, rounds=rounds, tries=tries, notes=workspace.cases.notes(id))
