"""The checks of a draft's text, which cost no call: places, placeholders, copying and the user's own words."""

import json
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, pairwise
from pathlib import PurePosixPath

from tuner.agent.app.blocks import EXAMPLES, syntax_of
from tuner.agent.app.placeholders import slot_fault
from tuner.agent.skills import skill_folder
from tuner.core.case import Case
from tuner.core.config.levers import Syntax
from tuner.core.errors import InputError
from tuner.core.places import is_place
from tuner.core.system import System
from tuner.levers.locks import lock_fault, locked_passages
from tuner.levers.prose import prompts
from tuner.levers.prose.authors import UserLines, consists_of, sentences, words
from tuner.levers.prose.copying import UNSPACED, Copy, copies
from tuner.levers.prose.editable import EditableProse, Prose, is_skill

UNCHANGED = "it changes nothing"
_LONG = 2000
"""From this many characters on, a text that a person wrote is patched and never written anew."""
_KEPT = 0.75
"""The share of such a text that a draft has to keep."""
_PHRASE = 4
_NAMED = 20


@dataclass(frozen=True)
class Checks:
    """Says what is wrong with a new text of the prose, if anything."""

    editable: EditableProse
    cases: Sequence[Case]
    user: UserLines = field(default_factory=UserLines)
    lock: Sequence[str] = ()
    loads: Callable[[System], str] = lambda system: ""

    @cached_property
    def locked(self) -> list[tuple[str, str]]:
        return locked_passages(self.editable.prose, self.lock)

    @cached_property
    def patched_only(self) -> set[str]:
        """The places that hold a long text of a person's, which is there for cases that the analyst has not seen."""
        return {name for name, text in self.editable.prose.items() if len(self.user.own_part(text)) >= _LONG}

    @cached_property
    def banned(self) -> dict[str, str]:
        """The sentences that the user removed, and that are not in the prose now."""
        present = sentences(self.editable.prose.values())
        return {key: line for key, line in self.user.removed.items() if key not in present}

    @property
    def hints(self) -> Iterator[str]:
        """Tell a proposer of the files that it may add."""
        system = self.editable.system
        if self.editable.specs and not system.config.app:  # Not every model can make the call that loads a skill.
            yield prompts.SKILLS
        if any(skill_folder(system.files, name) for name in self.editable.prose):
            yield prompts.SKILL_FILES

    def without_banned(self, after: Prose) -> Prose:
        """Take out the lines that the user removed."""
        return {
            name: "\n".join(line for line in text.split("\n") if not consists_of(line, self.banned))
            for name, text in after.items()
        }

    def refusal(self, after: Prose) -> tuple[str, str]:
        """Return why a lever's draft is refused, and what more its writer should know. Both are empty if it is not."""
        if after == self.editable.prose:
            return UNCHANGED, ""
        if fault := self._overrides_user(after) or self.template_fault(after):
            return fault, ""
        if found := self.copies(after):
            return str(found[0]), f"Reword or leave out: {'; '.join(repr(copy.text) for copy in found)}."
        try:
            return self.loads(self.editable.write(after)), ""
        except InputError as error:
            return f"it does not load: {error.message}", error.hint

    def copies(self, after: Mapping[str, str]) -> list[Copy]:
        before = "\n".join(self.editable.prose.values())
        known = set(before.split("\n"))
        added = "\n".join(line for text in after.values() for line in text.split("\n") if line not in known)
        return list(islice(copies(before, added, self.cases), _NAMED))

    def syntax(self, name: str) -> Syntax:
        return syntax_of(name, self.editable.prose.get(name, "")) if self.editable.system.config.app else "plain"

    def template_fault(self, after: Mapping[str, str]) -> str:
        prompts = {agent.prompt for agent in self.editable.system.config.agents.values()}
        variables = {"input", *(name for case in self.cases for name in case.vars)}
        for name, text in after.items():
            # A template that a person adds has no placeholders of old to be held to.
            if text != (before := self.editable.prose.get(name, "" if is_skill(name) else text)):
                known = variables if name in prompts else ()
                if fault := template_fault(name, before, text, self.syntax(name), known):
                    return fault
        return ""

    def _overrides_user(self, after: Prose) -> str:
        before = self.editable.prose
        if fault := lock_fault(before, after, self.lock):
            return fault
        for name in sorted(self.patched_only):
            own = _runs(self.user.own_part(before[name]))
            if len(own & _runs(after.get(name, ""))) < _KEPT * len(own):
                return f"it rewrites {name}, and a long text that a person wrote may only be patched"
        old, new = (f" {words(chr(10).join(prose.values()))} " for prose in (before, after))
        within = (len(key.split()) >= _PHRASE and f" {key} " in new and f" {key} " not in old for key in self.banned)
        if any(within) or self.banned.keys() & sentences(after.values()):
            return "it puts back a line that the user removed"
        return ""


def _runs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(re.findall(rf"[{UNSPACED}]|[^\s{UNSPACED}]+", text)))


def template_fault(name: str, before: str, after: str, syntax: Syntax, known: Collection[str] = ()) -> str:
    """Say how an edit made a template unfit to be filled in. `known` are the variables that it may add."""
    if any(blocks := EXAMPLES.findall(before)) and blocks != EXAMPLES.findall(after):
        return f"it changes the block of worked examples in {name}"
    if is_place(name):  # Its placeholders are known from the source that holds it, and the loop checks them.
        return ""
    if _parses(name, before) and not _parses(name, after):
        return f"{name} is no longer valid {PurePosixPath(name).suffix[1:].upper()}"
    return slot_fault(name, EXAMPLES.sub("", before), EXAMPLES.sub("", after), syntax, known)


def _parses(name: str, text: str) -> bool:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    def yaml(text: str) -> object:
        return list(YAML().load_all(text))

    readers: dict[str, Callable[[str], object]] = {".json": json.loads, ".toml": tomllib.loads, ".yaml": yaml}
    try:
        readers.get(PurePosixPath(name).suffix.lower().replace(".yml", ".yaml"), str)(text)
    except (ValueError, YAMLError, RecursionError):
        return False
    return True
