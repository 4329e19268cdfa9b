"""Checks that a new text for a prompt has the placeholders of the old one."""

import re
import string
from collections.abc import Collection
from pathlib import Path

from tuner.agent.app.blocks import PERCENT, syntax_of
from tuner.core.config.levers import Syntax
from tuner.core.places import is_place
from tuner.core.system import System
from tuner.core.text import clip
from tuner.systems.prompts import Prompts

_TAG = re.compile(r"\{%.*?%\}|\{#.*?#\}|\{\{[#/^].*?\}\}", re.DOTALL)
_SLOT = re.compile(r"\{\{[^{}\n]+\}\}|\$\{\w+\}|\{[A-Za-z_][\w.]*\}|%\(\w+\)[sdrf]")
_DOLLAR = re.compile(r"\$\$|\$\{\w+\}|\$[A-Za-z_]\w*")
_OWN_SLOTS = {"dollar": _DOLLAR, "percent": PERCENT}
_SIGNS = {"dollar": "$", "percent": "%"}
_EXAMPLES = re.compile(r"^ *<examples>$.*?^ *</examples>$", re.DOTALL | re.MULTILINE)


def placeholder_fault(root: Path, parent: System, system: System) -> str:
    """Say how a candidate made a prompt inside source unfit to be filled in, if it did."""
    for place in filter(is_place, parent.files):
        if place not in system.files or not system.text(place).strip():
            return f"it empties {place}"
        if (before := parent.text(place)) == (after := system.text(place)):
            continue
        # The code fills in its own placeholders, and may then fill in what that gives as a template.
        values = [Prompts(root).literal(place).value_of(text) for text in (before, after)]
        before, after = ("".join(unit for unit in value if len(unit) == 1) for value in values)
        old, new = ({unit for unit in value if len(unit) > 1} for value in values)
        if fault := _changed(place, old, new) or slot_fault(place, before, after, syntax_of("", before)):
            return fault
    return ""


def slot_fault(name: str, before: str, after: str, syntax: Syntax, known: Collection[str] = ()) -> str:
    """Say how an edit made a template unfit to be filled in. `known` are the variables that it may add."""
    if syntax == "plain":  # Worked examples quote cases, which may be about templates.
        before, after = _EXAMPLES.sub("", before), _EXAMPLES.sub("", after)
    try:
        old, new = _slots(before, syntax), _slots(after, syntax)
    except ValueError:
        return f"it leaves a lone brace in {name}, where a literal one is written twice"
    if fault := _changed(name, old, new - ({f"{{{{{variable}}}}}" for variable in known} - old)):
        return fault + " (a literal brace is written twice there)" * (syntax == "format" and old <= new)
    if _TAG.findall(before) != _TAG.findall(after):
        return f"it drops, adds or moves a template block in {name}"
    if _strays(after, syntax) > _strays(before, syntax):
        return f"it leaves a stray {_SIGNS.get(syntax, 'opening of a tag')} in {name}"
    return ""


def ends_in_input(text: str, syntax: Syntax) -> bool:
    """Whether the last paragraph takes the input, so that nothing may come after it."""
    head, _, last = text.rstrip().rpartition("\n\n")
    in_block = len(re.findall(r"\{%-?\s*(?:if|for|macro|raw)\b", head)) > len(re.findall(r"\{%-?\s*end", head))
    return not in_block and bool(_SLOT.search(last) or (syntax == "dollar" and _DOLLAR.search(last)))


def _changed(name: str, old: set[str], new: set[str]) -> str:
    if dropped := sorted(old - new):
        return f"it drops the placeholder {clip(dropped[0], 40)} from {name}"
    if invented := sorted(new - old):
        return f"it invents the placeholder {clip(invented[0], 40)} in {name}"
    return ""


def _slots(text: str, syntax: Syntax) -> set[str]:
    """Return a template's placeholders. One that has no name gets its number, since their order and count matter."""
    if syntax == "format":
        found = [f"{{{field}}}" for _, field, _, _ in string.Formatter().parse(text) if field is not None]
    else:
        found = _SLOT.findall(_TAG.sub("", text)) + (_OWN_SLOTS[syntax].findall(text) if syntax in _OWN_SLOTS else [])
    found = ["".join(slot.split()) for slot in found if slot not in ("$$", "%%")]
    nameless = [slot for slot in found if re.fullmatch(r"\{\}|%[^(]*", slot)]
    return {*found} - {*nameless} | {f"{slot} (number {number})" for number, slot in enumerate(nameless, 1)}


def _strays(text: str, syntax: Syntax) -> int:
    if syntax in _OWN_SLOTS:
        return _OWN_SLOTS[syntax].sub("", text).count(_SIGNS[syntax])
    return len(re.findall(r"\{[{%#]", _SLOT.sub("", _TAG.sub("", text)))) if syntax == "jinja" else 0
