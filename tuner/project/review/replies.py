"""Gathers the replies to a case that a person can rate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tuner.core.case import Case, key_of, twin_key_of
from tuner.core.messages import Message
from tuner.core.tries import Try
from tuner.dataset.ratings import Rating, reply_id
from tuner.evaluation.tries import TryStore
from tuner.loop.workspace import Workspace


@dataclass(frozen=True)
class CaseReply:
    """One reply to a case, and where it came from."""

    id: str
    source: str
    """A version, or words such as `logged`."""
    text: str
    turns: Sequence[Message]
    system: str = ""
    graded: Try | None = None
    """The try that gave it, if that was graded as the case is now."""


def replies_to(workspace: Workspace, case: Case, ratings: Sequence[Rating]) -> list[CaseReply]:
    """List a case's distinct replies: those of versions from the latest back, the logged one, and any other rated.

    No version's reply to a test case is listed. An audit shows those blind, and they must not guide a person's edits.
    """
    found = [] if case.split == "test" else list(_tried(workspace, case))
    if case.logged:
        text, turns = case.logged.reply, case.logged.messages
        found.append(CaseReply(reply_id(text, turns), "logged", text, turns))
    if case.split != "test":
        found += [CaseReply(row.reply_id, "rated", row.reply, row.turns, row.system) for row in ratings]
    distinct: dict[str, CaseReply] = {}
    return [reply for reply in found if distinct.setdefault(reply.id, reply) is reply]


def _tried(workspace: Workspace, case: Case) -> Iterator[CaseReply]:
    """Yield each version's latest reply. One from before the answer was corrected is still a reply to this input."""
    tries = [stored.result for stored in TryStore(workspace.database).of_case(case.id)]
    keys, history = {case.key}, workspace.versions.history
    if any(result.key != case.key for result in tries):
        revisions = (revision.case for revision in workspace.cases.history(case.id))
        keys |= {key_of(old) for old in revisions if twin_key_of(old) == case.twin_key}
    latest = {result.system: result for result in tries if result.key in keys and result.trajectory.turns}
    versions = dict.fromkeys(version.hash for version in reversed(history.versions) if version.hash in latest)
    for system in versions or list(latest)[-1:]:
        result = latest[system]
        trajectory = result.trajectory.answered(case)
        text, turns = trajectory.text, trajectory.own_turns(case)
        source = history.latest_name(system) if versions else "unsaved change"
        yield CaseReply(reply_id(text, turns), source, text, turns, system, result if result.key == case.key else None)
