"""Checks that a new text for a prompt inside source has the placeholders of the old one."""

import re
import string
from pathlib import Path

from tuner.agent.app.blocks import PERCENT, syntax_of
from tuner.core.config.levers import Syntax
from tuner.core.places import is_place
from tuner.core.system import System
from tuner.core.text import clip
from tuner.systems.prompts import Prompts

_PATTERNS = {
    "jinja": re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{[{%]", re.DOTALL),
    "dollar": re.compile(r"\$\$|\$\{?\w*\}?"),
    "percent": re.compile(f"{PERCENT.pattern}|%"),
}
_ANY = re.compile(r"\{\{ *[A-Za-z_][\w.]* *\}\}|\$?\{[A-Za-z_][\w.]*\}|%\(\w+\)[sdrf]")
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
        templates = ["".join(unit for unit in value if len(unit) == 1) for value in values]
        syntax = syntax_of("", templates[0])
        try:
            old, new = (
                {unit for unit in value if len(unit) > 1} | _slots(template, syntax)
                for value, template in zip(values, templates, strict=True)
            )
        except ValueError:
            return f"it leaves a lone brace in {place}, where a literal one is written twice"
        if dropped := sorted(old - new):
            return f"it drops the placeholder {clip(dropped[0], 40)} from {place}"
        if invented := sorted(new - old):
            return f"it invents the placeholder {clip(invented[0], 40)} in {place}"
    return ""


def _slots(text: str, syntax: Syntax) -> set[str]:
    """Return a template's placeholders. One that has no name gets its number, since their order and count matter."""
    if syntax == "format":
        found = [f"{{{field}}}" for _, field, _, _ in string.Formatter().parse(text) if field is not None]
    elif syntax in _PATTERNS:
        found = _PATTERNS[syntax].findall(text)
    else:  # Worked examples quote cases, which may be about templates.
        found = _ANY.findall(_EXAMPLES.sub("", text))
    found = [slot for slot in found if slot not in ("$$", "%%")]
    nameless = [slot for slot in found if re.fullmatch(r"\{\}|%[^(]*", slot)]
    return {*found} - {*nameless} | {f"{slot} (number {number})" for number, slot in enumerate(nameless, 1)}
