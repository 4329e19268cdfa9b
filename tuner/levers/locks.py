"""Finds the passages that the user has locked, which no lever may change."""

import re
from collections.abc import Mapping, Sequence

from tuner.core.errors import InputError
from tuner.core.text import clip

_MARKED = re.compile(
    r"<!--\s*lock(?:ed)?\s*-->.*?(?:<!--\s*(?:/\s*|un)lock(?:ed)?\s*-->|\Z)", re.DOTALL | re.IGNORECASE
)


def locked_passages(prose: Mapping[str, str], listed: Sequence[str]) -> list[tuple[str, str]]:
    """List each locked passage with its place: those between markers, and the places and texts that are `listed`."""
    found = [(name, passage.strip()) for name, text in prose.items() for passage in _MARKED.findall(text)]
    for entry in filter(None, map(str.strip, listed)):
        if entry in prose:
            found.append((entry, prose[entry].strip()))
            continue
        # YAML folds lines, so any white space matches any other.
        loose = re.compile(r"\s+".join(map(re.escape, entry.split())))
        if not (matches := [(name, passage) for name, text in prose.items() for passage in loose.findall(text)]):
            raise InputError(
                f"`prose.lock` names {clip(entry, 60)!r}, which is neither a prompt file nor a passage of one.",
                "Copy the passage as the prompt has it now, or take it out of tuner.yaml.",
            )
        found += matches
    return found


def lock_fault(before: Mapping[str, str], after: Mapping[str, str], listed: Sequence[str]) -> str:
    """Say where a change touches a locked passage, or adds a marker of its own."""
    for name, passage in locked_passages(before, listed):
        text = after.get(name, "").strip()
        if text.count(passage) < before[name].count(passage) or (name in listed and text != passage):
            return f"it changes a locked passage of {name}"
    for name, text in after.items():
        if sorted(map(str.strip, _MARKED.findall(text))) != sorted(
            map(str.strip, _MARKED.findall(before.get(name, "")))
        ):
            return f"it changes what is locked in {name}"
    return ""
