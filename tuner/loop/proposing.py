"""The first half of a step: asks the levers, in turn, for candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tuner.core.case import Case
from tuner.core.events import Event
from tuner.core.hashing import derive_seed
from tuner.core.protocols import Candidate, Draft, Lever, LeverContext, Proposal, Pruning, UserEdit
from tuner.core.system import System
from tuner.levers import loading
from tuner.levers.model import CASCADE, LEVER
from tuner.loop.deciding import count_empty_steps
from tuner.loop.engine import Engine
from tuner.loop.reserve import Reserve
from tuner.loop.rounds import Round
from tuner.loop.runs import LeverProgress, Run, RunStore
from tuner.loop.step import check_drafts, lever_context
from tuner.loop.train_queue import TrainQueue
from tuner.loop.training import LoopTraining
from tuner.systems.evidence import Evidence
from tuner.systems.store import VersionStore

_OUTAGE = "an outside error ended it: "


def usable_levers(
    engine: Engine, run: Run, system: System, cases: Sequence[Case]
) -> tuple[dict[str, Lever], dict[str, str]]:
    """Return by name the levers that can run, and for each of the others the reason."""
    named = engine.settings.levers if run.levers is None else run.levers
    if named is not None and run.search:  # The search applies these two itself.
        named = [name for name in named if name not in (LEVER, CASCADE)]
    continuous = bool(run.continuous or run.cycle)  # Also while such a run is being finished.
    return loading.usable_levers(named, engine.context, system, cases, continuous=continuous)


def moved_rounds(lever: str, parked: dict[str, Round], proposal: Proposal) -> list[Round]:
    """Return the rounds of parked cases that a proposal changes. Drafts that name no parked case are for all."""
    named = {id for ids in (proposal.subjects, *(d.cases for d in proposal.drafts)) for id in ids if id in parked}
    subjects = named or (set(parked) if proposal.drafts else set())
    moved = []
    for id, before in parked.items():
        round = before
        if id in subjects:
            steps = before.steps | {lever: before.steps.get(lever, 0) + 1}
            round = round.model_copy(update={"steps": steps, "waits": ""})
        if id in proposal.waiting or id in proposal.failed or id in proposal.difficult:
            waits = "" if id in proposal.difficult else proposal.waiting.get(id, "")
            round = round.model_copy(update={"waits": waits, "outage": proposal.failed.get(id, "")})
        if id in proposal.difficult:
            round = round.given_up(proposal.difficult[id])
        moved += [round] if round != before else []
    return moved


@dataclass(frozen=True)
class Proposer:
    """Gives each lever its turn, and stores what it proposes as the open step."""

    engine: Engine
    run: Run
    queue: TrainQueue
    runs: RunStore
    reserve: Reserve

    def open_step(self, system: System) -> bool:
        """Ask the levers, and return whether anything moved. One that waits for more cases holds up the later ones."""
        pending = len(self.queue.unplayed())
        if pending and not self.queue.having("parked"):
            return False
        levers = self.active_levers(system)
        for name, lever in levers.items():
            context = self._context(name, system)
            proposal = lever.propose(context)
            joining = self._joining(levers, name, system) if proposal.drafts and not context.step else {}
            if self._take(lever, context, proposal, joining):
                return True
            if pending or proposal.waits_for_recheck:
                return False
        if not pending:
            self._pass_on_outage()
        return not pending and self._prune(system)

    def _joining(self, levers: Mapping[str, Lever], name: str, system: System) -> dict[str, Sequence[Draft]]:
        """Return the drafts that the next lever adds to the first step of the lever `name`."""
        after = list(levers)[list(levers).index(name) + 1 :][:1]
        return {n: levers[n].propose(self._context(n, system)).drafts for n in after if levers[n].joins_first_step}

    def _pass_on_outage(self) -> None:
        """Mark the parked cases that a lever never got to before an outage ended it, so that none ends difficult."""
        for name, progress in self.run.turns.items():
            if progress.done.startswith(_OUTAGE):
                rounds = (self.queue.rounds[case.id] for case in self.queue.having("parked"))
                waiting = [r for r in rounds if not r.outage and r.steps.get(name, 0) < self.engine.settings.tries]
                self.queue.put(r.model_copy(update={"outage": progress.done.removeprefix(_OUTAGE)}) for r in waiting)

    def active_levers(self, system: System) -> dict[str, Lever]:
        usable, _ = usable_levers(self.engine, self.run, system, self.queue.learnable)
        return {name: lever for name, lever in usable.items() if not self.run.turns.get(name, LeverProgress()).done}

    def _prune(self, system: System) -> bool:
        for name, lever in usable_levers(self.engine, self.run, system, self.queue.learnable)[0].items():
            progress = self.run.turns.get(name, LeverProgress())
            if isinstance(lever, Pruning) and not progress.pruned:
                context = replace(self._context(name, system), parked=[])
                proposal = lever.prune(context)
                self.run.turns[name] = progress.model_copy(update={"pruned": True})
                if self._take(lever, context, proposal, {}):
                    return True
        return False

    def _context(self, name: str, system: System) -> LeverContext:
        engine, queue, cases, upcoming = self.engine, self.queue, self.queue.learnable, self.queue.unplayed()
        engine.cases.mark_seen(case.id for case in cases)
        parked = [c for c in queue.having("parked") if queue.rounds[c.id].steps.get(name, 0) < engine.settings.tries]
        parked.sort(key=lambda case: queue.rounds[case.id].steps.get(name, 0))
        progress = self.run.turns.get(name, LeverProgress())
        retries = self.run.cycle + sum(round.number - 1 for round in queue.rounds.values())
        given = LeverContext(
            system=system,
            cases=cases,
            parked=queue.misses(system, parked, name),
            completed=queue.having("completed"),
            upcoming=upcoming,
            pending=len(upcoming),
            run=partial(queue.tries, name),
            step=progress.steps,
            idle=progress.idle,
            noisy=bool(self.run.noisy),
            unchecked=len(queue.stale("completed", system)),
            affords=partial(self.reserve.affords, system),
            seed=derive_seed(self.run.seed, name, progress.steps, retries),
            earlier=self._earlier(),
            teacher=self._teacher(),
            user_edits=partial(user_edits, engine.versions),
            model=engine.role_model(name, f"{self.run.seed}-{retries}"),
            training=LoopTraining(engine, name, queue.pools, self.run.continuous),
            scratch=engine.layout.scratch(name),
            emit=engine.emit,
        )
        return lever_context(engine, name, given)

    def _earlier(self) -> list[Candidate]:
        """List all candidates so far. One that was made for another model is not shown to its lever as its own."""
        return [c if c.model == self._model else c.model_copy(update={"lever": LEVER}) for c in self.runs.candidates()]

    def _teacher(self) -> System | None:
        versions, run = self.engine.versions, self.run
        first = versions.history.row(run.baseline or run.first) if run.tuning else None
        return versions.system(first.hash) if first else None

    @property
    def _model(self) -> str:
        return self.run.tuning.model if self.run.tuning else ""

    def _take(
        self, lever: Lever, context: LeverContext, proposal: Proposal, joining: Mapping[str, Sequence[Draft]]
    ) -> bool:
        if proposal.again:
            return True
        name = lever.name
        parked = {miss.case.id: self.queue.rounds[miss.case.id] for miss in context.parked}
        rounds = moved_rounds(name, parked, proposal)
        if not (proposal.drafts or proposal.done or proposal.failed or proposal.subjects or rounds):
            return False
        drafts = {
            by: check_drafts(self.engine, context.system, each)
            for by, each in ({name: proposal.drafts} | dict(joining)).items()
        }
        candidates = as_candidates(self.runs, self.engine.evidence, context.system, drafts)
        candidates = [candidate.model_copy(update={"model": self._model}) for candidate in candidates]
        progress = self.run.turns.setdefault(name, LeverProgress())
        progress.ends_itself = lever.ends_itself
        progress.steps += bool(candidates)
        progress.idle += bool(proposal.subjects)
        progress.done = proposal.done or progress.done
        if proposal.failed:
            self.engine.emit(Event("warning", f"{name}: {next(iter(proposal.failed.values()))}"))
        if stuck := bool(proposal.failed and not (candidates or proposal.waiting)):
            count_empty_steps(progress, 2)
            progress.done = progress.done and _OUTAGE + next(iter(proposal.failed.values()))
        self.run.step, self.run.frozen = [candidate.number for candidate in candidates], proposal.frozen
        with self.runs.transaction():
            self.queue.put(rounds)
            self.runs.put(self.run, candidates)
        for candidate in candidates:
            text = f"Trying {candidate.label}, from the {candidate.lever} lever: {candidate.summary}"
            self.engine.emit(Event("candidate", text, candidate.compact()))
        moved = candidates or proposal.done or proposal.subjects or stuck
        return bool(moved or any(round.state != "parked" for round in rounds))


def as_candidates(
    runs: RunStore, evidence: Evidence, parent: System, drafts: Mapping[str, Sequence[Draft]]
) -> list[Candidate]:
    """Give each lever's checked drafts the next numbers. One that failed a check is rejected here."""
    known = [candidate.number for candidate in runs.candidates()]
    last = max([*known, *(row["number"] for row in evidence.rows("candidate"))], default=0)
    candidates = []
    for number, (lever, draft) in enumerate(((by, draft) for by in drafts for draft in drafts[by]), last + 1):
        draft.system.objects.put(draft.system.manifest)
        candidates.append(
            Candidate(
                number=number,
                lever=lever,
                parent=parent.hash,
                hash=draft.system.hash,
                summary=draft.summary,
                cases=list(draft.cases),
                state="rejected" if draft.fault else "proposed",
                why=draft.fault,
                mended=list(draft.mended),
                broke=list(draft.broke),
                train_gain=draft.train_gain,
                builds_on=draft.builds_on,
                role=draft.role,
            )
        )
    return candidates


def user_edits(versions: VersionStore) -> list[UserEdit]:
    """List the changes that a person made to the system, as far as their files are on this machine."""

    def system(hash: str | None) -> System | None:
        return versions.system(hash) if hash and versions.drafts.find(hash) else None

    own = (v for v in versions.history.versions if v.origin in ("start", "external") or v.lever == "propose")
    return [UserEdit(system(version.parent), after) for version in own if (after := system(version.hash))]
