"""`compare`: two systems on the same cases. On test cases that steered nothing it is a proof, and is counted as one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tuner.core.case import Case
from tuner.core.hashing import digest
from tuner.core.messages import Message
from tuner.core.tries import Trajectory, Try
from tuner.evaluation.breakdown import Change, Labels, by_class, by_field, by_label, label_set
from tuner.evaluation.effort import Efforts, effort
from tuner.evaluation.heldout import ALL_SPENT, able_to_prove, look_number, record_use
from tuner.evaluation.margin import require_margin
from tuner.evaluation.pairs import Pair, Side, compare_resolved
from tuner.evaluation.proof import Proof, prove, unit_of
from tuner.graders.json import Json, parse_json
from tuner.loop.engine import Engine
from tuner.loop.workspace import Workspace
from tuner.models.ledger import Spent
from tuner.project.eval import side_draws, split_cases


class Comparison(Proof):
    """The result of `compare`."""

    counted: bool
    """Whether it counts as a proof. If not, `note` says why, and it claims neither `better` nor `within_margin`."""
    units: int
    """The number of independent cases. Duplicates count as one, and so do the cases of a group."""
    trials: int
    noisy: list[str]
    """The cases whose trials disagreed on one side."""
    classes: dict[str, Change]
    labels: Labels | None
    fields: dict[str, Change]
    effort: Efforts
    usage: Spent


def compare_versions(
    workspace: Workspace,
    engine: Engine,
    a: str | int,
    b: str | int | None,
    *,
    split: str | None,
    margin: float | None,
    trials: int | None,
    fresh: bool,
) -> Comparison:
    margin = None if margin is None else require_margin(margin)
    named = [workspace.resolve(name) for name in (a, b)]
    before, after = (Side(system, label, side_draws(engine, trials, fresh)) for label, system in named)
    split, cases = split_cases(engine, split)
    for side in (before, after):
        engine.target.check(side.system)
        engine.check_models(side.system)
    engine.meter.step = "compare"
    cases, note = _standing(engine, before, after, split, cases)
    codes = [engine.target.fingerprint(side.system) for side in (before, after)]
    pairs = compare_resolved(engine.runner, before, after, cases, "compare", "The comparison", "compare")
    resolved = [pair for pair in pairs if not pair.error]
    first, last = [t for p in resolved for t in p.before.tries], [t for p in resolved for t in p.after.tries]
    for tries, code in zip((first, last), codes, strict=True):
        engine.evidence.add_outcomes(tries, split if len(resolved) == len(pairs) else None, code=code)
    efforts = Efforts(before=effort(engine.meter, before.system, first), after=effort(engine.meter, after.system, last))
    return Comparison(
        **_proof(engine, before, after, pairs, split, margin, note) | {"effort": efforts},
        units=len({unit_of(pair.case) for pair in resolved}),
        trials=len(before.draws),
        noisy=[p.case.id for p in resolved if any(len({t.value for t in m.tries}) > 1 for m in (p.before, p.after))],
        classes=by_class(resolved),
        labels=by_label(resolved, label_set(engine.cases.cases(), engine.grading.is_exact)),
        fields=by_field(resolved, _field_scores(engine, [*first, *last])),
        usage=engine.meter.spent,
    )


def _standing(engine: Engine, before: Side, after: Side, split: str, cases: list[Case]) -> tuple[list[Case], str]:
    """The cases to compare on, and why that is no proof, if it is not."""
    if before.system.hash == after.system.hash:
        return cases, "both sides are the same system"
    if split != "test":
        return cases, f"only held-out test cases can show {after.label} to be better"
    able = able_to_prove(engine.cases, engine.evidence, cases, before.system, after.system, engine.emit)
    return (able, "") if able else (cases, ALL_SPENT)


def _proof(
    engine: Engine, before: Side, after: Side, pairs: Sequence[Pair], split: str, margin: float | None, note: str
) -> dict[str, Any]:
    names = {"first": before.label, "last": after.label, "split": split, "counted": not note}
    if not note:
        return dict(prove(pairs, count_look(engine, before, after, pairs), margin=margin)) | names
    if before.system.hash != after.system.hash and split == "all":
        record_use(engine.evidence, (pair.case for pair in pairs))
        if tested := [pair for pair in pairs if pair.case.split == "test"]:
            count_look(engine, before, after, tested)
    return dict(prove(pairs, margin=margin).unclaimed(note)) | names


def count_look(engine: Engine, before: Side, after: Side, pairs: Sequence[Pair]) -> int:
    """Record this look at the test cases, and number it. The same replies seen again are the same look."""
    bases = sorted(pair.after.tries[0].basis for pair in pairs)
    other_draws = [] if before.draws == side_draws(engine, None, False) else [before.draws]
    hashes = before.system.hash, after.system.hash
    forth, back = digest(*hashes, bases, *other_draws), digest(*hashes[::-1], bases, *other_draws)
    earlier = {row["id"] for row in engine.evidence.rows("proof", "look")}
    identity, ids = back if back in earlier else forth, sorted(pair.case.id for pair in pairs)
    if identity not in earlier:
        engine.evidence.add("look", {"id": identity, "on": ids})
    return look_number(engine.cases, engine.evidence, identity, ids)


def _field_scores(engine: Engine, tries: Sequence[Try]) -> Callable[[Case, Try], Mapping[str, float]]:
    """Make a function that scores each field of an expected JSON object. Other replies have every field wrong."""
    plain, model = Json(type="json"), engine.role_model("compare", "")
    graded = {name for result in tries if result.score for name in result.score.parts}

    def scores(case: Case, result: Try) -> Mapping[str, float]:
        if not (result.score and case.answer and isinstance(parse_json(case.answer), dict)):
            return {}
        perfect = Trajectory(messages=[Message(role="assistant", content=case.answer)])
        names = plain.grade(case, perfect, engine.context, model).parts.keys()
        # The project's own `json` grader knows tolerances and which fields to ignore, so it comes first.
        if engine.grading.is_exact(case) or graded.isdisjoint(names):
            parts = plain.grade(case, result.trajectory, engine.context, model).parts
            return {name: parts.get(name, 0.0) for name in names}
        return {name: result.score.parts.get(name, 0.0) for name in names if name in graded}

    return scores
