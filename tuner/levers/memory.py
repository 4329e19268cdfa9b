"""The `memory` lever: the notes that passing train tries wrote become the agent's memory."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest

from tuner.agent.memory import Note, dump_notes, read_notes
from tuner.agent.retrieval import TextIndex
from tuner.core.case import Case, fold
from tuner.core.config.agents import Memory
from tuner.core.errors import OutsideError
from tuner.core.protocols import Draft, Lever, LeverContext, Miss, Proposal, Workload
from tuner.core.system import System
from tuner.core.text import count
from tuner.core.tries import Try
from tuner.levers.prose.copying import find_copy
from tuner.levers.race import Race, sample_of_passes

_FILLERS = frozenset(["a", "an", "the", "is", "are", "be", "should", "always", "please", "note", "that", "remember"])
_SEARCHED = 2000


class MemoryLever(Lever):
    """Keeps the notes that the agent wrote on train cases that it passed."""

    reads_earlier = False

    def obstacle(self, system: System, cases: Sequence[Case]) -> str | None:
        if system.config.app:
            return "the application builds its own prompts, so there is no place for recalled notes"
        memory = _memory(system)
        if memory is None and "memory" not in (self.project.settings.levers or ()):
            return "the agent keeps no notes (naming this lever turns them on)"
        return "the agent's memory has `remember: false`" if memory and not memory.remember else None

    def writes(self, system: System) -> list[str]:
        return [(_memory(system) or Memory()).file]

    def estimate(self, system: System, cases: Sequence[Case], missed: int) -> Workload:
        return Workload(candidates=1, tries=missed * self.project.settings.memory.tries, added_tokens=200)

    def propose(self, context: LeverContext) -> Proposal:
        settings = self.project.settings.memory
        if len(context.parked) < (settings.merge_every if context.pending else 1):
            return Proposal()
        misses = context.parked[: self.project.settings.wave]
        unaided = {
            t.case for t in context.run(_with_memory(context.system, None), [m.case for m in misses]) if t.passed
        }
        memory = _StepMemory.of(context, settings.merge_every)
        memory.run(_similar_completed(context, misses))
        left = [miss.case for miss in misses]
        for again in range(settings.tries):
            left = memory.run(left, again)
        misled = [miss.last for miss in misses if miss.case.id in unaided and miss.case in left]
        if not (draft := memory.draft(misled, [miss.case.id for miss in misses])):
            return Proposal(done="" if context.pending and context.step else "no passing try wrote a new note")
        if same := next((c for c in context.earlier if (c.hash, c.state) == (draft.system.hash, "rejected")), None):
            return Proposal(done=f"the notes are those of {same.label}, which was rejected")
        passes = sample_of_passes(context.completed, self.project.settings.prose.recheck)
        miss_rate = len(context.parked) / (len(context.parked) + len(context.completed))
        race = Race(context.system, context.run, [miss.case for miss in misses], passes, miss_rate, context.affords)
        try:
            return Proposal(race.rank([draft]))
        except OutsideError as error:
            return Proposal(failed={miss.case.id: f"The notes could not be tried on it. {error}" for miss in misses})


@dataclass
class _StepMemory:
    """The memory of one step. A try reads it as it was at the last merge, and writes only to a copy of its own."""

    context: LeverContext
    merge_every: int
    old: list[Note]
    system: System
    added: list[Note] = field(default_factory=list)
    unmerged: int = 0

    @classmethod
    def of(cls, context: LeverContext, merge_every: int) -> "_StepMemory":
        system = context.system
        old = read_notes(system, (_memory(system) or Memory()).file)
        return cls(context, merge_every, old, system if _memory(system) else _with_notes(system, old))

    def run(self, cases: Sequence[Case], again: int = 0) -> list[Case]:
        """Run the cases with memory, take the notes of those that pass, and return the others."""
        left = []
        for start in range(0, len(cases), self.merge_every):
            group = cases[start : start + self.merge_every]
            for case, result in zip(group, self.context.run(self.system, group, again), strict=True):
                if result.passed:
                    self.unmerged += self._take(case, result)
                else:
                    left.append(case)
            if self.unmerged >= self.merge_every or (self.unmerged and start + self.merge_every >= len(cases)):
                self.system, self.unmerged = _with_notes(self.context.system, [*self.old, *self.added]), 0
        return left

    def draft(self, misled: Sequence[Try], subjects: Sequence[str]) -> Draft | None:
        """Draft the system with the new notes, and without those that did harm.

        `misled` passed without memory, so the note that each recalled first goes, unless the user wrote it.
        """
        harmful = {text for result in misled for text in _listed(result, "recalled")[:1]}
        kept = [note for note in self.old if not (note.cases and note.text in harmful)]
        changes = {"new note": len(self.added), "dropped note": len(self.old) - len(kept)}
        summary = " and ".join(count(number, noun) for noun, number in changes.items() if number)
        cases = list(dict.fromkeys([*(id for note in self.added for id in note.cases), *subjects]))
        return Draft(_with_notes(self.context.system, [*kept, *self.added]), summary, cases) if summary else None

    def _take(self, case: Case, result: Try) -> bool:
        """Add a try's new notes, and return whether there were any.

        A repeated note keeps its first source alone, or the case that repeats it could no longer recall it.
        """
        before = len(self.added)
        for text in _listed(result, "memory"):
            known = {_gist(note.text) for note in chain(self.old, self.added)}
            if _gist(text) not in known and not find_copy("", text, self.context.cases):
                self.added.append(Note.of(text, [case]))
        return len(self.added) > before


def _similar_completed(context: LeverContext, misses: Sequence[Miss]) -> list[Case]:
    """Pick completed cases that are like the misses, and have not been asked for their notes yet."""
    asked = {id for candidate in context.earlier if candidate.lever == "memory" for id in candidate.cases}
    pool = [case for case in context.completed if case.id not in asked][:_SEARCHED]
    index = TextIndex([case.text for case in pool])
    ranks: Iterator[int | None] = chain(*zip_longest(*(index.nearest(miss.case.text, 3) for miss in misses)))
    return [pool[n] for n in dict.fromkeys(ranks) if n is not None][: 2 * len(misses)]


def _listed(result: Try, key: str) -> list[str]:
    value = result.trajectory.state.get(key)
    return [text for text in value if isinstance(text, str)] if isinstance(value, list) else []


def _gist(text: str) -> tuple[str, ...]:
    """Reduce a note to the words that make it a duplicate. Likeness would not do: one word can reverse a note."""
    return tuple(word for word in re.findall(r"\w+|[<>=%]", fold(text)) if word not in _FILLERS)


def _memory(system: System) -> Memory | None:
    return system.config.agents[system.config.entry].memory


def _with_notes(system: System, notes: Sequence[Note]) -> System:
    file = (_memory(system) or Memory()).file
    return (system if _memory(system) else _with_memory(system, {"file": file})).changed({file: dump_notes(notes)})


def _with_memory(system: System, settings: dict[str, str] | None) -> System:
    return system.with_key(("agents", system.config.entry, "memory"), settings)
