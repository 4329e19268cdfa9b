"""`judge align`: tunes the judge's instructions against people's ratings, and measures it on ratings held out."""

from collections import Counter
from collections.abc import Sequence
from difflib import unified_diff
from pathlib import Path

from ruamel.yaml.scalarstring import LiteralScalarString

from tuner.core.config.edit import with_key
from tuner.core.errors import InputError
from tuner.core.events import Event
from tuner.core.record import Record
from tuner.evaluation.agreement import Agreement, agreement
from tuner.evaluation.heldout import record_use
from tuner.loop.engine import Engine
from tuner.loop.workspace import Workspace
from tuner.models.ledger import Spent
from tuner.project.align.ratings import gather, require_enough, split
from tuner.project.align.tuning import tune
from tuner.project.judge import require_judge
from tuner.storage import durable


class JudgeAgreement(Agreement):
    """How often the judge agrees with people: in all, and on their passes and their fails apart."""

    on_passes: float | None
    on_fails: float | None

    @property
    def balanced(self) -> float:
        """The mean of the two rates. It is 0.5 for a judge that always says the same, however lopsided the ratings."""
        return ((self.on_passes or 0) + (self.on_fails or 0)) / 2


class Instructions(Record):
    """The judge's instructions as they now are, and how this command changed them."""

    changed: bool
    instructions: str
    diff: str


class Alignment(Instructions):
    """The result of `judge align`. `before` and `after` are measured on ratings that tuning did not see."""

    before: JudgeAgreement
    after: JudgeAgreement
    """Of the instructions that tuning ended with, even if they were not kept."""
    why: str
    """Why nothing was changed, if nothing was."""
    ratings: dict[str, int]
    """How many rated replies each split had."""
    left_out: dict[str, int]
    usage: Spent


def align_judge(workspace: Workspace, engine: Engine, file: Path | None) -> Alignment:
    """Tune the judge's instructions, and put them into tuner.yaml if they agree better with people."""
    require_judge(engine)
    if "analyst" not in engine.roles and not engine.settings.prose.agent:
        hint = "Add an `analyst:` model to tuner.yaml, such as `analyst: openai/gpt-5`."
        raise InputError("Aligning the judge needs an analyst to write its instructions.", hint)
    with workspace.writing(), workspace.stop.watching(workspace.layout.stop):
        engine.cases.settle()
        units, left_out = gather(workspace, engine, file)
        require_enough(units.values(), left_out)
        earlier = {mark for row in engine.evidence.rows("alignment") for mark in row["tuned_on"]}
        splits = split(units, earlier, engine.settings.seed)
        sizes = Counter(splits[name] for name, unit in units.items() for _ in unit.replies)
        said = (
            f"Tuning on {sizes['train']:,} ratings, with {sizes['dev']:,} for the gate and {sizes['test']:,} held out."
        )
        engine.emit(Event("notice", said))
        old, tuned = engine.settings.judge_instructions, tune(engine, units, splits)
        before, after = (_measure(tuned.people, verdicts) for verdicts in (tuned.before, tuned.after))
        why = "no draft passed the gate" if tuned.instructions == old.strip() else _objection(before, after)
        if not why:
            # Whether the instructions were kept rested on every rating, so none of their cases may prove later.
            record_use(engine.evidence, (case for unit in units.values() for case in unit.cases))
            marks = sorted(mark for name, unit in units.items() if splits[name] != "test" for mark in unit.marks)
            used = {"tuned_on": marks, "inputs": sorted(mark for unit in units.values() for mark in unit.loose)}
            engine.evidence.add("alignment", {"before": old, "after": tuned.instructions} | used)
        change = _write(workspace, old, old if why else tuned.instructions)
    counts = {"ratings": dict(sizes), "left_out": left_out}
    return Alignment(**dict(change), **counts, before=before, after=after, why=why, usage=engine.meter.spent)


def undo_alignment(workspace: Workspace) -> Instructions:
    """Put back the instructions that the judge had before the alignment that gave it the present ones."""
    with workspace.writing():
        now = workspace.settings.judge_instructions
        made = [row for row in workspace.evidence().rows("alignment") if row["after"] == now.strip()]
        if not made:
            hint = "If you have changed `judge_instructions` in tuner.yaml since, edit or delete it there."
            raise InputError("The judge's instructions are not from an alignment, so there is nothing to undo.", hint)
        return _write(workspace, now, made[-1]["before"])


def _measure(people: Sequence[bool], judge: Sequence[bool]) -> JudgeAgreement:
    found = agreement(list(zip(people, judge, strict=True)))
    fails = found.verdicts - found.passes
    return JudgeAgreement(
        **dict(found),
        on_passes=1 - found.false_fails / found.passes if found.passes else None,
        on_fails=1 - found.false_passes / fails if fails else None,
    )


def _objection(before: JudgeAgreement, after: JudgeAgreement) -> str:
    """Say why tuned instructions are not to be kept, if there is a reason."""
    if (after.kappa or 0) <= 0:
        return "on the held-out ratings, the tuned judge is not shown to do better than chance"
    return "on the held-out ratings, the tuned judge does worse" if after.balanced < before.balanced else ""


def _write(workspace: Workspace, old: str, new: str) -> Instructions:
    """Replace the instructions in tuner.yaml, and leave the rest of the file as it is."""
    if new != old:
        if workspace.settings.judge_instructions != old:
            hint = "Your edit stays. Run the command again to go on from it."
            raise InputError("`judge_instructions` in tuner.yaml was edited meanwhile.", hint)
        edited = with_key(workspace.document, ["judge_instructions"], LiteralScalarString(new) if new else None)
        durable.write_atomic(workspace.layout.settings.resolve(), edited.raw)
    lines = unified_diff(old.splitlines(), new.splitlines(), "before", "after", lineterm="")
    return Instructions(changed=new != old, instructions=new, diff="\n".join(lines))
