"""One step of the `prose` lever: gather the misses, have drafts written, race them, and propose the winner."""

import random
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, zip_longest

from tuner.agent.retrieval import TextIndex
from tuner.core.case import Case
from tuner.core.config.levers import ProseSettings
from tuner.core.config.runs import PINNED
from tuner.core.errors import InputError, OutsideError
from tuner.core.hashing import digest
from tuner.core.protocols import Candidate, Draft, LeverContext, Miss, Proposal
from tuner.core.system import System
from tuner.core.text import clip, count
from tuner.levers.example_files import stands_alone
from tuner.levers.prose.analysis_store import Analysis, AnalysisStore, edits_for
from tuner.levers.prose.analyst import Analyst, Answer
from tuner.levers.prose.authors import UserLines
from tuner.levers.prose.checks import Checks
from tuner.levers.prose.command import CodingAgent
from tuner.levers.prose.copying import find_copy
from tuner.levers.prose.earlier import EarlierDrafts
from tuner.levers.prose.editable import EditableProse, size
from tuner.levers.prose.picture import Material
from tuner.levers.prose.reply import Text
from tuner.levers.prose.shape import describe_task
from tuner.levers.race import Race, sample_of_passes
from tuner.levers.without_examples import apart_from_examples

_BEYOND_PROSE = {"missing_tool": "a tool is missing", "wrong_case": "the case looks wrong"}
_SLIP = "the analyst saw a slip, which no wording would prevent"
_SEARCHED = 500
_SURVEYED = 100
"""How many completed cases are run without the worked examples, to find the misses that those hide."""
_HELD = 96
"""How many train cases a condensed draft must hold its score on."""
_WORTH_PATCHING = 800
_WORTH_CONDENSING = 600


class ProseStep:
    """Makes the lever's proposal for one context. It learns from the system without the examples that tuner made."""

    def __init__(self, context: LeverContext, settings: ProseSettings, proposer: Analyst | CodingAgent) -> None:
        self._context, self._settings, self._proposer = context, settings, proposer
        self._bare, self._with_examples = apart_from_examples(context.system)
        specs = [spec for miss in context.parked for spec in miss.last.trajectory.tools]
        self._editable = EditableProse(self._bare, specs)
        self._earlier = EarlierDrafts(context.earlier, self._editable)
        self._cases = {case.id: case for case in context.cases}
        self._completed = random.Random(context.seed).sample(list(context.completed), len(context.completed))

    def take(self) -> Proposal:
        if (outdone := self._earlier.outdone(self._context.system)) and (system := self._system_of(outdone)):
            again = Draft(system, outdone.summary, outdone.cases, mended=outdone.mended, broke=outdone.broke)
            return Proposal(self._mixes([replace(again, builds_on=outdone.number, train_gain=outdone.train_gain)]))
        built_on = self._earlier.parent()
        parent = (built_on and self._system_of(built_on)) or self._bare
        built_on = None if parent is self._bare else built_on
        misses, passes = self._survey(parent, built_on)
        # A parked case that the parent does not miss has had its turn too.
        missed = {miss.case.id for miss in misses}
        subjects = [miss.case.id for miss in self._surveyed(parent) if miss.case.id not in missed]
        if not misses:
            return Proposal(subjects=subjects, done="" if subjects else "no train case is missed")
        shown: Sequence[Miss] = misses[: self._settings.batch]
        try:
            material = self._material(parent, misses, passes)
            answer = self._proposer.improve(material, self._kinds(material.checks))
            shown = answer.misses
            drafts = self._raced(material, answer, passes)
        except OutsideError as error:
            return Proposal(failed={miss.case.id: f"No draft could be made or tried. {error}" for miss in shown})
        self._store_analyses(answer, parent)
        drafts = [_on_top_of(built_on, draft) for draft in drafts]
        mended = {id for draft in drafts for id in draft.mended}
        difficult = {
            id: f"{_BEYOND_PROSE[cause.kind]}: {clip(cause.text, 300)}"
            for id, cause in answer.causes.items()
            if cause.kind in _BEYOND_PROSE and id not in mended
        }
        waiting = {miss.case.id: "" if drafts else "no change was proposed for it" for miss in shown}
        waiting |= {id: _SLIP for id, cause in answer.causes.items() if cause.kind == "slip"}
        return Proposal(self._mixes(drafts), difficult, waiting=waiting, subjects=[*subjects, *waiting])

    def condense(self) -> Proposal:
        """Propose shorter prose that holds its score on train cases."""
        checks, context = self._checks(self._bare), self._context
        own = sum(len(self._user.own_part(text).encode(errors="replace")) for text in self._editable.prose.values())
        if self._settings.prune == "all":
            checks, own = replace(checks, user=replace(self._user, written=set())), 0
        elif not context.step:
            return Proposal()
        if size(self._editable.prose) - own < _WORTH_CONDENSING or not context.affords(context.system, 0):
            return Proposal()
        with suppress(OutsideError):  # The run is none the worse without it.
            for text in self._proposer.condense(Material(checks, self._bare)).texts:
                if (saved := size(self._editable.prose) - size(text.prose)) > 0:
                    draft = self._draft(
                        replace(text, summary=f"{count(saved, 'byte')} shorter", kind="condensed"), checks
                    )
                    draft = replace(draft, system=self._with_examples(draft.system), role="trim")
                    race = Race(
                        context.system, context.run, [], sample_of_passes(context.cases, _HELD), 0, context.affords
                    )
                    return Proposal([draft] if draft.fault else race.rank([draft]))
        return Proposal()

    @cached_property
    def _user(self) -> UserLines:
        return UserLines.of(self._context.user_edits())

    def _checks(self, system: System) -> Checks:
        editable = EditableProse(system, self._editable.specs)
        return Checks(editable, self._context.cases, self._user, self._settings.lock, self._context.fault)

    def _system_of(self, candidate: Candidate) -> System | None:
        """Return the system with an earlier draft's prose, if that would still pass the checks."""
        prose = self._earlier.prose(candidate.hash)
        return self._editable.write(prose) if prose and not self._checks(self._bare).refusal(prose)[0] else None

    def _surveyed(self, parent: System) -> Sequence[Miss]:
        """Pick the parked cases to look at: all, unless they have to be run on another system first."""
        return self._context.parked[: None if parent.hash == self._context.system.hash else self._settings.batch]

    def _survey(self, parent: System, built_on: Candidate | None) -> tuple[list[Miss], list[Case]]:
        """Return the parent's misses, those whose turn it is first, and the cases that it is taken to pass."""
        context, parked = self._context, {miss.case.id: miss for miss in self._context.parked}
        broken = {id for candidate in (built_on, self._earlier.last_kept) if candidate for id in candidate.broke}
        hidden = self._completed[:_SURVEYED] if self._bare.hash != context.system.hash else []
        cases = [*(miss.case for miss in self._surveyed(parent)), *(c for c in self._completed if c.id in broken)]
        cases = list({case.id: case for case in (*cases, *hidden)}.values())
        tries = dict(zip((case.id for case in cases), context.run(parent, cases), strict=True))
        misses = [
            replace(parked.get(case.id, Miss(case, last)), last=last)
            for case in cases
            if not ((last := tries[case.id]).passed or last.failed)
        ]
        misses.sort(key=lambda miss: (miss.steps, miss.case.id not in parked))
        mended = [miss.case for miss in context.parked if miss.case.id in tries and tries[miss.case.id].passed]
        return misses, [*mended, *(case for case in self._completed if case.id not in tries or tries[case.id].passed)]

    def _material(self, parent: System, misses: Sequence[Miss], passes: Sequence[Case]) -> Material:
        context, checks = self._context, self._checks(parent)
        missed = {miss.case.id for miss in misses}
        # Given answers say most while the prose knows none of them.
        unread = chain(context.upcoming, (miss.case for miss in misses), passes) if not context.step else ()
        return Material(
            checks,
            parent,
            task=describe_task(context.cases, misses, len(passes), self._editable.specs),
            misses=misses,
            passes=self._telling(passes, misses[: self._settings.batch]),
            others=[case for case in unread if stands_alone(case)],
            earlier=partial(self._earlier.describe, shown=checks.editable.prose, missed=missed),
            diffs=self._earlier.diffs,
            last_try=lambda case: context.run(parent, [case])[0],
        )

    def _telling(self, passes: Sequence[Case], misses: Sequence[Miss]) -> list[Case]:
        """Order the passes: pinned ones, those that drafts have broken, and then those nearest to the misses."""
        pool, broken = passes[:_SEARCHED], set(self._earlier.broken)
        index = TextIndex([case.text for case in pool])
        near = zip_longest(*(index.nearest(miss.case.text, 3) for miss in misses)) if pool else ()
        first = [case for case in passes if PINNED in case.tags or case.id in broken]
        ordered = chain(first, (pool[n] for n in chain(*near) if n is not None), passes)
        return list({case.id: case for case in ordered}.values())

    def _kinds(self, checks: Checks) -> list[str]:
        if (
            checks.patched_only.issuperset(
                name for name, text in checks.editable.prose.items() if len(text) > _WORTH_PATCHING
            )
            and checks.patched_only
        ):
            return ["patch", "small patch"]
        if self._context.step:
            return ["patch", "rewrite"]
        return ["rewrite", "condensed", *(["patch"] if size(checks.editable.prose) > _WORTH_PATCHING else [])]

    def _raced(self, material: Material, answer: Answer, passes: Sequence[Case]) -> list[Draft]:
        context, ids = self._context, [miss.case.id for miss in answer.misses]
        texts = list({digest(text.prose, text.fault): text for text in reversed(answer.texts)}.values())[::-1]
        drafts = [replace(self._draft(text, material.checks), cases=ids) for text in texts]
        sound = [(draft, size(text.prose)) for draft, text in zip(drafts, texts, strict=True) if not draft.fault]
        misses = random.Random(context.seed).sample([miss.case for miss in answer.misses], len(ids))
        miss_rate = len(material.misses) / (len(material.misses) + len(passes))
        race = Race(
            material.system,
            context.run,
            misses,
            sample_of_passes(passes, self._settings.recheck),
            miss_rate,
            context.affords,
        )
        ranked = race.rank([draft for draft, _ in sound], [bytes for _, bytes in sound])
        return [*ranked, *(draft for draft in drafts if draft.fault)]

    def _draft(self, text: Text, checks: Checks) -> Draft:
        summary, fault = clip(text.summary, 120).rstrip("."), text.fault
        # A summary goes into the logs that git carries, and those hold no case's text.
        if not summary or find_copy("\n".join(checks.editable.prose.values()), summary, self._context.cases):
            summary = "new prose"
        if not fault and (same := self._earlier.repeated(text.prose)):
            fault = f"it repeats {same.label}, which was rejected"
        system = checks.editable.system
        with suppress(InputError):  # Then the draft has its fault already.
            system = checks.editable.write(text.prose)
        return Draft(system, f"{clip(text.kind, 20)}: {summary}", fault=fault)

    def _mixes(self, drafts: Iterable[Draft]) -> list[Draft]:
        """Put the worked examples back into the drafts. The winner is also tried without them, which is cheaper."""
        drafts = list(drafts)
        if self._bare.hash == self._context.system.hash:
            return drafts
        mixes = [replace(draft, system=self._with_examples(draft.system)) for draft in drafts]
        alone = [
            replace(d, summary=f"{d.summary}, in place of the examples", role="spare")
            for d in drafts[:1]
            if not d.fault
        ]
        return [*mixes[:1], *alone, *mixes[1:]]

    def _store_analyses(self, answer: Answer, parent: System) -> None:
        store = AnalysisStore(self._context.scratch)
        for miss in answer.misses:
            if cause := answer.causes.get(miss.case.id):
                case, after = miss.case, [c.number for c in edits_for(miss.case.id, self._context.earlier)]
                id = digest(miss.last.basis, miss.last.draw, parent.hash, after, cause.text)
                facts = {
                    "key": case.key,
                    "rev": case.rev,
                    "draw": miss.last.draw,
                    "system": parent.hash,
                    "after": after,
                }
                if all(known.id != id for known in store.of(case.id)):
                    store.add(
                        case.id, Analysis.model_validate(facts | {"id": id, "kind": cause.kind, "cause": cause.text})
                    )


def _on_top_of(parent: Candidate | None, draft: Draft) -> Draft:
    """Add what the draft's parent won and lost, so that its figures compare with the system in place."""
    if parent is None:
        return draft
    mended = [
        *(id for id in parent.mended if id not in draft.broke),
        *(id for id in draft.mended if id not in parent.broke),
    ]
    broke = [
        *(id for id in parent.broke if id not in draft.mended),
        *(id for id in draft.broke if id not in parent.mended),
    ]
    gain = 0.0 if draft.fault and draft.train_gain <= 0 else round(draft.train_gain + parent.train_gain, 6)
    return replace(
        draft,
        builds_on=parent.number,
        mended=list(dict.fromkeys(mended)),
        broke=list(dict.fromkeys(broke)),
        train_gain=gain,
    )
