"""Whether an edit left a template fit to be filled in."""

import json
import re
import string
import tomllib
from collections.abc import Callable, Collection
from pathlib import PurePosixPath

from tuner.core.config.examples import Syntax
from tuner.core.text import clip
from tuner.levers.prose.places import EXAMPLES

_TAG = re.compile(r"\{%.*?%\}|\{#.*?#\}|\{\{[#/^].*?\}\}", re.DOTALL)
_SLOT = re.compile(r"\{\{[^{}\n]+\}\}|\$\{\w+\}|\{[A-Za-z_][\w.]*\}|%\(\w+\)[sdrf]")
_DOLLAR = re.compile(r"\$\$|\$\{\w+\}|\$[A-Za-z_]\w*")


def template_fault(name: str, before: str, after: str, syntax: Syntax, known: Collection[str] = ()) -> str:
    """`known` are the variables that a new `{{placeholder}}` may name."""
    if EXAMPLES.findall(before) != EXAMPLES.findall(after) and "\nInput: " in "".join(EXAMPLES.findall(before)):
        return f"it changes the block of worked examples in {name}"
    if _parses(name, before) and not _parses(name, after):
        return f"{name} is no longer valid {PurePosixPath(name).suffix[1:].upper()}"
    before, after = EXAMPLES.sub("", before), EXAMPLES.sub("", after)
    try:
        old, new = _slots(before, syntax), _slots(after, syntax)
    except ValueError:
        return f"it leaves a lone brace in {name}, where a literal one is written twice"
    if dropped := sorted(old - new):
        return f"it drops the placeholder {clip(dropped[0], 40)} from {name}"
    if invented := sorted(new - old - {f"{{{{{variable}}}}}" for variable in known}):
        hint = " (a literal brace is written twice there)" if syntax == "format" else ""
        return f"it invents the placeholder {clip(invented[0], 40)} in {name}{hint}"
    if _TAG.findall(before) != _TAG.findall(after):
        return f"it drops, adds or moves a template block in {name}"
    if _strays(after, syntax) > _strays(before, syntax):
        return f"it leaves a stray {'$' if syntax == 'dollar' else 'opening of a tag'} in {name}"
    return ""


def ends_in_input(text: str, syntax: Syntax) -> bool:
    """Whether the last paragraph takes the input, so that nothing may come after it."""
    head, _, last = text.rstrip().rpartition("\n\n")
    in_block = len(re.findall(r"\{%-?\s*(?:if|for|macro|raw)\b", head)) > len(re.findall(r"\{%-?\s*end", head))
    return not in_block and bool(_SLOT.search(last) or (syntax == "dollar" and _DOLLAR.search(last)))


def _slots(text: str, syntax: Syntax) -> set[str]:
    if syntax == "format":
        return {f"{{{field}}}" for _, field, _, _ in string.Formatter().parse(text) if field is not None}
    found = _SLOT.findall(_TAG.sub("", text)) + (_DOLLAR.findall(text) if syntax == "dollar" else [])
    return {"".join(slot.split()) for slot in found} - {"$$"}


def _strays(text: str, syntax: Syntax) -> int:
    if syntax == "dollar":
        return _DOLLAR.sub("", text).count("$")
    return len(re.findall(r"\{[{%#]", _SLOT.sub("", _TAG.sub("", text)))) if syntax == "jinja" else 0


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
