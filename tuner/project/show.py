"""`show`: gathers what has happened to a case, or to a candidate."""

from contextlib import suppress

from tuner.core.case import Case
from tuner.core.errors import InputError, TunerError
from tuner.core.protocols import Candidate
from tuner.core.record import Record
from tuner.core.tries import Try
from tuner.dataset.store import Note
from tuner.evaluation.tries import TryStore
from tuner.levers.prose.analysis_store import Analysis, AnalysisStore, edits_for
from tuner.loop.rounds import Round
from tuner.loop.workspace import CANDIDATE, Workspace
from tuner.systems.diff import Diff, diff


class ShownTry(Try):
    """A stored try, with the stage and the version that it was run in."""

    stage: str
    version: str
    """The label of its system: a version, a candidate, or the start of the hash."""
    phase: str
    """`mem` if the agent had memory, and else `nomem`."""


class ShownAnalysis(Analysis):
    """An analysis of a miss, with the candidates that it led to."""

    case: str
    version: str
    led_to: list[str]
    """The candidates that were made for the case while this was its latest analysis."""


class CaseStory(Record):
    """A case with its rounds, tries, notes, analyses and candidates."""

    case: Case
    state: str
    """Of its current round; for a held-out case, its split."""
    rounds: list[Round]
    tries: list[ShownTry]
    notes: list[Note]
    analyses: list[ShownAnalysis]
    candidates: list[Candidate]
    """Those that it was behind."""


class CandidateStory(Candidate):
    """A candidate with its diff, the analyses behind it, and the candidates related to it."""

    name: str
    on: str
    """The label of its parent."""
    diff: Diff | None
    """None where its files are no longer on this machine."""
    analyses: list[ShownAnalysis]
    relatives: list[Candidate]
    """Its parts, what it is part of, what it builds on and what builds on it."""


def story(workspace: Workspace, name: str) -> CaseStory | CandidateStory:
    """Gather the story of the case or the candidate of that name.

    A case whose id looks like a candidate's name comes first; `candidate:c12` then names the candidate.
    """
    number = CANDIDATE.fullmatch(name.removeprefix("candidate:"))
    try:
        return case_story(workspace, name)
    except InputError:
        if number is None:
            raise
    return candidate_story(workspace, int(number[1]))


def candidate_story(workspace: Workspace, number: int) -> CandidateStory:
    everyone, versions = workspace.runs.candidates(), workspace.versions
    recorded = {row["number"]: row for row in workspace.evidence().rows("candidate")}
    candidate = workspace.runs.candidate(number)
    if candidate is None and number in recorded:  # From another machine.
        candidate = Candidate.model_validate({k: v for k, v in recorded[number].items() if k != "kind"})
    if candidate is None:
        last = max([*recorded, *(other.number for other in everyone)], default=0)
        hint = f"The latest candidate is c{last}." if last else "`tuner start` and `tuner propose` make candidates."
        raise InputError(f"There is no case or candidate c{number}.", hint)
    on, changes = versions.history.name(candidate.parent), None
    with suppress(TunerError):
        before, after = versions.system(candidate.parent), versions.system(candidate.hash)
        outcomes = workspace.evidence().outcomes
        changes = diff((on, candidate.label), before, after, outcomes, workspace.layout.root, workspace.roots)
    own = {f"c{part}" for part in (number, *candidate.parts)}
    analyses = [a for id in candidate.cases for a in analyses_of(workspace, id, everyone) if own.intersection(a.led_to)]
    relatives = [
        other
        for other in everyone
        if other.number in (*candidate.parts, candidate.builds_on) or number in (*other.parts, other.builds_on)
    ]
    facts = {"name": candidate.label, "on": on, "diff": changes, "analyses": analyses, "relatives": relatives}
    return CandidateStory.model_validate(dict(candidate) | facts)


def analyses_of(workspace: Workspace, case: str, candidates: list[Candidate]) -> list[ShownAnalysis]:
    """List the analyses of a case's misses, each with the candidates that it led to."""
    analyses = AnalysisStore.in_project(workspace.layout).of(case)
    made = [edit.number for edit in edits_for(case, candidates)] if analyses else []
    source = {n: next((a.id for a in reversed(analyses) if n not in a.after), "") for n in made}
    return [
        ShownAnalysis(
            **dict(analysis),
            case=case,
            version=workspace.versions.history.name(analysis.system),
            led_to=[f"c{number}" for number in made if source[number] == analysis.id],
        )
        for analysis in analyses
    ]


def case_story(workspace: Workspace, id: str) -> CaseStory:
    case, history = workspace.cases.get(id), workspace.versions.history
    candidates = workspace.runs.candidates()
    labels = {candidate.hash: candidate.label for candidate in reversed(candidates)}
    labels |= {version.hash: version.version for version in reversed(history.versions)}
    rounds = workspace.rounds.of_case(id)
    current = max((round for round in rounds if round.key == case.key), key=lambda round: round.number, default=None)
    tries = [
        ShownTry(
            **dict(stored.result),
            stage=stored.stage,
            version=labels.get(stored.result.system, stored.result.system[:8]),
            phase="mem" if "recalled" in stored.result.trajectory.state else "nomem",
        )
        for stored in TryStore(workspace.database).of_case(id)
    ]
    state = current.state if current else "pending" if case.split == "train" else case.split
    return CaseStory(
        case=case,
        state=state,
        rounds=rounds,
        tries=tries,
        notes=workspace.cases.notes(id),
        analyses=analyses_of(workspace, id, candidates),
        candidates=[candidate for candidate in candidates if id in candidate.cases],
    )
