"""Which lines of the prose a person wrote, and which they removed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from tuner.core.errors import TunerError
from tuner.core.protocols import UserEdit
from tuner.levers.prose.editable import EXAMPLES, EditableProse

_FEWEST_WORDS = 2
"""A shorter line, such as a fence or a heading, says nothing that could be put back."""


@dataclass
class UserLines:
    """The lines of the user's own edits, by their `words`."""

    written: set[str] = field(default_factory=set)
    removed: dict[str, str] = field(default_factory=dict)
    """With each its text, if a lever wrote it. What the user wrote and removed may be private, and is sent nowhere."""

    @classmethod
    def of(cls, edits: Iterable[UserEdit]) -> "UserLines":
        found = cls()
        for edit in edits:
            with suppress(TunerError):  # A version whose files are not here, or that no longer loads, tells nothing.
                old, new = (EditableProse(system).prose if system else {} for system in edit)
                # A file that is merely no longer tracked, or no longer used, was not edited.
                before, after = _lines(text for name, text in old.items() if name in new), _lines(new.values())
                for key, line in before.items():
                    if key not in after and len(key.split()) >= _FEWEST_WORDS:
                        found.removed[key] = "" if key in found.written else line
                found.written |= after.keys() - before.keys()
                found.removed = {key: line for key, line in found.removed.items() if key not in after}
        return found

    def own_part(self, text: str) -> str:
        """Return the lines of a text that the user wrote."""
        return "\n".join(line for line in text.split("\n") if words(line) in self.written)


def words(text: str) -> str:
    """Reduce a text to its words, so that bullets, numbering, emphasis and letter case do not count."""
    return " ".join(re.findall(r"\w+", re.sub(r"(?m)^\s*\d+[.)]\s", "", text).casefold()))


def _lines(texts: Iterable[str]) -> dict[str, str]:
    return {words(line): line.strip() for text in texts for line in EXAMPLES.sub("", text).split("\n") if words(line)}
