"""Gathers the ratings that may tune the judge, and splits them by case into train, dev and test."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.agent.prompt import given_vars
from tuner.core.case import Case, Split
from tuner.core.errors import InputError
from tuner.core.hashing import digest
from tuner.core.messages import Message
from tuner.core.text import count
from tuner.core.wording import wording_of
from tuner.dataset.duplicates import families
from tuner.dataset.ratings import RatingStore, reply_id
from tuner.dataset.splits import DisjointSets
from tuner.evaluation.audit import shuffled
from tuner.evaluation.proof import unit_of
from tuner.graders.judge import SameAnswer
from tuner.loop.engine import Engine
from tuner.loop.workspace import Workspace
from tuner.project.judge import LabelledReply, read_labelled

_FEWEST_CASES, _FEWEST_OF_EACH = 12, 3
_TEST_SHARE, _DEV_SHARE = 0.3, 0.25


@dataclass(frozen=True)
class Unit:
    """The rated replies to one case and its near-duplicates, which go into one split together."""

    replies: list[LabelledReply]
    cases: list[Case]
    """The project's cases that it is about."""

    @property
    def marks(self) -> set[str]:
        """Hashes of its inputs, by which a later alignment knows it again."""
        return {reply.case.twin_key for reply in self.replies}

    @property
    def loose(self) -> set[str]:
        """Hashes of the inputs that a file gave without naming a case. They may become cases later."""
        known = {case.id for case in self.cases}
        return {reply.case.twin_key for reply in self.replies if reply.case.id not in known}


def gather(workspace: Workspace, engine: Engine, file: Path | None) -> tuple[dict[str, Unit], dict[str, int]]:
    """Return the stored ratings and the file's by unit, and how many were left out for each reason."""
    cases, left_out = {case.id: case for case in engine.cases.with_units(engine.cases.cases())}, Counter[str]()
    rated = [*_stored(workspace, engine, cases), *(read_labelled(workspace, engine, file) if file else ())]
    units = {}
    for name, unit in _units(rated, cases).items():
        if any(case.split == "test" for case in (*unit.cases, *(reply.case for reply in unit.replies))):
            left_out["test cases"] += len(unit.replies)
            continue
        alike = defaultdict(list)
        for reply in unit.replies:
            if reply.lines:
                alike[identity(reply)].append(reply)
            left_out["no rubric"] += not reply.lines
        settled = [majority for same in alike.values() if (majority := _majority(same))]
        left_out["raters tied"] += len(alike) - len(settled)
        if settled:
            units[name] = Unit(settled, unit.cases)
    return units, dict(+left_out)


def identity(reply: LabelledReply) -> str:
    """Hash all that the judge is asked about a reply."""
    return digest(reply.case.key, [line.text for _, line in reply.lines], reply_id(reply.turns[-1].text, reply.turns))


def require_enough(units: Collection[Unit], left_out: dict[str, int]) -> None:
    """Raise unless each split can have both passes and fails, without which a judge that never varies looks good."""
    passes, fails = (sum(any(r.passed == verdict for r in unit.replies) for unit in units) for verdict in (True, False))
    if len(units) < _FEWEST_CASES or min(passes, fails) < _FEWEST_OF_EACH:
        unused = ", ".join(f"{number:,} ({why})" for why, number in left_out.items())
        raise InputError(
            f"There are too few ratings: {count(len(units), 'rated case')}, {passes:,} with a pass and {fails:,} with "
            f"a fail.{f' Left out: {unused}.' if unused else ''}",
            f"It takes {_FEWEST_CASES} cases, with {_FEWEST_OF_EACH} of each, and 100 are better. Rate replies to "
            "train cases in `tuner review`, or give a file.",
        )


def split(units: dict[str, Unit], tuned_on: Collection[str], seed: int) -> dict[str, Split]:
    """Deal the units into splits, each with its share of the rarer verdict.

    One that an earlier alignment was `tuned_on` is never a test, and the analyst never sees the project's dev cases.
    """
    verdicts = Counter(reply.passed for unit in units.values() for reply in unit.replies)
    rarer, strata = verdicts[True] < verdicts[False], defaultdict(list)
    for name in shuffled(units, str(seed)):
        strata[any(reply.passed == rarer for reply in units[name].replies)].append(name)
    held = {name for name, unit in units.items() if any(case.split == "dev" for case in unit.cases)}
    splits: dict[str, Split] = {}
    for names in strata.values():
        names.sort(key=lambda name: name not in held)
        unseen = [name for name in names if units[name].marks.isdisjoint(tuned_on)]
        splits |= dict.fromkeys(unseen[: round(len(names) * _TEST_SHARE)], "test")
        for place, name in enumerate([name for name in names if name not in splits]):
            splits[name] = "dev" if name in held or place < round(len(names) * _DEV_SHARE) else "train"
    return splits


def _stored(workspace: Workspace, engine: Engine, cases: dict[str, Case]) -> Iterator[LabelledReply]:
    """Yield the stored ratings of today's cases. A rating is of the whole reply, and so of all the judge's lines."""
    _, system = workspace.resolve(None)
    for row in RatingStore(workspace.cases).ratings():
        if (case := cases.get(row.case)) and case.twin_key == row.question:
            judges = [judge for judge in engine.grading.judges(case) if not judge.negate]
            if judges and case.expected is not None and not any(judge.reads_expected(case) for judge in judges):
                judges.append(SameAnswer(type="judge", instructions=judges[0].instructions))
            lines = [(judge, line) for judge in judges for line in judge.lines(case)]
            turns = row.turns or [Message(role="assistant", content=row.reply)]
            given = given_vars(system, system.config.agents.values(), case)
            yield LabelledReply(case, lines, turns, given, row.passed, row.note)


def _units(rated: Sequence[LabelledReply], cases: dict[str, Case]) -> dict[str, Unit]:
    """Group the ratings by case. A row that names no case goes with every case whose input is nearly its own."""
    sets, loose = DisjointSets[str](), [reply.case for reply in rated if reply.case.id not in cases]
    if loose:
        everything = [*loose, *cases.values()]
        asked = [wording_of(case.model_copy(update={"setup": {}}).compact())._replace(answer="") for case in everything]
        keys = families([case.twin_key for case in everything], asked)
        with_loose = set(keys[: len(loose)])
        for case, key in zip(everything, keys, strict=True):
            if key in with_loose:
                sets.join(unit_of(case), key)
    units: dict[str, Unit] = {}
    for reply in rated:
        units.setdefault(sets.root(unit_of(cases.get(reply.case.id, reply.case))), Unit([], [])).replies.append(reply)
    for case in cases.values():
        if unit := units.get(sets.root(unit_of(case))):
            unit.cases.append(case)
    return units


def _majority(same: Sequence[LabelledReply]) -> LabelledReply | None:
    """Return most raters' verdict on one reply, with their notes. None if they are evenly divided."""
    if not (lead := sum(1 if reply.passed else -1 for reply in same)):
        return None
    agreeing = [reply for reply in same if reply.passed == (lead > 0)]
    return replace(agreeing[0], note=" ".join(dict.fromkeys(reply.note for reply in agreeing if reply.note)))
