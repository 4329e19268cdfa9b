"""Finds the strings in YAML, and writes others in the same style where that can hold them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.error import YAMLError

from tuner.systems.literals.literal import LABELS, Literal, ParseError, Trail, Units, name_of
from tuner.systems.literals.quoting import escaped

_PROPERTIES = re.compile(r"(?:[&!]\S*\s+(?:#.*\s+)*)*")
_BLOCK = re.compile(r"([|>][-+\d]*)([^\r\n]*)\r?\n(.*)", re.DOTALL)


def find_scalars(source: str, *, ascii: bool) -> Iterator[Literal]:
    """Yield the strings of a file in their order. Several may have the same name."""
    try:
        documents = list(YAML(typ="safe", pure=True).compose_all(source))
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ParseError(mark.line + 1 if mark else 1) from None
    seen: set[int] = set()
    for node, trail, column in (found for document in documents for found in _walk(document, (), 0, seen)):
        written = source[node.start_mark.index : node.end_mark.index].rstrip()
        start, end = node.start_mark.index, node.start_mark.index + len(written)
        start += len(properties[0]) if (properties := _PROPERTIES.match(written)) else 0
        scalar = _Scalar(source[start:end], " " * (column + 2), "\r\n" if "\r\n" in source else "\n", ascii)
        yield Literal(name_of(trail), node.start_mark.line + 1, start, end, list(node.value), scalar.spell, True)


def _walk(node: Any, trail: Trail, column: int, seen: set[int]) -> Iterator[tuple[Any, Trail, int]]:
    if id(node) in seen:  # An alias.
        return
    seen.add(id(node))
    if isinstance(node, MappingNode):
        for key, value in node.value:
            if isinstance(key, ScalarNode):
                yield from _walk(value, (*trail, key.value), key.start_mark.column, seen)
    elif isinstance(node, SequenceNode):
        for item in node.value:
            entries = item.value if isinstance(item, MappingNode) else []
            labels = [v.value for name in LABELS for k, v in entries if k.value == name and isinstance(v, ScalarNode)]
            yield from _walk(item, (*trail, *labels[:1]), node.start_mark.column, seen)
    elif str(node.tag).endswith(":str"):
        yield node, trail, column


@dataclass(frozen=True)
class _Scalar:
    written: str
    indent: str
    newline: str
    ascii: bool

    def spell(self, units: Units) -> Iterator[str]:
        value, block = "".join(units), _BLOCK.match(self.written)
        header, comment, body = block.groups() if block else ("", "", "")
        if all(char in "\n\t\\" or escaped(char, self.ascii) == char for char in value):
            if self.written[0] == "'" and "\n" not in value:
                yield "'" + value.replace("'", "''") + "'"
            # YAML 1.1, which most applications read, takes more single words for numbers and the like.
            if not block and self.written[0] not in "'\"" and " " in value and "\n" not in value:
                yield value
            if header.startswith(">"):
                yield self._block(header + comment, _folded(value.rstrip("\n"), body), body)
            if block or ("\n" in value and self.written[0] != '"'):
                header = header.replace(">", "|") or ("|" if value.endswith("\n") else "|-")
                yield self._block(header + comment, value.rstrip("\n").split("\n"), body)
        yield '"' + "".join(r"\"" if char == '"' else escaped(char, self.ascii) for char in value) + '"' + comment

    def _block(self, header: str, lines: list[str], body: str) -> str:
        indent = _margin(body) or self.indent
        return self.newline.join([header, *(line and indent + line for line in lines)])


def _margin(body: str) -> str:
    return min(re.findall(r"^ *(?=\S)", body, re.MULTILINE), key=len, default="")


def _folded(value: str, body: str) -> list[str]:
    """Lay out a folded block. A paragraph that was there before is wrapped as it was."""
    old = "\n".join(line.removeprefix(_margin(body)) for line in body.splitlines())
    wrapped = {paragraph.replace("\n", " "): paragraph for paragraph in re.split(r"\n\n+", old)}
    lines: list[str] = []
    previous = " "
    for line in value.split("\n"):
        # A single break between two lines at the margin is read as a space.
        lines += [""] if line and not line[0].isspace() and not previous[0].isspace() else []
        lines += wrapped.get(line, line).split("\n")
        previous = line or previous
    return lines
