"""The end of a run: its first version against its last, on the test split."""

from collections.abc import Iterable, Sequence
from typing import Any

from tuner.core.case import Case
from tuner.core.hashing import digest
from tuner.evaluation.pairs import Pair, Side, compare, numbered_draws, require_resolved
from tuner.evaluation.proof import Proof, prove
from tuner.loop.engine import Engine
from tuner.loop.pools import Pools
from tuner.loop.runs import Run
from tuner.systems.history import Version


def proof_cases(pools: Pools, most: int | None) -> tuple[str, list[Case]]:
    """Without a test split there is only a description to give, on cases that tuning has used."""
    return ("test", pools.test) if pools.test else ("all", [*pools.dev, *pools.train][:most])


def run_proof(engine: Engine, run: Run, pools: Pools, last: Version) -> Proof:
    first = engine.workspace.versions.history.row(run.first) or last
    split, cases = proof_cases(pools, engine.settings.gate.max_cases)
    draws = numbered_draws(engine.settings.gate.trials)
    before, after = (Side(engine.workspace.versions.system(v.hash), v.version, draws) for v in (first, last))
    pairs = compare(engine.runner, before, after, cases, "proof")
    require_resolved([pair.error for pair in pairs], len(cases), "The proof")
    engine.evidence.add_outcomes((result for pair in pairs for result in pair.before.tries), split)
    engine.evidence.add_outcomes(result for pair in pairs for result in pair.after.tries)
    names = {"first": first.version, "last": last.version, "split": split}
    if first.hash == last.hash:
        same = {"low": 0.0, "high": 0.0, "verdict": "unproven", "note": "the system did not change"}
        return prove(pairs).model_copy(update=names | same)
    if split != "test":
        return prove(pairs).model_copy(update=names | {"verdict": "unproven", "note": "no case was held out"})
    identity = digest(first.hash, last.hash, sorted(pair.after.tries[0].basis for pair in pairs))
    proof = prove(pairs, _number(engine.evidence.rows("proof"), identity, pairs)).model_copy(update=names)
    ids = sorted(case.id for case in cases)
    row = {"id": identity, "first": first.id, "last": last.id, "on": ids, "proof": proof.model_dump()}
    engine.evidence.add_once("proof", row)
    return proof


def _number(earlier: Iterable[dict[str, Any]], identity: str, pairs: Sequence[Pair]) -> int:
    """Each look at any of the same test cases counts, but the same look again does not."""
    ids = {pair.case.id for pair in pairs}
    looks = dict.fromkeys([*(row["id"] for row in earlier if ids.intersection(row["on"])), identity])
    return list(looks).index(identity) + 1
