"""Draws an audit's sample: runs both versions on the test cases, and stores a random few of their replies."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from tuner.core.case import Case, as_text
from tuner.core.errors import InputError
from tuner.core.hashing import digest
from tuner.core.keys import Mask
from tuner.core.messages import Message
from tuner.core.record import Record
from tuner.core.transcript import transcript
from tuner.core.tries import Trajectory
from tuner.core.variables import shown_vars
from tuner.dataset.audits import AuditItem, add_items
from tuner.dataset.sheets import comparable
from tuner.evaluation.audit import sampling_order
from tuner.evaluation.heldout import ALL_SPENT, able_to_prove
from tuner.evaluation.pairs import Pair, Side, compare_resolved
from tuner.evaluation.proof import unit_of
from tuner.graders.judge import skill_loads, steps_of
from tuner.loop.engine import Engine
from tuner.loop.workspace import Workspace
from tuner.project.compare import count_look
from tuner.project.eval import side_draws, split_cases
from tuner.project.overview.masking import known_keys, report_mask
from tuner.systems.evidence import Evidence
from tuner.systems.history import Version


class DrawnCase(NamedTuple):
    """What an audit keeps of each test case."""

    key: str
    unit: int
    gain: float
    """By the grader."""


class Draw(Record):
    """A sample, with all that an estimate needs beside its ratings. It holds no case's text."""

    id: str = ""
    audit: str
    """Shared by all draws of the same two systems, in either order."""
    first: str
    last: str
    """The ids of the versions' rows."""
    number: int
    """Which comparison on these test cases this is, as proofs count them."""
    tested: str
    """A hash of the test split as it was."""
    graded: tuple[float, float]
    """Each version's score by the grader."""
    cases: dict[str, DrawnCase]
    same: list[str]
    """The cases to which both gave the same reply."""
    unresolved: list[str]
    sample: dict[str, tuple[str, str]]
    """By case, the items of `first` and `last`."""

    @property
    def items(self) -> list[str]:
        """The sample's items. An id is a hash, so sorting shuffles them."""
        return sorted({item for both in self.sample.values() for item in both})


def audit_id(a: Version, b: Version) -> str:
    return digest(sorted((a.hash, b.hash)))


def read_draws(evidence: Evidence, audit: str | None = None) -> list[Draw]:
    rows = (row for row in evidence.rows("audit") if audit in (None, row["audit"]))
    return [Draw.model_validate({name: row[name] for name in Draw.model_fields if name in row}) for row in rows]


def hash_test_split(workspace: Workspace) -> str:
    return digest(sorted((entry.id, entry.key) for entry in workspace.cases.entries("test")))


def draw_sample(workspace: Workspace, engine: Engine, first: Version, last: Version, size: int) -> Draw:
    """Draw and store `size` replies: both versions' replies to half as many cases, among those where they differ."""
    audit, pairs, number = audit_id(first, last), *_compare(engine, first, last)
    mask = report_mask(known_keys(workspace))
    items = {pair.case.id: _items_of(pair, audit, mask) for pair in pairs if not pair.error}
    gains = {pair.case.id: _gain(pair) for pair in pairs}
    differing = {id: gains[id] for id, (one, other) in items.items() if one.id != other.id}
    sample = sampling_order(differing, digest(audit, engine.settings.seed))[: size // 2]
    units = {name: place for place, name in enumerate(dict.fromkeys(unit_of(pair.case) for pair in pairs))}
    resolved = [pair for pair in pairs if not pair.error]
    draw = Draw(
        audit=audit,
        first=first.id,
        last=last.id,
        number=number,
        tested=hash_test_split(workspace),
        graded=(fmean(p.before.tries[0].value for p in resolved), fmean(p.after.tries[0].value for p in resolved)),
        cases={p.case.id: DrawnCase(p.case.key, units[unit_of(p.case)], gains[p.case.id]) for p in pairs},
        same=sorted(items.keys() - set(differing)),
        unresolved=[pair.case.id for pair in pairs if pair.error],
        sample={id: (items[id][0].id, items[id][1].id) for id in sample},
    )
    draw = draw.model_copy(update={"id": digest(draw.model_dump(mode="json", include={"cases", "sample"}))})
    add_items(workspace.cases, [item for id in sample for item in items[id]])
    engine.evidence.add("audit", draw.model_dump(mode="json"))
    return draw


def _compare(engine: Engine, first: Version, last: Version) -> tuple[list[Pair], int]:
    """Run both versions on the test cases that could prove, and count that as a look at them."""
    draws = side_draws(engine, None, False)
    before, after = (Side(engine.versions.system(v.hash), v.version, draws) for v in (first, last))
    engine.cases.settle()
    if not engine.cases.entries("test"):
        raise InputError(
            "An audit needs test cases, and there are none.",
            "Add cases: tuner sets some aside for testing once there are 40.",
        )
    _, cases = split_cases(engine, "test")
    if not (cases := able_to_prove(engine.cases, engine.evidence, cases, before.system, after.system, engine.emit)):
        raise InputError(f"There is nothing to audit: {ALL_SPENT}.", "Add some with `tuner dataset add FILE`.")
    for side in (before, after):
        engine.target.check(side.system)
        engine.check_models(side.system)
    engine.meter.step = "audit"
    pairs = compare_resolved(engine.runner, before, after, cases, "audit", "The audit", "audit")
    return pairs, count_look(engine, before, after, pairs)


def _gain(pair: Pair) -> float:
    """The grader's gain on the tries that people are shown, which are the first of each side."""
    return 0.0 if pair.error else round(pair.after.tries[0].value - pair.before.tries[0].value, 6)


def _items_of(pair: Pair, audit: str, mask: Mask) -> list[AuditItem]:
    """Make the two items of a case. They have the same id if a rater could not tell them apart."""
    case, tries = pair.case, [side.tries[0].trajectory for side in (pair.before, pair.after)]
    reference = "\n".join([case.answer or "", *(f"- {line.text}" for line in case.rubric)]).strip()
    shared, items = {"id": "", "case": case.id, "input": mask(_input(case, tries)), "reference": mask(reference)}, []
    for trajectory in tries:
        reply, turns = shown_reply(case, trajectory)
        item = AuditItem.model_validate(shared | mask.all({"reply": reply, "turns": [t.compact() for t in turns]}))
        # With a letter first, no spreadsheet takes an id for a number.
        id = "r" + digest(audit, comparable(item.input), comparable(item.whole_reply))
        items.append(item.model_copy(update={"id": id}))
    return items


def _input(case: Case, tries: Sequence[Trajectory]) -> str:
    """Write out what was asked, with the variables that either version was given."""
    said = case.input if isinstance(case.input, str) else transcript(Trajectory(messages=case.messages))
    given = {name for one in tries for name in shown_vars(case, one, [line.text for line in case.rubric])}
    values = [f"{name}: {as_text(value)}" for name, value in case.vars.items() if name in given]
    return "\n\n".join(filter(None, [said, *values]))


def shown_reply(case: Case, trajectory: Trajectory) -> tuple[str, list[Message]]:
    """Return the reply with the files that it changed, and its turns. Reading a skill would give the version away."""
    left = {name: trajectory.state[name] for name in ("diff", "files", "removed") if name in trajectory.state}
    reply = "\n\n".join(filter(None, [trajectory.text, transcript(Trajectory(state=left))]))
    loads, turns = skill_loads(trajectory), []
    for step in map(Message.portable, steps_of(case, trajectory)):
        calls = [call for call in step.tool_calls if call.id not in loads]
        if step.tool_call_id not in loads and (calls or not step.tool_calls):
            turns.append(step.model_copy(update={"tool_calls": calls}))
    return reply, [*turns, Message(role="assistant", content=reply)] if turns else []
