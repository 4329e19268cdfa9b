"""One step of the `prose` lever: gather the misses, have drafts written, race them, and propose the winner."""

import random
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from tuner.core.config.levers import ProseSettings
from tuner.core.errors import InputError, OutsideError
from tuner.core.hashing import digest
from tuner.core.protocols import Candidate, Draft, LeverContext, Proposal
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
from tuner.levers.prose.survey import Survey, survey
from tuner.levers.race import Race, sample_of_passes
from tuner.levers.without_examples import apart_from_examples

_BEYOND_PROSE = {"missing_tool": "a tool is missing", "wrong_case": "the case looks wrong"}
_SLIP = "the analyst saw a slip, which no wording would prevent"
_HELD = 96
"""How many train cases a condensed draft must hold its score on."""
_RACED = 16
_WORTH_PATCHING = 800
_FEW_MISSES = 0.1
_WORTH_CONDENSING = 600
_LONG_ENOUGH = 3000
"""Past this many bytes, a rewrite is asked to be shorter, unless the last step kept nothing."""


class ProseStep:
    """Makes the lever's proposal for one context. It learns from the system without the examples that tuner made."""

    def __init__(self, context: LeverContext, settings: ProseSettings, proposer: Analyst | CodingAgent) -> None:
        self._context, self._settings, self._proposer = context, settings, proposer
        self._bare, self._with_examples = apart_from_examples(context.system)
        specs = [spec for miss in context.parked for spec in miss.last.trajectory.tools]
        self._editable = EditableProse(self._bare, specs)
        self._earlier = EarlierDrafts(context.earlier, self._editable)
        self._hides_misses = self._bare.hash != context.system.hash

    def take(self) -> Proposal:
        context, earlier = self._context, self._earlier
        if (outdone := earlier.outdone(context.system)) and (system := self._system_of(outdone)):
            return Proposal(self._mixes([_on_top_of(outdone, Draft(system, outdone.summary, outdone.cases))]))
        built_on = earlier.parent()
        if not (built_on and (parent := self._system_of(built_on))):
            built_on, parent = None, self._bare
        broken = {id for candidate in (built_on, earlier.last_kept) if candidate for id in candidate.broke}
        known = survey(context, parent, self._settings.batch, broken, hides=self._hides_misses)
        if not known.misses:
            return Proposal(subjects=known.settled, done="" if known.settled else "no train case is missed")
        try:
            material = self._material(parent, known)
            answer = self._proposer.improve(material, self._kinds(material.checks, known))
            drafts = [_on_top_of(built_on, draft) for draft in self._raced(material, answer, known)]
        except OutsideError as error:
            why = f"No draft could be made or tried. {error}"
            return Proposal(failed={miss.case.id: why for miss in known.misses[: self._settings.batch]})
        self._store_analyses(answer, parent)
        mended = {id for draft in drafts for id in draft.mended}
        difficult = {
            id: f"{_BEYOND_PROSE[cause.kind]}: {clip(cause.text, 300)}"
            for id, cause in answer.causes.items()
            if cause.kind in _BEYOND_PROSE and id not in mended
        }
        waiting = {miss.case.id: "" if drafts else "no change was proposed for it" for miss in answer.misses}
        waiting |= {id: _SLIP for id, cause in answer.causes.items() if cause.kind == "slip"}
        return Proposal(self._mixes(drafts), difficult, waiting=waiting, subjects=[*known.settled, *waiting])

    def condense(self) -> Proposal:
        """Propose shorter prose that holds its score on train cases."""
        context, checks, whole = self._context, self._checks(self._bare), size(self._editable.prose)
        if self._settings.prune == "all":
            checks = replace(checks, user=replace(self._user, written=set()))
        elif not context.step:
            return Proposal()
        own = size({name: checks.user.own_part(text) for name, text in self._editable.prose.items()})
        if whole - own < _WORTH_CONDENSING or not context.affords(context.system, 0):
            return Proposal()
        race = Race(context.system, context.run, [], sample_of_passes(context.cases, _HELD), 0, context.affords)
        with suppress(OutsideError):  # The run is none the worse without it.
            for text in self._proposer.condense(Material(checks, self._bare)).texts:
                if (saved := whole - size(text.prose)) > 0:
                    text = replace(text, kind="condensed", summary=f"{count(saved, 'byte')} shorter")
                    draft = self._draft(text, checks)
                    draft = replace(draft, system=self._with_examples(draft.system), role="trim")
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

    def _material(self, parent: System, known: Survey) -> Material:
        context, checks = self._context, self._checks(parent)
        missed = [miss.case for miss in known.misses]
        # Given answers say most while the prose knows none of them.
        unread = () if context.step else (*context.upcoming, *missed, *known.passes)
        return Material(
            checks,
            parent,
            task=describe_task(context.cases, known.misses, len(known.passes), self._editable.specs),
            misses=known.misses,
            passes=known.telling_passes(self._earlier.broken, self._settings.batch),
            others=[case for case in unread if stands_alone(case)],
            earlier=partial(self._earlier.describe, shown=checks.editable.prose, missed={case.id for case in missed}),
            diffs=self._earlier.diffs,
            last_try=lambda case: context.run(parent, [case])[0],
        )

    def _kinds(self, checks: Checks, known: Survey) -> list[str]:
        """Choose the kinds of draft to ask for. There is nothing to patch in a prompt of a few lines."""
        substantial = {name for name, text in checks.editable.prose.items() if len(text) > _WORTH_PATCHING}
        if substantial and substantial <= checks.patched_only:
            return ["patch", "small patch"]
        if not self._context.step:
            return ["rewrite", "alternative", "patch"] if substantial else ["rewrite", "alternative"]
        if known.miss_rate < _FEW_MISSES:  # A rewrite would move more cases by chance than there are to mend.
            return ["patch", "small patch"]
        is_long = size(checks.editable.prose) > _LONG_ENOUGH
        return ["patch", "condensed" if is_long and not self._context.idle else "rewrite"]

    def _raced(self, material: Material, answer: Answer, known: Survey) -> list[Draft]:
        context, misses = self._context, [miss.case for miss in answer.misses]
        drafts, sizes = dict[tuple[str, str], Draft](), dict[str, int]()
        for text in answer.texts:
            draft = replace(self._draft(text, material.checks), cases=[case.id for case in misses])
            drafts.setdefault((draft.system.hash, draft.fault), draft)
            sizes[draft.system.hash] = size(text.prose)
        # A few long cases, which the drafts were written from, would say little about the others.
        misses += [miss.case for miss in known.misses if miss not in answer.misses][: max(_RACED - len(misses), 0)]
        random.Random(context.seed).shuffle(misses)
        passes = sample_of_passes(known.passes, self._settings.recheck)
        race = Race(material.system, context.run, misses, passes, known.miss_rate, context.affords, context.noisy)
        sound = [draft for draft in drafts.values() if not draft.fault]
        ranked = race.rank(sound, [sizes[draft.system.hash] for draft in sound])
        return [*ranked, *(draft for draft in drafts.values() if draft.fault)]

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
        if not self._hides_misses:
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
        for miss in (miss for miss in answer.misses if miss.case.id in answer.causes):
            case, cause = miss.case, answer.causes[miss.case.id]
            after = [candidate.number for candidate in edits_for(case.id, self._context.earlier)]
            analysis = Analysis(
                id=digest(miss.last.basis, miss.last.draw, parent.hash, after, cause.text),
                key=case.key,
                rev=case.rev,
                draw=miss.last.draw,
                system=parent.hash,
                after=after,
                kind=cause.kind,
                cause=cause.text,
            )
            if analysis not in store.of(case.id):
                store.add(case.id, analysis)


def _on_top_of(parent: Candidate | None, draft: Draft) -> Draft:
    """Add what the draft's parent won and lost, so that its figures compare with the system in place."""
    if parent is None:
        return draft
    won, lost = Counter([*parent.mended, *draft.mended]), Counter([*parent.broke, *draft.broke])
    # A draft that lost to its parent is no parent itself.
    gain = 0.0 if draft.fault and draft.train_gain <= 0 else round(draft.train_gain + parent.train_gain, 6)
    return replace(draft, builds_on=parent.number, mended=list(won - lost), broke=list(lost - won), train_gain=gain)
