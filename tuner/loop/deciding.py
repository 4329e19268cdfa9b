"""The second half of a step: passes or rejects its candidates, and keeps one or none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tuner.core.case import Case
from tuner.core.events import Event
from tuner.core.protocols import Candidate
from tuner.core.system import System
from tuner.core.text import some
from tuner.core.tries import CANDIDATE_DRAW
from tuner.evaluation.gate import NOISE_PROBE, Ruling, clear_win, gate_for, is_noisy
from tuner.evaluation.heldout import record_use
from tuner.evaluation.pairs import Side, compare_resolved, numbered_draws
from tuner.evaluation.retention import audit, guarded, lost_pins
from tuner.loop.approval import Approver, with_decision
from tuner.loop.engine import Engine
from tuner.loop.pools import Pools
from tuner.loop.runs import LeverProgress, Run, RunStore
from tuner.loop.training import freeze
from tuner.systems.history import Version

REJECTIONS_IN_A_ROW = 3
_EMPTY_STEPS_IN_A_ROW = 6
_SPARES = 2
_PIN_DRAWS = 3


def count_empty_steps(progress: LeverProgress, steps: int = 1) -> None:
    """Count steps that brought nothing to the gate. They are cheap, so a lever gets more of them than rejections."""
    progress.barren += steps
    if progress.barren >= _EMPTY_STEPS_IN_A_ROW:
        progress.done = "step after step brought nothing to the gate"


def count_step(progress: LeverProgress, decided: Sequence[Candidate]) -> None:
    """Add a closed step to its lever's progress, and end the lever's turn after too many in vain."""
    gated = [candidate for candidate in decided if candidate.gated]
    if any(candidate.state != "rejected" for candidate in gated):
        progress.idle = 0
    if any(candidate.state == "kept" for candidate in decided):
        progress.rejected = progress.barren = 0
    elif progress.ends_itself:
        return
    elif gated:
        progress.rejected += sum(candidate.state == "rejected" and candidate.role != "spare" for candidate in gated)
        progress.barren = 0
    elif any(candidate.state == "rejected" for candidate in decided):
        count_empty_steps(progress)
    if progress.rejected >= REJECTIONS_IN_A_ROW:
        progress.done = f"{progress.rejected} candidates in a row were rejected"


def to_gate(candidates: Sequence[Candidate]) -> Candidate | None:
    """Return the next candidate to gate. A few spares are gated, and only if nothing else has passed."""
    spares = sum(candidate.gated and candidate.role == "spare" for candidate in candidates)
    wanted = spares < _SPARES and not any(c.state == "passed" and c.role != "spare" for c in candidates)
    waiting = [c for c in candidates if c.state == "proposed" and (c.role != "spare" or wanted)]
    return min(waiting, key=lambda candidate: candidate.role == "spare", default=None)


def best(candidates: Sequence[Candidate]) -> Candidate | None:
    """Return the winner among those that passed: the largest gain, then the fewest tokens, then the first."""
    passed = [candidate for candidate in candidates if candidate.state == "passed"]
    return min(passed, key=lambda c: (-round(c.merit, 9), c.tokens, c.number), default=None)


def rebase(parent: System, candidate: System, head: System) -> System | None:
    """Put the candidate's changes on top of `head`. Returns None if `head` has changed one of the same files."""
    paths = {path for path in {*parent.files, *candidate.files} if parent.files.get(path) != candidate.files.get(path)}
    if any(head.files.get(path) != parent.files.get(path) for path in paths):
        return None
    files = {path: sha for path, sha in head.files.items() if path not in paths}
    return System(files | {path: sha for path, sha in candidate.files.items() if path in paths}, candidate.objects)


@dataclass(frozen=True)
class Decider:
    """Takes the candidates of the open step through the gate, the audit and any approval, and keeps the best."""

    engine: Engine
    run: Run
    runs: RunStore
    record_edits: Callable[[], Version]
    affords: Callable[[System, System, int], bool] = lambda head, system, tries: True

    def advance(self, pools: Pools) -> None:
        """Take the open step one move further. Each move is stored, so a kill between two loses nothing."""
        candidates = self._candidates()
        head, winner = self.record_edits(), best(candidates)
        if winner and (version := self._version_of(winner)):
            self._close(candidates, winner, version)
        elif winner and not winner.approval and (approval := self.runs.decision(winner)):
            self.runs.put(self.run, [with_decision(winner, approval)])  # Before any rebase, so a rejection stands.
        elif overtaken := [c for c in candidates if c.state in ("proposed", "passed") and c.parent != head.hash]:
            rebased = [self._rebased(candidate, head) for candidate in overtaken]
            if self.run.frozen and all(candidate.state == "dropped" for candidate in rebased):
                self._take_again(candidates, "the system")
            else:
                self.runs.put(self.run, rebased)
        elif moved := self._moved(candidates, head, pools):
            self._take_again(candidates, moved)
        elif waiting := to_gate(candidates):
            self.runs.put(self.run, [self._gate(waiting, candidates, pools)])
        elif winner and not winner.audit and (suite := self._suite(pools)):
            self.runs.put(self.run, [self._audit(winner, suite)])
        # While a search tunes a model, nothing is asked: a change of model is approved as a whole.
        elif winner and self.run.approve and not (winner.approval or self.run.tuning):
            Approver(self.engine, self.run, self.runs, self.record_edits).wait(winner)
        elif winner:
            self._keep(winner, head)
        else:
            self._close(candidates)

    def cut_short(self, pools: Pools, why: str = "the budget ran out first") -> None:
        """End the open step without another call. One that has passed the gate and any audit goes on as usual."""
        while self.run.step:
            dropped = {"state": "dropped", "why": why}
            unaudited = ("proposed", "passed") if self._suite(pools) else ("proposed",)
            unsure = [c for c in self._candidates() if c.state == "proposed" or (c.state in unaudited and not c.audit)]
            self.runs.put(self.run, [c.model_copy(update=dropped) for c in unsure])
            self.advance(pools)

    def audited(self, candidate: Candidate, pools: Pools) -> Candidate:
        """Return a candidate that has passed the gate as the audit leaves it, if the project has cases to guard."""
        return self._audit(candidate, suite) if (suite := self._suite(pools)) else candidate

    def _gate(self, candidate: Candidate, step: Sequence[Candidate], pools: Pools) -> Candidate:
        """Compare a candidate with its parent, and return it passed or rejected. The rule is in evaluation/gate.py."""
        engine = self.engine
        engine.emit(Event("phase", "gate"))
        rivals = [c for c in step if c is not candidate and c.state in ("proposed", "passed") and c.role != "spare"]
        ruling = (not rivals and self._clear_win(candidate, pools)) or self._judge(candidate, best(step), pools)
        record_use(engine.evidence, pools.gate(engine.settings.gate)[0])
        code = engine.target.fingerprint(engine.versions.system(candidate.hash))
        engine.evidence.add_outcomes((result for pair in ruling.pairs for result in pair.after.tries), code=code)
        figures = {"gained": ruling.gained, "lost": ruling.lost, "merit": ruling.merit, "tokens": ruling.tokens}
        return candidate.model_copy(
            update={"state": "passed" if ruling.keep else "rejected", "why": ruling.why, "gated": True, **figures}
        )

    def _clear_win(self, candidate: Candidate, pools: Pools) -> Ruling | None:
        """Spare a parent that has not been measured most of the gate, if the winner of a race is far ahead of it."""
        engine, (cases, settings) = self.engine, pools.gate(self.engine.settings.gate)
        known = engine.evidence.outcomes[candidate.parent]
        if candidate.train_gain <= 0 or settings.rule == "strict" or all(case.id in known for case in cases):
            return None
        draws = numbered_draws(settings.trials)
        before = Side(engine.versions.system(candidate.parent), "baseline", draws)
        return clear_win(
            engine.runner, settings, cases, before, Side(engine.versions.system(candidate.hash), candidate.label, draws)
        )

    def _judge(self, candidate: Candidate, rival: Candidate | None, pools: Pools) -> Ruling:
        engine, (cases, settings) = self.engine, pools.gate(self.engine.settings.gate)
        parent, system = engine.versions.system(candidate.parent), engine.versions.system(candidate.hash)
        if self.run.noisy is None and settings.noisy != "auto":
            self.run.noisy = settings.noisy
        elif self.run.noisy is None:
            # Under a limit, the gate itself comes before finding out whether replies vary.
            probed = cases if self.affords(parent, system, min(NOISE_PROBE, len(cases)) // 2) else []
            self.run.noisy = is_noisy(engine.runner, parent, probed) or (False if probed else None)
        gate = gate_for(candidate, engine.runner, settings, cases, bool(self.run.noisy))
        code = engine.target.fingerprint(parent)
        baseline = [result for measure in gate.baseline(parent) for result in measure.tries]
        engine.evidence.add_outcomes(baseline, "dev" if pools.gates_on_dev else "all", code=code)
        return gate.judge(parent, system, candidate.label, rival.merit if rival else None)

    def _audit(self, candidate: Candidate, suite: Sequence[Case]) -> Candidate:
        """Run the retention suite and the pinned cases on the winner, and return it audited or rejected."""
        engine, store = self.engine, self.engine.versions
        engine.emit(Event("phase", "audit"))
        # As at the gate, a noisy model's draws serve this decision only.
        trials, prefix = engine.settings.gate.trials, CANDIDATE_DRAW if self.run.noisy else ""
        before = Side(store.system(candidate.parent), "baseline", numbered_draws(trials))
        after = Side(store.system(candidate.hash), candidate.label, numbered_draws(trials, prefix))
        record_use(engine.evidence, suite)
        what = f"The audit of {candidate.label}"
        pairs = compare_resolved(engine.runner, before, after, suite, "audit", what)
        lost = lost_pins(pairs)
        if lost and self.run.noisy:  # One miss may be chance, so it has to miss most of its further draws too.
            sides = [replace(side, draws=numbered_draws(_PIN_DRAWS, "pinned-")) for side in (before, after)]
            again = compare_resolved(engine.runner, sides[0], sides[1], lost, "audit", what)
            lost = [
                pair.case
                for pair in again
                if pair.difference < 0 and 2 * sum(t.passed for t in pair.after.tries) < _PIN_DRAWS
            ]
        if lost:
            why = f"vetoed: it loses the pinned {some([case.id for case in lost], 5)}"
            return candidate.model_copy(update={"state": "rejected", "why": why})
        vetoed, why = audit(pairs, engine.settings.retention)
        return candidate.model_copy(update={"state": "rejected", "why": why} if vetoed else {"audit": why})

    def _keep(self, winner: Candidate, head: Version) -> None:
        """Make the winner the next version. The move after this one finds that version, and closes the step."""
        self.engine.emit(Event("phase", "finish"))
        versions = self.engine.versions
        system = versions.system(winner.hash)
        versions.keep(
            head, system, lever=winner.lever, candidate=winner.label, cases=winner.cases, message=winner.summary
        )

    def _candidates(self) -> list[Candidate]:
        return [candidate for number in self.run.step if (candidate := self.runs.candidate(number))]

    def _close(
        self, candidates: Sequence[Candidate], winner: Candidate | None = None, version: Version | None = None
    ) -> None:
        decided = [self._final(candidate, winner, version) for candidate in candidates]
        for candidate in decided:
            self.engine.evidence.add_once("candidate", candidate.model_copy(update={"cases": []}).compact())
        # Another lever's candidates, which joined the step, count neither for it nor against it.
        lever = decided[0].lever
        count_step(self.run.turns.setdefault(lever, LeverProgress()), [c for c in decided if c.lever == lever])
        self.run.step, self.run.frozen = [], None
        self.runs.put(self.run, decided)
        for candidate in sorted(decided, key=lambda candidate: candidate.state == "kept"):
            outcome = f"kept as {candidate.version}" if candidate.version else candidate.state
            outcome += f" for {candidate.model}" if candidate.model else ""
            text = f"{candidate.label} was {outcome}: {'; '.join(filter(None, [candidate.why, candidate.audit]))}"
            self.engine.emit(Event("version" if candidate.version else "decision", text, candidate.compact()))

    def _final(self, candidate: Candidate, winner: Candidate | None, version: Version | None) -> Candidate:
        update: dict[str, Any] = {}
        if winner and candidate.number == winner.number:
            update = {"state": "kept", "version": version and version.version}
        elif winner and candidate.state == "passed":
            update = {"state": "dropped", "why": f"{candidate.why}, but {winner.label} won"}
        elif candidate.state == "proposed":
            update = {"state": "dropped", "why": "it came close, and another went to the gate before it"}
        return candidate.model_copy(update=update)

    def _version_of(self, winner: Candidate) -> Version | None:
        versions = self.engine.versions.history.versions
        return next((v for v in reversed(versions) if (v.candidate, v.hash) == (winner.label, winner.hash)), None)

    def _rebased(self, candidate: Candidate, head: Version) -> Candidate:
        store = self.engine.versions
        system = rebase(store.system(candidate.parent), store.system(candidate.hash), store.system(head.hash))
        if system is None:
            return candidate.model_copy(update={"state": "dropped", "why": f"{head.version} changed the same files"})
        system.objects.put(system.manifest)
        self.engine.emit(Event("notice", f"{candidate.label} is gated again, on top of {head.version}."))
        anew = {"state": "proposed", "audit": "", "approval": None}
        return candidate.model_copy(update=anew | {"parent": head.hash, "hash": system.hash})

    def _moved(self, candidates: Sequence[Candidate], head: Version, pools: Pools) -> str:
        frozen = self.run.frozen
        if frozen is None or not any(candidate.state in ("proposed", "passed") for candidate in candidates):
            return ""
        system = self.engine.versions.system(head.hash)
        now = freeze(self.engine, pools, system)
        return frozen.moved(now.model_copy(update={"parts": frozen.parts | now.parts}))

    def _take_again(self, candidates: Sequence[Candidate], moved: str) -> None:
        self.run.turns[candidates[0].lever].steps -= 1
        dropped = {"state": "dropped", "why": f"{moved} changed after it was trained, so the step is taken again"}
        self._close([candidate.model_copy(update=dropped) for candidate in candidates])

    def _suite(self, pools: Pools) -> list[Case]:
        return guarded([*pools.dev, *pools.train], self.engine.settings.retention)
