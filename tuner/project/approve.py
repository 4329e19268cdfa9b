"""`approve` and `reject`: show the candidate that waits for a person, and store what they decide."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from tuner.core.errors import InputError, TunerError
from tuner.core.protocols import Approval, Candidate
from tuner.core.record import Record
from tuner.core.tries import Try
from tuner.dataset.heldout import without_held_out
from tuner.evaluation.tries import TryStore
from tuner.loop.workspace import Workspace
from tuner.project.overview.lineage import changes_between
from tuner.project.overview.masking import known_keys, report_mask
from tuner.project.review.raters import rater_name
from tuner.project.show import CandidateStory, candidate_story

_SHORT_HASH = 8


class Reply(Record):
    """What one system replied to a case, and how it was graded."""

    text: str
    score: float
    feedback: str


class Flip(Record):
    """A case on which a candidate scores higher or lower than the version in place."""

    id: str
    split: str
    gained: bool
    input: str
    expected: str | None
    before: Reply | None
    after: Reply | None
    """None where that try is no longer on this machine."""


class Held(CandidateStory):
    """A candidate that waits for approval, with the cases that it flips, those that it loses first."""

    flips: list[Flip]
    ref: str
    """What to call it in `approve` and `reject`: its name, or its hash if it was held with other files before."""


class Decision(Approval):
    """A decision that was stored."""

    candidate: str
    hash: str
    running: bool
    """Whether a run is going on, which takes it up at once. Otherwise the next `start` does."""


def held(workspace: Workspace) -> Held | None:
    """Gather what a person needs to decide on the candidate that waits, if one does."""
    if (candidate := workspace.runs.waiting()) is None:
        return None
    story = candidate_story(workspace, candidate.number)
    ref = candidate.label if len(workspace.runs.holds(candidate)) == 1 else candidate.hash[:_SHORT_HASH]
    shown = Held(**dict(story), flips=list(_flips(workspace, story)), ref=ref)
    return Held.model_validate(report_mask(known_keys(workspace)).all(shown.model_dump(mode="json")))


def held_for_page(workspace: Workspace) -> dict[str, Any] | None:
    """Return the same, with its diff in the form that the page draws."""
    if (found := held(workspace)) is None:
        return None
    changes = None
    with suppress(TunerError):
        changes = changes_between(workspace, found.parent, found.hash, report_mask(known_keys(workspace)))
    return found.model_dump(exclude={"diff", "analyses", "relatives"}) | {"changes": changes}


def decide(workspace: Workspace, name: str, approved: bool, reason: str, by: str | None) -> Decision:
    """Store a decision on the candidate that waits. `name` is its name or the start of its hash."""
    candidate = _named(workspace, name.strip().lower())
    reason = report_mask(known_keys(workspace))(" ".join(reason.split()))
    approval = Approval(
        approved=approved,
        by=rater_name(workspace.layout.root, by),
        at=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        reason=reason and without_held_out(reason, workspace.cases.cases()),
    )
    if not workspace.runs.decide(candidate, approval):
        raise InputError(f"Someone else has just decided on {candidate.label}.", f"See `tuner show {candidate.label}`.")
    return Decision(**dict(approval), candidate=candidate.label, hash=candidate.hash, running=workspace.running)


def _named(workspace: Workspace, name: str) -> Candidate:
    """Return the candidate that waits, if `name` can only mean the files that it has now."""
    if (candidate := workspace.runs.waiting()) is None:
        raise InputError(
            "No candidate waits for approval.", "To approve each change before it is kept, run `tuner start --approve`."
        )
    if len(name) >= _SHORT_HASH and candidate.hash.startswith(name):
        return candidate
    hashes, look = workspace.runs.holds(candidate), "Run `tuner approve` to see it and decide."
    if name != candidate.label and not any(len(name) >= _SHORT_HASH and hash.startswith(name) for hash in hashes):
        raise InputError(f"The candidate that waits is {candidate.label}, not {name}.", look)
    if len(hashes) > 1:
        raise InputError(f"{candidate.label} has changed since it first waited: it now includes an edit.", look)
    return candidate


def _flips(workspace: Workspace, candidate: Candidate) -> Iterator[Flip]:
    """Yield the flips of the gate and of the race before it. Test cases are in neither."""
    store = TryStore(workspace.database)
    ways = dict.fromkeys([*candidate.lost, *candidate.broke], False)
    ways |= {id: True for id in (*candidate.gained, *candidate.mended) if id not in ways}
    known = {entry.id for entry in workspace.cases.find(list(ways)) if entry.split != "test"}
    for id in filter(known.__contains__, ways):
        case, gained = workspace.cases.get(id), ways[id]
        tries = [stored.result for stored in store.of_case(id) if stored.result.key == case.key]
        before, after = _reply(tries, candidate.parent, best=not gained), _reply(tries, candidate.hash, best=gained)
        yield Flip(
            id=id, split=case.split, gained=gained, input=case.text, expected=case.answer, before=before, after=after
        )


def _reply(tries: Sequence[Try], system: str, *, best: bool) -> Reply | None:
    """Return a system's best or worst reply, since on a noisy model only some of its tries show the flip."""
    own = [result for result in reversed(tries) if result.system == system and not result.failed]
    if (result := (max if best else min)(own, key=lambda each: each.value, default=None)) is None:
        return None
    calls = [f"{call.name} {call.arguments}" for call in result.trajectory.tool_calls]
    return Reply(text="\n".join([*calls, result.trajectory.text]).strip(), score=result.value, feedback=result.feedback)
