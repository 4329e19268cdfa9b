"""The end of a run: compares its first version, or its baseline, with its last on the test split."""

from tuner.core.case import Case
from tuner.core.hashing import digest
from tuner.evaluation.effort import Efforts, effort
from tuner.evaluation.heldout import ALL_SPENT, able_to_prove, look_number
from tuner.evaluation.pairs import Side, compare_resolved, numbered_draws
from tuner.evaluation.proof import Proof, prove
from tuner.loop.engine import Engine
from tuner.loop.pools import Pools
from tuner.loop.runs import Run, RunStore
from tuner.systems.history import Version


def proof_cases(pools: Pools, most: int | None) -> tuple[str, list[Case]]:
    """Return the split and the cases of the proof. Without a test split, cases that tuning used give a description."""
    return ("test", pools.test) if pools.test else ("all", [*pools.dev, *pools.train][:most])


def prove_run(engine: Engine, run: Run, runs: RunStore, pools: Pools, last: Version, *, ends: bool = False) -> Proof:
    """Make the run's proof as far as the version `last`, and store it with the run."""
    engine.meter.step = f"run {run.number}, proof"
    proof = _compare_ends(engine, run, pools, last)
    run.proof, run.ended = proof.model_dump(), ends
    runs.put(run)
    return proof


def _compare_ends(engine: Engine, run: Run, pools: Pools, last: Version) -> Proof:
    """Compare the two ends of the run, and record that as a proof if held-out cases can bear one."""
    first = engine.versions.history.row(run.baseline or run.first) or last
    split, cases = proof_cases(pools, engine.settings.gate.max_cases)
    draws = numbered_draws(engine.settings.gate.trials)
    before, after = (Side(engine.versions.system(v.hash), v.version, draws) for v in (first, last))
    able: list[Case] = []
    if pools.test and first.hash != last.hash:
        able = able_to_prove(engine.cases, engine.evidence, cases, before.system, after.system, engine.emit)
    cases = able or cases
    codes = [engine.target.fingerprint(side.system) for side in (before, after)]
    pairs = compare_resolved(engine.runner, before, after, cases, "proof", "The proof")
    engine.evidence.add_outcomes((t for pair in pairs for t in pair.before.tries), split, code=codes[0])
    engine.evidence.add_outcomes((t for pair in pairs for t in pair.after.tries), code=codes[1])
    names: dict[str, object] = {"first": first.version, "last": last.version, "split": split}
    if run.search:
        resolved = [pair for pair in pairs if not pair.error]
        names["effort"] = Efforts(
            before=effort(engine.meter, before.system, [t for pair in resolved for t in pair.before.tries]),
            after=effort(engine.meter, after.system, [t for pair in resolved for t in pair.after.tries]),
        )
    if first.hash == last.hash:
        note = "the system is the baseline itself" if run.baseline else "the system did not change"
        same = {"low": 0.0, "high": 0.0, "verdict": "unproven", "note": note}
        return prove(pairs).model_copy(update=names | same)
    if not able:
        note = ALL_SPENT if pools.test else "no case was held out"
        return prove(pairs, margin=run.margin).unclaimed(note).model_copy(update=names)
    identity = digest(first.hash, last.hash, sorted(pair.after.tries[0].basis for pair in pairs))
    ids = sorted(pair.case.id for pair in pairs)
    proof = prove(pairs, look_number(engine.cases, engine.evidence, identity, ids), margin=run.margin).model_copy(
        update=names
    )
    row = {"id": identity, "first": first.id, "last": last.id, "on": ids, "proof": proof.model_dump()}
    engine.evidence.add_once("proof", row)
    return proof
