"""The search: race the other models, tune those that could win, and put the best one that holds in place."""

from collections.abc import Sequence

from tuner.core.errors import BudgetError
from tuner.core.events import Event
from tuner.core.hashing import digest
from tuner.core.protocols import Candidate, Draft
from tuner.core.system import System
from tuner.core.text import money
from tuner.levers.model import CASCADE, LEVER, model_in_place, starting_points
from tuner.levers.without_examples import apart_from_examples
from tuner.loop.engine import Engine
from tuner.loop.loop import Loop, follow_corrections
from tuner.loop.proposing import as_candidates, usable_levers
from tuner.loop.proving import prove_run
from tuner.loop.runs import LeverProgress, Run, RunStore
from tuner.loop.search.aside import AsideLoop, with_teacher
from tuner.loop.search.frontier import adopted, frontier_of
from tuner.loop.search.measuring import STAGE, Measurer
from tuner.loop.search.state import Point, Search, Tuning
from tuner.loop.train_queue import TrainQueue
from tuner.loop.workspace import Workspace
from tuner.systems.history import Version

_FAR_BEHIND = 0.5
"""The share of the baseline's score below which a model has to gain at every step."""


class SearchLoop(Loop):
    """Carries a run with a goal to its proof. Only its last move changes the working files."""

    def __init__(self, workspace: Workspace, engine: Engine, run: Run, queue: TrainQueue, search: Search) -> None:
        super().__init__(engine, run, queue, workspace.runs)
        self.search, self._rounds = search, workspace.rounds.aside()
        self._reference = engine.versions.history.row(run.baseline or run.first) or self.record_edits()
        self._taught = with_teacher(engine, self._reference)
        self._aside: AsideLoop | None = None
        self._stamp: tuple[str, str] | None = None

    def tune(self) -> None:
        """Make one move after another, each the first of these that is due, until none is."""
        run, search = self.run, self.search
        while not adopted(search, self.engine.versions.history):
            self._take_in_changes()
            self._note_refusals()
            if run.step and not search.tuning:  # The best one goes through any approval, and is kept.
                self.reserve.release()
                self.decider.advance(self.queue.pools)
            elif not search.cut_short and self._explore_within_limits():
                continue
            elif best := search.best:
                run.step = [best.number or 0]
                self.runs.put(run)
            else:
                break
        while run.step:
            self.decider.advance(self.queue.pools)
        close_candidates(self.engine, run, self.runs)

    def prove(self) -> None:
        """End the run with its proof, and record its frontier."""
        engine, run = self.engine, self.run
        self.reserve.release()
        prove_run(engine, run, self.runs, self.queue.pools, follow_corrections(engine, self.record_edits()))
        if frontier := frontier_of(run, engine.versions.history, engine.meter.ledger):
            engine.evidence.add_once("frontier", {"first": self._reference.id, "frontier": frontier.compact()})
        run.ended = True
        self.runs.put(run)

    def _take_in_changes(self) -> None:
        """Begin again if the working files, the dev cases, the prices or the run's options have changed."""
        engine, run, search = self.engine, self.run, self.search
        self.queue.refresh()
        self._head = head = self.record_edits()
        if self._stamp == (head.hash, self.queue.stamp):
            return
        self._stamp, system = (head.hash, self.queue.stamp), engine.versions.system(head.hash)
        self._measurer = Measurer(engine, self.queue.pools, self._reference, search.goal, run.margin or 0)
        self._starts = starting_points(system, tuple(search.models), engine.layout.root)
        cases = [(case.key, engine.grading.fingerprint(case)) for case in self._measurer.all_cases]
        prices = {name: price.compact() for name, price in engine.settings.budget.prices.items()}
        basis = digest(head.hash, self._reference.hash, cases, prices, search.goal, search.models, run.margin)
        if basis != search.basis or not self._has_files():
            if search.points:
                engine.emit(Event("notice", "The system, dev cases or options changed, so the search begins again."))
            close_candidates(engine, run, self.runs, "the search began again")
            search.basis, search.points, search.tuned, search.cut_short = basis, [], [], False
            search.cases = len(self._measurer.cases)
            self._set_tuning(None)

    def _has_files(self) -> bool:
        """Whether the systems that the search goes on from are whole. `purge` and a repair delete candidates' files."""
        versions = self.engine.versions
        hashes = [each.hash for each in (self.search.best, self.search.tuning) if each]
        files = (sha for hash in hashes for sha in versions.system(hash).files.values())
        return all(map(versions.drafts.intact, hashes)) and all(map(versions.drafts.intact, files))

    def _explore_within_limits(self) -> bool:
        """Make a move of the search, and return whether there was one. Once a system holds, its proof is spared."""
        engine, search = self.engine, self.search
        if best := search.best:
            first = engine.versions.system(self._reference.hash)
            self.reserve.known = self.reserve.known or engine.runner.run(first, self._measurer.cases[:16], STAGE)
            self.reserve.adjust(engine.versions.system(best.hash))
        try:
            return self._explore()
        except BudgetError as spent:
            if not (search.best and self.reserve.held):
                raise
            engine.emit(
                Event("warning", f"{spent.message} The search ends here, and the rest is used for the final test.")
            )
            if search.tuning:
                self._loop_for(search.tuning).decider.cut_short(self.queue.pools)
            search.cut_short = True
            self._set_tuning(None)
            return False

    def _explore(self) -> bool:
        search, versions = self.search, self.engine.versions
        self.engine.meter.step = f"run {self.run.number}, race"
        starts = [(model, system) for model, systems in self._starts.items() for system in systems]
        if version := next((v for v in (self._reference, self._head) if not search.point(v.hash)), None):
            self._score_version(version, versions.system(version.hash))
        elif unraced := next(((model, system) for model, system in starts if not search.point(system.hash)), None):
            self._score(*unraced)
        elif search.tuning:
            self._tune(search.tuning)
        elif model := self._next_to_tune():
            self.engine.emit(Event("notice", f"Tuning {model}. The working files stay as they are."))
            if not self.queue.pools.gates_on_dev:
                said = "With so few dev cases no model is trained, since it would be scored on what it had learned."
                self.engine.emit(Event("warning", f"{said} Add cases to allow that."))
            self._set_tuning(Tuning(model=model, hash=self._starts[model][-1].hash))
        else:
            return False
        return True

    def _next_to_tune(self) -> str | None:
        """Choose the cheapest model that would win if it held, or that is the best and could still be trained."""
        search, promising = self.search, dict[str, float]()
        for name, (*_, system) in self._starts.items():
            if name not in search.tuned and (point := search.point(system.hash)):
                worth = self._useful_levers(system, point) if point is search.best else search.would_win(point)
                promising |= {name: search.price(point)} if worth else {}
        return min(promising, key=promising.__getitem__, default=None)

    def _tune(self, tuning: Tuning) -> None:
        """Score what the levers last kept, or else let the loop make a move, or else end this model's tuning."""
        system, point = self.engine.versions.system(tuning.hash), self.search.point(tuning.hash)
        if point is None:
            self._score(tuning.model, system, tuning.kept)
        elif not ((self.run.step or self._has_levers(system, point)) and self._loop_for(tuning).move()):
            self._try_cascade(tuning)
            self.search.tuned = [*self.search.tuned, tuning.model]
            self._set_tuning(None)

    def _try_cascade(self, tuning: Tuning) -> None:
        """Let the best system with this model hand what it is unsure of to a version that holds."""
        engine, search = self.engine, self.search
        named = engine.settings.levers if self.run.levers is None else self.run.levers
        own = [point for point in search.points if point.model == tuning.model and point.number and point.score]
        cheap = max(filter(search.would_win, own), key=lambda point: point.score, default=None)
        if not cheap or any(CASCADE in point.levers for point in own) or not (named is None or CASCADE in named):
            return
        dear = min((point for point in search.points if point.holds and not point.number), key=search.price)
        parts = candidate.parts if (candidate := self.runs.candidate(cheap.number or 0)) else []
        if system := self._measurer.cascade(tuning.model, *(engine.versions.system(p.hash) for p in (cheap, dear))):
            self._score(tuning.model, system, parts)

    def _useful_levers(self, system: System, point: Point) -> list[str]:
        """Name the levers that can still help. Once the system holds or costs too much, only a training can.

        It makes no request longer, and takes the place of examples.
        """
        levers, _ = usable_levers(self._taught, self.run, system, self.queue.learnable)
        if not self.queue.pools.gates_on_dev:  # A trained model would hold just by remembering the gate's cases.
            levers = {name: lever for name, lever in levers.items() if not lever.trains}
        if not point.holds and self.search.would_win(point):
            return [name for name, lever in levers.items() if lever.trains or self._shows_promise(point, name)]
        helps = (point.narrowly and point is self.search.best) or apart_from_examples(system)[0].hash != system.hash
        return [name for name, lever in levers.items() if lever.trains and helps]

    def _shows_promise(self, point: Point, lever: str) -> bool:
        """Whether the lever is worth another step. Far behind, the first step that keeps nothing is its last.

        The race alone can't tell, since a model that only lacks the answers' format scores nothing there.
        """
        progress = self.run.turns.get(lever, LeverProgress())
        return point.score >= _FAR_BEHIND * self.search.points[0].score or not (progress.rejected or progress.barren)

    def _has_levers(self, system: System, point: Point) -> bool:
        """End the turns of the levers that can no longer help, and return whether any other has work left."""
        useful, turns = self._useful_levers(system, point), self.run.turns
        for name in sorted(usable_levers(self._taught, self.run, system, self.queue.learnable)[0].keys() - useful):
            turns[name] = LeverProgress(done="it could not make this model win", pruned=True)
        return any(not (name in turns and turns[name].done and turns[name].pruned) for name in useful)

    def _loop_for(self, tuning: Tuning) -> AsideLoop:
        if self._aside is None or self._aside.tuning is not tuning:
            self._aside = AsideLoop(self._taught, self.run, self.runs, self._rounds, self.reserve, tuning)
        return self._aside

    def _set_tuning(self, tuning: Tuning | None) -> None:
        """Store which model the levers turn to. Their turns and the train cases' rounds begin anew."""
        run = self.run
        self.search.tuning = tuning
        run.turns, run.wave, run.step, run.noisy, run.frozen = {}, [], [], None, None
        with self.runs.transaction():
            self._rounds.clear_aside()
            self.runs.put(run)

    def _score_version(self, version: Version, system: System) -> None:
        key = model_in_place(system.config)
        model = system.config.models[key].name if key else "the application's own"
        self._add(self._measurer.measure(system, version.version, model, [])[0])

    def _score(self, model: str, system: System, kept: Sequence[int] = ()) -> None:
        """Put a system with another model through the gate and the audit, as a candidate to replace the head."""
        engine, parts = self.engine, [part for number in kept if (part := self.runs.candidate(number))]
        levers, said = [part.lever for part in parts], [f"switch to {model}", *(part.summary for part in parts)]
        if len(starts := self._starts[model]) > 1 and system.hash == starts[-1].hash:
            levers, said = ["no examples"], [*said, "without the examples"]
        if cascade := system.config.cascade:
            levers, said = [*levers, CASCADE], [*said, f"handing on below a confidence of {cascade.threshold}"]
        draft = Draft(system, "; ".join(said), list(dict.fromkeys(id for part in parts for id in part.cases)))
        (candidate,) = as_candidates(
            self.runs, engine.evidence, engine.versions.system(self._head.hash), {LEVER: [draft]}
        )
        engine.emit(Event("phase", "gate"))
        point, figures = self._measurer.measure(system, candidate.label, model, list(dict.fromkeys(levers)))
        candidate = candidate.model_copy(update=figures | {"parts": list(kept)})
        if point.holds and self.search.would_win(point):
            candidate = self.decider.audited(candidate, self.queue.pools)
        self._add(point.model_copy(update={"holds": candidate.state == "passed", "why": candidate.why}), candidate)

    def _add(self, point: Point, *candidates: Candidate) -> None:
        self.search.points = [*self.search.points, point]
        self.runs.put(self.run, candidates)
        taken = f"{point.effort.median_seconds:.2f} s a request"
        if self.search.goal == "cost":
            taken = f"{money(point.cost_per_1000 or 0)} for 1,000 requests"
        verdict = (", and holds the score" if point.holds else ", and does not hold the score") if candidates else ""
        text = f"{point.name} {point.label}: {point.score:.1%} on dev at {taken}{verdict}."
        self.engine.emit(
            Event("decision" if candidates else "notice", text, candidates[0].compact() if candidates else {})
        )

    def _note_refusals(self) -> None:
        """Take out of the running a point whose candidate a person rejected, or a repair dropped."""
        while (best := self.search.best) and (candidate := self.runs.candidate(best.number or 0)):
            if candidate.state == "passed":
                return
            refused = best.model_copy(update={"holds": False, "why": candidate.why})
            self.search.points = [refused if point is best else point for point in self.search.points]
            self.search.tuned = [*self.search.tuned, best.model]


def close_candidates(engine: Engine, run: Run, runs: RunStore, why: str = "") -> None:
    """Drop the run's candidates that are neither rejected nor a version, and put them all with the evidence."""
    candidates = runs.candidates(run.number)
    kept = next((candidate for candidate in candidates if candidate.lever == LEVER and candidate.version), None)
    ending = why or (f"{kept.label} won the search" if kept else "the search ended without it")
    closed = []
    for candidate in candidates:
        if candidate.state in ("proposed", "passed", "kept") and not candidate.version:
            said = f"{candidate.why}, but {ending}" if candidate.why else ending
            said = f"kept as part of {kept.label}" if kept and candidate.number in kept.parts else said
            candidate = candidate.model_copy(update={"state": "dropped", "why": said})
        engine.evidence.add_once("candidate", candidate.model_copy(update={"cases": []}).compact())
        closed.append(candidate)
    run.step = []
    runs.put(run, closed)
