"""Holds back enough of every limit for the proof."""

import math
from collections.abc import Sequence
from dataclasses import replace

from tuner.core.events import Event
from tuner.core.system import System
from tuner.core.tries import Try
from tuner.evaluation.retention import guarded
from tuner.loop.engine import Engine
from tuner.loop.forecast import Forecaster
from tuner.loop.pools import Pools
from tuner.loop.proving import proof_cases
from tuner.loop.runs import Run, RunStore
from tuner.loop.train_queue import TrainQueue
from tuner.models.limits import Amount

_UNTIMED_SHARE, _LEAST_SHARE = 1 / 6, 1 / 50
"""Of a time limit, for each side of the proof: until a try has been timed, and after that at least."""
_GATE_SLACK = 1.2
_LAST_CALL = 4
"""A call is admitted at a token a byte, which is about this many times what it comes to."""


def proof_side(engine: Engine, forecaster: Forecaster, pools: Pools, system: System) -> tuple[Amount, Amount]:
    """Return what the proof is likely to take on one system, and what it is safe to hold back for that."""
    _, cases = proof_cases(pools, engine.settings.gate.max_cases)
    tries, each = len(cases) * engine.settings.gate.trials, forecaster.a_try(system, cases)
    likely = replace(forecaster.amount(*each.times(tries)), seconds=(each.seconds or 0) * tries)
    slack = 1.25 + _LAST_CALL / tries
    safe = Amount(math.ceil(likely.calls * 1.05), likely.tokens * slack, likely.cost * slack, likely.seconds * 2)
    if "seconds" in engine.meter.limited:
        share = _UNTIMED_SHARE if each.seconds is None else _LEAST_SHARE
        safe = safe.most(Amount(seconds=engine.meter.limits.seconds * share))
    return likely, safe


def shortfall(needed: Amount, left: Amount) -> str:
    """Return a warning if the proof does not fit in what is left, and else nothing."""
    if kind := needed.over(left):
        return (
            f"The proof alone takes about {needed.words(kind)}, and the limit leaves {left.words(kind)}. "
            "Unless it turns out cheaper, the run will stop without a verdict, and the next `tuner start` goes on."
        )
    return ""


class Reserve:
    """Sets aside on the meter what the proof will take, so that tuning cannot spend it."""

    def __init__(self, engine: Engine, run: Run, queue: TrainQueue, runs: RunStore) -> None:
        self._engine, self._run, self._queue, self._runs = engine, run, queue, runs
        self._said: str | None = None
        self.held = False
        self.known: Sequence[Try] = ()
        """Tries of the proof's first side, to forecast it by while other models are at work."""

    def adjust(self, head: System) -> None:
        """Reserve for whichever system would make the proof dearest: the present one, or a candidate at the gate."""
        engine, meter = self._engine, self._engine.meter
        if not meter.limited:
            return
        forecaster, versions = Forecaster(engine, self._queue.pools, self.known), engine.versions
        began = versions.history.row(self._run.first)
        against = versions.history.row(self._run.baseline or self._run.first)
        origin = versions.system(against.hash) if against else head
        first, last = (proof_side(engine, forecaster, self._queue.pools, system) for system in (origin, head))
        short = shortfall(first[0] + last[0], meter.left())
        # Holding back all of the limit, before there is a change to prove, would end every `start` with nothing done.
        if not (meter.spent.calls or self._run.step) and (began is None or began.hash == head.hash):
            short = short or shortfall(first[1] + last[1], meter.left())
        self.held = not short
        meter.reserved = Amount()
        for safe in () if short else (last[1], *self._rivals(forecaster, first[1])):
            meter.reserved = meter.reserved.most(first[1] + safe)
        self._tell(short)

    def affords(self, head: System, system: System, tries: int) -> bool:
        """Return whether the limits allow so many tries of a system, and then its gate against `head` and the proof."""
        engine, pools = self._engine, self._queue.pools
        if not engine.meter.limited:
            return True
        forecaster, (cases, gate) = Forecaster(engine, pools), pools.gate(engine.settings.gate)
        cases = [*cases, *guarded([*pools.dev, *pools.train], engine.settings.retention)]
        unmeasured = sum(case.id not in engine.evidence.outcomes[head.hash] for case in cases)
        # Its parent may have to run those tries too, and the gate may run cases again to tell noise from change.
        tries = math.ceil((2 * tries + (len(cases) + unmeasured) * gate.trials) * _GATE_SLACK)
        each = forecaster.a_try(system, cases)
        needed = replace(forecaster.amount(*each.times(tries)), seconds=(each.seconds or 0) * tries)
        if self.held:
            needed += engine.meter.reserved.most(proof_side(engine, forecaster, pools, system)[1] * 2)
        return not needed.over(engine.meter.left())

    def release(self) -> None:
        self._engine.meter.reserved = Amount()

    def _rivals(self, forecaster: Forecaster, first: Amount) -> list[Amount]:
        """Return each open candidate's side of the proof. Drops one that is too dear, lest it crowd out another."""
        engine, pools, runs = self._engine, self._queue.pools, self._runs
        step = [c for number in self._run.step if (c := runs.candidate(number)) and c.state in ("proposed", "passed")]
        cases, gate = pools.gate(engine.settings.gate)
        sides, dear = {}, []
        for candidate in step:
            system = engine.versions.system(candidate.hash)
            sides[candidate.number] = proof_side(engine, forecaster, pools, system)[1]
            each, tries = forecaster.a_try(system, cases), len(cases) * gate.trials
            needed = first + sides[candidate.number] + forecaster.amount(*each.times(tries))
            if candidate.state == "proposed" and replace(needed, calls=0, seconds=0).over(engine.meter.left()):
                dear.append(candidate)
        if dear and len(dear) < len(step):
            dropped = {"state": "dropped", "why": "its gate and proof would not fit in what the limit leaves"}
            runs.put(self._run, [candidate.model_copy(update=dropped) for candidate in dear])
            return [sides[candidate.number] for candidate in step if candidate not in dear]
        return list(sides.values())

    def _tell(self, short: str) -> None:
        meter = self._engine.meter
        if short and not self._said:
            self._engine.emit(Event("warning", short))
        elif self._said is None:
            shares = (f"{meter.reserved.words(kind)} of {meter.left().words(kind)}" for kind in meter.limited)
            self._engine.emit(Event("notice", f"Reserving {', '.join(shares)} for the final proof."))
        self._said = self._said or short
