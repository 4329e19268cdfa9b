"""Runs a run's train cases, a wave at a time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress

from tuner.core.case import Case
from tuner.core.config.variables import UnsetError
from tuner.core.events import Event
from tuner.core.hashing import digest
from tuner.core.protocols import Miss
from tuner.core.system import System
from tuner.core.text import count
from tuner.core.tries import Try
from tuner.loop.engine import Engine
from tuner.loop.pools import load_pools, select
from tuner.loop.rounds import Round, RoundStore, State, tally
from tuner.loop.runs import Run, RunStore

LARGEST_WAVE = 1024
_SAVE_EVERY = 32


class TrainQueue:
    """Holds the train cases of a run and the round that each is in, and runs those that are due."""

    def __init__(self, engine: Engine, run: Run, runs: RunStore, rounds: RoundStore) -> None:
        self._engine, self._run = engine, run
        self._runs, self._store = runs, rounds
        self.stamp = ""
        self._tried: set[str] = set()
        self._redrawn: set[str] = set()
        self.refresh()

    def refresh(self) -> None:
        """Take in cases that were added or changed meanwhile."""
        cases = self._engine.cases
        if (stamp := cases.stamp()) == self.stamp:
            return
        # A run cannot take on a judge, so a rubric that is written meanwhile waits for the next `start` to ask for one.
        waits, can_grade = bool(self.stamp) and not self._engine.settings.judge, self._engine.grading.can_grade
        self.stamp = stamp
        self.pools = load_pools(cases, lambda case: can_grade(case) and not (waits and case.rubric), self._run.seed)
        self.cases = select(self.pools.train, self._run.selection)
        known, keys = self._store.current(), {case.id: case.key for case in self.cases}
        self.rounds = {id: known.get((id, key)) or Round(case=id, key=key) for id, key in keys.items()}
        grading = self._engine.grading
        self._graders = {case.id: grading.fingerprint(case) for case in self.cases}
        self._unknowns = {case.id: unknown for case in self.cases if (unknown := grading.unknowns(case))}
        scored = self.pools.test or [*self.pools.dev, *self.pools.train]
        self._run.scored_on = digest(sorted((case.key, grading.fingerprint(case)) for case in scored))

    @property
    def learnable(self) -> list[Case]:
        """The cases that levers may learn from. A class or an id narrows only what is run; a limit narrows both."""
        limit = self._run.selection.limit
        ids = {case.id for case in (*self.cases, *self.pools.train[:limit])}
        return [case for case in self.pools.train if case.id in ids]

    def having(self, state: State) -> list[Case]:
        return [case for case in self.cases if self.rounds[case.id].state == state]

    def unplayed(self) -> list[Case]:
        """Return the pending cases, and then those that failed in an earlier `start`."""
        return [*self.having("pending"), *(case for case in self.having("failed") if case.id not in self._tried)]

    def stale(self, state: State, system: System) -> list[Case]:
        """Return the cases in that state whose system, graders, code or models are not known to be as they were."""
        cases, setup = self.having(state), "?"
        if cases:
            with suppress(UnsetError):  # A dry run needs no variable.
                setup = self._engine.runner.setup(system, self._engine.target.fingerprint(system))
        return [case for case in cases if not self._is_on(case.id, system) or self._has_moved(case.id, setup)]

    def tries(self, stage: str, system: System, cases: Sequence[Case], /, again: int = 0) -> list[Try]:
        """Try cases under their rounds' draws, without moving the rounds. Each `again` above 0 is a further draw."""
        work = [(case, f"{draw}+{again}" if again else draw) for case, draw in self._with_draws(cases)]
        return list(self._engine.runner.stream(system, work, stage))

    def misses(self, system: System, cases: Sequence[Case], lever: str = "") -> list[Miss]:
        rows = zip(cases, self.tries("train", system, cases), (self.rounds[case.id] for case in cases), strict=True)
        return [
            Miss(case, last, round.number, round.steps.get(lever, 0)) for case, last, round in rows if not last.failed
        ]

    def begin_wave(self, cases: Sequence[Case]) -> None:
        """Store which cases run next, so that a resumed run finishes the same wave."""
        self._run.wave = [case.id for case in cases[:LARGEST_WAVE]]
        self._runs.put(self._run)

    def finish_wave(self, system: System) -> None:
        """Run the cases of the wave and move their rounds. What has come in is kept, however it ends."""
        engine, ids = self._engine, set(self._run.wave)
        cases = [case for case in self.cases if case.id in ids]
        stage = "recheck" if all(self.rounds[case.id].state == "completed" for case in cases) else "train"
        name, code = engine.versions.history.latest_name(system.hash), engine.target.fingerprint(system)
        name = self._run.tuning.model if self._run.tuning else name
        results: list[Try] = []
        try:
            with closing(
                engine.runner.stream(system, self._with_draws(cases), stage, label=f"{stage}: {name}")
            ) as stream:
                for result in stream:
                    results.append(result)
                    if len(results) == _SAVE_EVERY:
                        self._take(system, code, results)
                        results = []
        finally:
            self._take(system, code, results)
        self._run.wave = []
        self._runs.put(self._run)
        passed = sum(self.rounds[case.id].state == "completed" for case in cases)
        kind = "rechecked case" if stage == "recheck" else "train case"
        engine.emit(Event("notice", f"{name} passes {passed} of {count(len(cases), kind)}."))

    def put(self, rounds: Iterable[Round]) -> None:
        if changed := {round.case: round for round in rounds}:
            self._store.put(changed.values())
            self.rounds |= changed
            self._tried.update(id for id, round in changed.items() if round.state == "failed")

    def forget_failures(self) -> None:
        """Let failed cases run once more, as they do in a new `start`."""
        self._tried.clear()

    def announce(self) -> None:
        _, classes = tally(Counter((case.class_, self.rounds[case.id].state) for case in self.cases))
        self._engine.emit(Event("cases", data={name: counts.model_dump() for name, counts in classes.items()}))

    def _is_on(self, id: str, system: System) -> bool:
        return (self.rounds[id].system, self.rounds[id].graders) == (system.hash, self._graders[id])

    def _has_moved(self, id: str, setup: str, *, asking: bool = True) -> bool:
        """Return whether code or model has changed. Only once a `start`, or rotating models would never let it end."""
        round, client = self.rounds[id], self._engine.client
        is_current = client.is_current if asking else client.replies.is_current
        return id not in self._redrawn and (
            round.setup != setup + self._unknowns.get(id, "") or not all(is_current(*s) for s in round.served.items())
        )

    def _take(self, system: System, code: str, results: Sequence[Try]) -> None:
        setup, again = self._engine.runner.setup(system, code), (r.case for r in results if self._is_on(r.case, system))
        self._redrawn.update(id for id in again if self._has_moved(id, setup, asking=False))
        self._engine.evidence.add_outcomes(results, code=code)
        self.put(self.rounds[r.case].after(r, setup + self._unknowns.get(r.case, "")) for r in results)

    def _with_draws(self, cases: Sequence[Case]) -> list[tuple[Case, str]]:
        return [(case, self.rounds[case.id].draw if case.id in self.rounds else "0") for case in cases]
