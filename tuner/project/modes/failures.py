"""Gathers the failures that there are to group: the graders' misses, and the replies that people found fault with.

Test cases are left out here, so nothing that is made of kinds can rest on one.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

from tuner.core.case import Case, key_of
from tuner.core.hashing import digest
from tuner.core.messages import Message
from tuner.dataset.ratings import RatingStore, reply_id
from tuner.evaluation.tries import TryStore
from tuner.levers.prose.analysis_store import AnalysisStore
from tuner.loop.workspace import Workspace
from tuner.storage.database import Database

LOGGED = "logged"
"""Stands where a version's name would, for the replies of traces."""
_MOST_VERSIONS = 10
_LONGEST = 2000
_DISLIKES = (0, -1, "0", "fail", "failed", "false", "no", "bad", "negative", "incorrect", "down", "thumbs_down")


@dataclass
class Failure:
    """One faulty reply to one case, however many versions gave it."""

    case: Case
    reply: str
    reply_id: str
    finish: str = "stop"
    missed: bool = False
    """Whether the graders failed it. If not, only a person did."""
    feedback: str = ""
    notes: list[str] = field(default_factory=list)
    cause: str = ""
    """What the analyst made of it while it tuned."""
    versions: list[str] = field(default_factory=list)

    @property
    def id(self) -> str:
        """A hash that changes with a new note, so that the failure is then grouped by what the note says."""
        return digest(self.case.id, self.reply_id, self.case.expected, self.notes)

    def misses(self, line: str) -> bool:
        """Say whether the judge found that the reply does not meet this rubric line."""
        return f'Not met: "{line}"' in self.feedback

    @property
    def held_out(self) -> bool:
        return self.case.split != "train"


class Column(NamedTuple):
    """A version, with the cases on which its failures could have been seen."""

    name: str
    run: dict[str, frozenset[str]]
    """Each case, with the parts of its score, such as the ids of rubric lines."""
    rated: set[str]
    cases: frozenset[str]
    """The keys of `run`."""


class Observed(NamedTuple):
    """The train and dev cases, their failures, and the versions that were run on them, oldest first."""

    cases: dict[str, Case]
    failures: list[Failure]
    columns: list[Column]


class _Graded(NamedTuple):
    reply: str
    reply_id: str
    finish: str
    passed: bool
    feedback: str
    parts: frozenset[str]


class _Read(NamedTuple):
    """What was read while the cases had one stamp. A report is made again and again while a run goes on."""

    stamp: str
    cases: dict[str, Case]
    keys: set[tuple[str, str]]
    tries: dict[int, _Graded | None]
    """By number. A purge frees numbers for other tries, but it changes the stamp too."""


_READ: WeakKeyDictionary[Database, _Read] = WeakKeyDictionary()


def _read(workspace: Workspace) -> _Read:
    stamp, read = workspace.cases.stamp(), _READ.get(workspace.database)
    if read is None or read.stamp != stamp:
        cases = {case.id: case for case in workspace.cases.cases() if case.split != "test"}
        read = _READ[workspace.database] = _Read(stamp, cases, _keys(workspace, cases), {})
    return read


def observe(workspace: Workspace) -> Observed:
    read, history = _read(workspace), workspace.versions.history
    cases, tries = read.cases, _latest_tries(workspace, read)
    failures: dict[tuple[str, str], Failure] = {}
    givers: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for system, graded in tries.items():
        name = history.latest_name(system)
        for id, result in graded.items():
            givers[id, result.reply_id].append(name)
            if not result.passed:
                fresh = Failure(cases[id], result.reply, result.reply_id, result.finish, True, result.feedback)
                failures.setdefault((id, result.reply_id), fresh).versions.append(name)
    rated: defaultdict[str, set[str]] = defaultdict(set)
    for case, reply, key, note in _verdicts(workspace, cases):
        is_logged = case.logged is not None and key == reply_id(case.logged.reply, case.logged.messages)
        versions = [*[LOGGED] * is_logged, *givers[case.id, key]]
        for name in versions:
            rated[name].add(case.id)
        if note is not None:
            failure = failures.setdefault((case.id, key), Failure(case, reply[:_LONGEST], key))
            failure.versions = versions
            failure.notes = sorted({*failure.notes, note} - {""})
    _add_causes(workspace, failures, tries)
    runs = {LOGGED: dict.fromkeys(rated[LOGGED], frozenset[str]())}
    runs |= {history.latest_name(system): {id: each.parts for id, each in run.items()} for system, run in tries.items()}
    columns = [Column(name, run, rated[name], frozenset(run)) for name, run in runs.items() if run]
    return Observed(cases, list(failures.values()), columns)


def _latest_tries(workspace: Workspace, read: _Read) -> dict[str, dict[str, _Graded]]:
    """Return each case's latest try by system, for the first version that was run and the latest ones."""
    store, (_, cases, keys, unpacked) = TryStore(workspace.database), read
    numbers: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for heading in store.headings():
        if (heading.case, heading.key) in keys:
            numbers[heading.system][heading.case] = heading.number
    newest_first = dict.fromkeys(v.hash for v in reversed(workspace.versions.history.versions) if v.hash in numbers)
    systems = list(newest_first)[::-1]
    found = {}
    for system in systems[:1] + systems[1:][1 - _MOST_VERSIONS :]:
        unpacked |= {n: _unpack(store, n, cases[id]) for id, n in numbers[system].items() if n not in unpacked}
        if graded := {id: result for id, number in numbers[system].items() if (result := unpacked[number])}:
            found[system] = graded
    return found


def _keys(workspace: Workspace, cases: Mapping[str, Case]) -> set[tuple[str, str]]:
    """Return the keys under which tries still count. A miss stays one when its case gains a rubric line or a check."""
    keys = {(id, case.key) for id, case in cases.items()}
    revised = {id: case.compact() for id, case in cases.items() if case.rev > 1}
    for revision in workspace.cases.history() if revised else ():
        if now := revised.get(revision.id):
            then = revision.case
            same = all(then.get(name) == now.get(name) for name in ("input", "expected", "vars", "setup"))
            if same and all(part in now.get(name, []) for name in ("rubric", "checks") for part in then.get(name, [])):
                keys.add((revision.id, key_of(then)))
    return keys


def _unpack(store: TryStore, number: int, case: Case) -> _Graded | None:
    if not (parts := store.apart(number)) or (result := parts[0].result).failed:
        return None
    turns = [Message.model_validate(message) for message in parts[1][result.trajectory.start :]]
    trajectory = result.trajectory.model_copy(update={"messages": turns, "start": 0})
    own = trajectory.own_turns(case)
    calls = [f"{call.name} {call.arguments}" for turn in own for call in turn.tool_calls]
    reply, feedback = ("", "") if result.passed else (trajectory.text or "\n".join(calls), result.feedback)
    key, graded = reply_id(trajectory.text, own), frozenset(result.score.parts if result.score else ())
    return _Graded(reply[:_LONGEST], key, trajectory.finish, result.passed, feedback[:_LONGEST], graded)


def _verdicts(workspace: Workspace, cases: Mapping[str, Case]) -> Iterator[tuple[Case, str, str, str | None]]:
    """Yield what people said of replies: the case, the reply, its id, and their note, which is None for a pass."""
    for rating in RatingStore(workspace.cases).ratings():
        if (case := cases.get(rating.case)) and case.twin_key == rating.question:
            yield case, rating.reply, rating.reply_id, None if rating.passed else rating.note.strip()
    for case in cases.values():
        for said in case.logged.feedback if case.logged else ():
            value = said.value.lower() if isinstance(said.value, str) else said.value
            if case.logged and said.by == "person" and said.comment.strip() and value in _DISLIKES:
                yield case, case.logged.reply, reply_id(case.logged.reply, case.logged.messages), said.comment.strip()


def _add_causes(
    workspace: Workspace, failures: Mapping[tuple[str, str], Failure], tries: Mapping[str, Mapping[str, _Graded]]
) -> None:
    """Give each miss the analyst's cause for it, and the notes on its case if it has none of its own."""
    store, notes = AnalysisStore.in_project(workspace.layout), defaultdict[str, list[str]](list)
    for note in workspace.cases.notes():
        notes[note.id] += [] if note.once.startswith("retry") else [note.text.strip()]
    for failure in failures.values():
        failure.notes = failure.notes or notes[failure.case.id][-1:]
    analysed = set(store.paths())
    for id in {id for id, _ in failures if analysed and store.path(id) in analysed}:
        for analysis in store.of(id):
            if (result := tries.get(analysis.system, {}).get(id)) and (id, result.reply_id) in failures:
                failures[id, result.reply_id].cause = analysis.cause
