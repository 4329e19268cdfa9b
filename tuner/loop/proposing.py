"""The first half of a step: asking the levers, cheapest first, for candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.core.case import Case
from tuner.core.errors import InputError, TunerError
from tuner.core.events import Event
from tuner.core.hashing import derive_seed
from tuner.core.protocols import Brief, Candidate, Draft, Lever, Proposal
from tuner.core.system import System
from tuner.core.tries import Try
from tuner.levers.registry import in_order, make_lever
from tuner.loop.board import Board
from tuner.loop.engine import Engine
from tuner.loop.runs import Run, Turn
from tuner.systems.tracking import covers


def usable_levers(
    engine: Engine, run: Run, system: System, cases: Sequence[Case]
) -> tuple[dict[str, Lever], dict[str, str]]:
    """Those that can run, and for each of the others the reason."""
    usable, skipped = {}, {}
    for name in in_order(engine.settings.levers if run.levers is None else run.levers):
        lever = make_lever(name, engine.context)
        if why := engine.target.obstacle(system, name) or lever.obstacle(system, cases):
            skipped[name] = why
        else:
            usable[name] = lever
    return usable, skipped


@dataclass(frozen=True)
class Proposer:
    engine: Engine
    run: Run
    board: Board

    def open_step(self, system: System) -> bool:
        """Whether anything moved. A lever that waits for more cases holds up those after it."""
        pending = len(self.board.unplayed())
        if pending and not self.board.having("parked"):
            return False
        for name, lever in self.active_levers(system).items():
            brief = self._brief(name, system, pending)
            if self._take(name, brief, lever.propose(brief)):
                return True
            if pending:
                break
        return False

    def active_levers(self, system: System) -> dict[str, Lever]:
        usable, _ = usable_levers(self.engine, self.run, system, self.board.teaching)
        return {name: lever for name, lever in usable.items() if not self.run.turns.get(name, Turn()).done}

    def _brief(self, name: str, system: System, pending: int) -> Brief:
        board, workspace = self.board, self.engine.workspace
        cases = board.teaching
        visible = {case.id: case for case in cases}
        workspace.cases.mark_seen(visible)
        parked = [
            c for c in board.having("parked") if board.rounds[c.id].steps.get(name, 0) < self.engine.settings.tries
        ]
        step = self.run.turns.get(name, Turn()).steps
        retries = sum(round.number - 1 for round in board.rounds.values())

        def run_train(candidate: System, wanted: Sequence[Case]) -> list[Try]:
            if hidden := [case.id for case in wanted if case.id not in visible]:
                raise TunerError(f"The {name} lever asked for {hidden[0]}, which is held out.", "This is a bug in it.")
            return board.tries(candidate, wanted, name)

        return Brief(
            system=system,
            cases=cases,
            parked=board.misses(system, parked),
            completed=board.having("completed"),
            pending=pending,
            step=step,
            seed=derive_seed(self.run.seed, name, step, retries),
            earlier=workspace.runs.candidates(),
            run=run_train,
            model=self.engine.role_model(name, f"{self.run.seed}-{retries}"),
            scratch=workspace.layout.local / "levers" / name,
            emit=self.engine.emit,
        )

    def _take(self, name: str, brief: Brief, proposal: Proposal) -> bool:
        if not (proposal.drafts or proposal.difficult or proposal.done):
            return False
        parked = {miss.case.id: self.board.rounds[miss.case.id] for miss in brief.parked}
        candidates = self.number(name, brief.system, proposal.drafts)
        subjects = {id for draft in proposal.drafts for id in draft.cases if id in parked} or (
            parked if candidates else ()
        )
        rounds = {
            id: parked[id].model_copy(update={"steps": parked[id].steps | {name: parked[id].steps.get(name, 0) + 1}})
            for id in subjects
        }
        rounds |= {id: parked[id].given_up(why) for id, why in proposal.difficult.items() if id in parked}
        turn = self.run.turns.setdefault(name, Turn())
        turn.steps += bool(candidates)
        turn.done = proposal.done
        self.run.step = [candidate.number for candidate in candidates]
        with self.engine.workspace.database.transaction():
            self.board.put(rounds.values())
            self.engine.workspace.runs.put(self.run, candidates)
        for candidate in candidates:
            self.engine.emit(Event("candidate", f"{candidate.label} {name}: {candidate.summary}", candidate.compact()))
        return bool(candidates or rounds or proposal.done)

    def number(self, lever: str, parent: System, drafts: Sequence[Draft]) -> list[Candidate]:
        """The drafts as candidates, already rejected if they fail a check that costs nothing."""
        known = [candidate.number for candidate in self.engine.workspace.runs.candidates()]
        last = max([*known, *(row["number"] for row in self.engine.evidence.rows("candidate"))], default=0)
        candidates = []
        for number, draft in enumerate(drafts, last + 1):
            draft.system.objects.put(draft.system.manifest)
            fault = self._fault(parent, draft.system)
            candidates.append(
                Candidate(
                    number=number,
                    lever=lever,
                    parent=parent.hash,
                    hash=draft.system.hash,
                    summary=draft.summary,
                    cases=list(draft.cases),
                    state="rejected" if fault else "proposed",
                    why=fault,
                )
            )
        return candidates

    def _fault(self, parent: System, system: System) -> str:
        if system.hash == parent.hash:
            return "it changes nothing"
        if outside := [path for path in system.files if not covers(self.engine.roots, path)]:
            return f"{outside[0]} is outside the system"
        try:
            self.engine.target.check(system)
        except InputError as error:
            return f"it does not load: {error.message}"
        return ""
