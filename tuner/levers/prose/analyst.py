"""Asks the analyst for drafts, and sends back once those that fail a check."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from tuner.core.config.levers import ProseSettings
from tuner.core.errors import LimitError, OutsideError
from tuner.core.events import Event
from tuner.core.messages import Message, Reply, Request
from tuner.core.protocols import LeverContext, Miss
from tuner.levers.prose import prompts
from tuner.levers.prose.checks import UNCHANGED, Checks
from tuner.levers.prose.picture import Material, Picture, show_fields, show_prose
from tuner.levers.prose.prompts import lines, paragraphs, tag
from tuner.levers.prose.reply import Cause, Text, is_readable, read_causes, read_drafts

_LEAST_ROOM = 2000
_LIMITS = (None, 4000, 500)
"""The characters that each message of a long try is cut to, until the analyst can take it."""


@dataclass(frozen=True)
class Answer:
    """What a proposer made of a step's material."""

    texts: Sequence[Text]
    misses: Sequence[Miss] = ()
    """Those that it was shown."""
    causes: Mapping[str, Cause] = field(default_factory=dict)
    """By case."""


@dataclass(frozen=True)
class Analyst:
    """Proposes drafts by asking the `analyst` model. Its methods raise `OutsideError` if that gives no usable reply."""

    context: LeverContext
    settings: ProseSettings

    def improve(self, material: Material, kinds: Sequence[str]) -> Answer:
        """Ask for a draft of each kind. An analyst with a small context is shown fewer cases, never cut ones."""
        wanted = lines(prompts.DRAFTS, *(f'- kind="{kind}": {prompts.KINDS[kind]}' for kind in kinds))
        instruction = paragraphs(
            prompts.GOAL, prompts.ADVICE, prompts.LIMITS, prompts.CAUSES, wanted, *material.checks.hints
        )
        room = self.settings.max_chars
        while True:
            picture = Picture(material, room, self.settings.batch, lambda miss: self._read_one(material, miss))
            try:
                reply = self._ask(instruction, str(picture), material.checks)
                break
            except LimitError as error:
                if (room := min(room, len(str(picture))) // 2) < _LEAST_ROOM:
                    raise _too_long(error) from None
        shown = {picture.numbers[miss.case.id]: miss.case.id for miss in picture.misses}
        causes = {shown[n]: cause for cause in read_causes(reply) for n in cause.numbers if n in shown}
        return Answer(self._drafts(reply, material.checks)[: len(kinds)], picture.misses, causes)

    def condense(self, material: Material) -> Answer:
        instruction = paragraphs(prompts.GOAL, prompts.CONDENSE, prompts.LIMITS, prompts.ONE_DRAFT)
        try:
            reply = self._ask(instruction, show_prose(material.checks), material.checks)
        except LimitError as error:
            raise _too_long(error) from None
        return Answer(self._drafts(reply, material.checks)[:1])

    def _drafts(self, reply: str, checks: Checks) -> list[Text]:
        texts = [checked(text, checks) for text in read_drafts(reply, {}, checks)]
        refused = {text.kind: text for text in texts if text.fault not in ("", UNCHANGED)}
        with suppress(OutsideError, LimitError):
            for again in self._repaired(refused, checks) if refused else ():
                if not again.fault and (first := refused.pop(again.kind, None)):
                    texts[texts.index(first)] = replace(again, summary=first.summary)
        return texts

    def _repaired(self, refused: Mapping[str, Text], checks: Checks) -> list[Text]:
        """Ask for the refused drafts again. The cases are not sent again, and a draft that applied needs only edits."""
        shown, before = [], checks.editable.prose
        for kind, text in refused.items():
            changed = {name: new for name, new in text.prose.items() if new != before.get(name)}
            body = lines("Its text, for you to edit:", show_prose(checks, changed)) if changed else text.source
            shown.append(tag("refused", lines(f"Reason: {text.fault}. {text.advice}", body), kind=kind))
        if not all(checks.copies(text.prose) for text in refused.values()):  # A copy is mended within the draft.
            shown.insert(0, lines("The prose before any draft:", show_prose(checks)))
        reply = self._ask(paragraphs(prompts.REPAIR, prompts.LIMITS), paragraphs(*shown), checks)
        starts = {kind: text.prose for kind, text in refused.items()}
        return [checked(text, checks) for text in read_drafts(reply, starts, checks)]

    def _ask(self, instruction: str, shown: str, checks: Checks) -> str:
        def usable(reply: Reply) -> bool:
            whole = reply.finish != "length" or "</draft>" in reply.answer
            return whole and is_readable(reply.answer, checks.editable.prose)

        self.context.emit(Event("progress", "drafting", {"done": 0, "total": 1}))
        messages = [
            Message(role="system", content=paragraphs(instruction, prompts.FORM)),
            Message(role="user", content=shown),
        ]
        reply = self.context.model.complete(Request(model="analyst", messages=messages))
        if not usable(reply):
            said = Message(role="assistant", content=reply.answer[-2000:].strip() or "(nothing)")
            again = Message(role="user", content=prompts.CUT_OFF if reply.finish == "length" else prompts.UNREADABLE)
            reply = self.context.model.complete(Request(model="analyst", messages=[*messages, said, again]), usable)
        return reply.answer

    def _read_one(self, material: Material, miss: Miss) -> str:
        self.context.emit(Event("progress", "analysis", {"done": 0, "total": 1}))
        for limit in _LIMITS:
            shown = paragraphs(show_prose(material.checks), tag("miss", show_fields(material.miss_fields(miss, limit))))
            messages = [Message(role="system", content=prompts.READ_ONE), Message(role="user", content=shown)]
            try:
                request = Request(model="analyst", messages=messages, case=miss.case.id)
                return self.context.model.complete(request, lambda reply: bool(reply.answer.strip())).answer[:2000]
            except LimitError as error:
                refusal = error
        raise _too_long(refusal)


def checked(text: Text, checks: Checks) -> Text:
    """Put a draft through the checks that cost no call."""
    if text.fault:
        return text
    prose = checks.without_banned(text.prose)
    fault, advice = checks.refusal(prose)
    return replace(text, prose=prose, fault=fault, advice=advice)


def _too_long(error: LimitError) -> OutsideError:
    return OutsideError(f"The prose is too long for the analyst. {error}", "Name an analyst with a larger context.")
