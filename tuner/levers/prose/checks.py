"""The checks of an edit's text, which cost no call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tuner.agent.app.blocks import syntax_of
from tuner.core.case import Case
from tuner.core.config.examples import Syntax
from tuner.core.config.prose import ProseSettings
from tuner.levers.prose.copying import Copy, find_copy
from tuner.levers.prose.merging import difference
from tuner.levers.prose.places import Places, is_skill, size
from tuner.levers.prose.templates import template_fault

_REWORDING = 60
_SHORT_FILE = 400


@dataclass(frozen=True)
class Checks:
    places: Places
    settings: ProseSettings
    cases: Sequence[Case]
    origin: int
    """The size of the prose as the user last wrote it."""

    @property
    def room(self) -> int:
        """The bytes that may yet be added, over all steps."""
        allowed = max(self.settings.least_room, int(self.origin * self.settings.growth / 100))
        return max(0, self.origin + allowed - size(self.places.prose))

    def fault(self, after: Mapping[str, str]) -> str:
        return self._templates(after) or str(self.copy(after) or "") or self.growth(after)

    def copy(self, after: Mapping[str, str]) -> Copy | None:
        added = "\n".join(difference(self.places.prose, after)[1])
        return find_copy("\n".join(self.places.prose.values()), added, self.cases) if added else None

    def growth(self, after: Mapping[str, str]) -> str:
        before, settings = self.places.prose, self.settings
        grown = size(after) - size(before)
        if grown > settings.step_bytes:
            return f"it adds {grown:,} bytes, and `prose.step_bytes` allows {settings.step_bytes:,}"
        if grown > self.room:
            return f"it adds {grown:,} bytes, and `prose.growth` leaves room for {self.room:,}"
        skills = {name: len(text.encode(errors="replace")) for name, text in after.items() if is_skill(name) and text}
        for name, length in skills.items():
            if length > max(settings.skill_bytes, len(before.get(name, "").encode(errors="replace"))):
                return f"{name} would have {length:,} bytes, and `prose.skill_bytes` allows {settings.skill_bytes:,}"
        if len(skills) > max(settings.max_skills, sum(map(is_skill, before))):
            return f"it makes {len(skills)} skills, and `prose.max_skills` allows {settings.max_skills}"
        return ""

    def rewrite(self, after: Mapping[str, str]) -> str:
        """An analyst sees a few cases, so most of what it would write anew is there for cases that it has not seen."""
        for name, text in self.places.prose.items():
            if len(text) > _SHORT_FILE and after.get(name) != text:
                kept = _runs(after.get(name, ""))
                gone = [run for run in _runs(text) if run not in kept]
                if len(gone) > len(_runs(text)) / 2:
                    return f"it rewrites most of {name}, and an edit must be small"
        return ""

    def is_new_rule(self, after: Mapping[str, str]) -> bool:
        """Rather than the mending of a few words."""
        removed, _ = difference(self.places.prose, after)
        return size(after) - size(self.places.prose) > (_REWORDING if removed else 0)

    def syntax(self, name: str) -> Syntax:
        return syntax_of(name, self.places.prose.get(name, "")) if self.places.system.config.app else "plain"

    def _templates(self, after: Mapping[str, str]) -> str:
        prompts = {agent.prompt for agent in self.places.system.config.agents.values()}
        variables = {"input", *(name for case in self.cases for name in case.vars)}
        for name, text in after.items():
            # A template that a person adds has no placeholders of old to be held to.
            if text != (before := self.places.prose.get(name, "" if is_skill(name) else text)):
                known = variables if name in prompts else ()
                if fault := template_fault(name, before, text, self.syntax(name), known):
                    return fault
        return ""


def _runs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(text.split()))
