"""Which lines of the prose a person wrote, and which they removed."""

import re
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from tuner.agent.app.blocks import EXAMPLES
from tuner.core.errors import TunerError
from tuner.core.protocols import UserEdit
from tuner.levers.prose.copying import UNSPACED
from tuner.levers.prose.editable import EditableProse, is_skill

_SAYS_SOMETHING = re.compile(f" |[{UNSPACED}]{{4}}")
"""A single word, such as a fence or a heading, says nothing that could be put back."""
_SENTENCE_END = re.compile(r"(?<=[^\W\d]{2}[.!?])\s+|(?<=[。！？])")


@dataclass
class UserLines:
    """The sentences of the user's own edits, by their `words`. A sentence ends with its line at the latest."""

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
                edited = (n for n in old if n in new or (is_skill(n) and n not in edit.after.files))
                before, after = sentences(old[name] for name in edited), sentences(new.values())
                for key, line in before.items():
                    if key not in after and _SAYS_SOMETHING.search(key):
                        found.removed[key] = "" if key in found.written else line
                found.written |= after.keys() - before.keys()
                found.removed = {key: line for key, line in found.removed.items() if key not in after}
        return found

    def own_part(self, text: str) -> str:
        """Return the lines of a text that the user wrote."""
        return "\n".join(line for line in text.split("\n") if consists_of(line, self.written))


def words(text: str) -> str:
    """Reduce a text to its words, so that bullets, numbering, emphasis and letter case do not count."""
    return " ".join(re.findall(r"\w+", re.sub(r"(?m)^\s*\d+[.)]\s", "", text).casefold()))


def sentences(texts: Iterable[str]) -> dict[str, str]:
    """Return each sentence by its `words`."""
    lines = (line for text in texts for line in EXAMPLES.sub("", text).split("\n"))
    return {key: part.strip() for line in lines for part in _SENTENCE_END.split(line) if (key := words(part))}


def consists_of(line: str, keys: Container[str]) -> bool:
    """Whether a line has sentences, and all of them are among `keys`."""
    return bool(found := sentences([line])) and all(key in keys for key in found)
