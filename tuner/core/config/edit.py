"""Changing one key of a YAML file while the user's comments, layout, encoding and line ends stay as they are."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from io import StringIO
from typing import Any

from tuner.core.config.document import Document
from tuner.core.errors import InputError
from tuner.core.text import decode, encoding_of


def with_key(document: Document, at: Sequence[str], value: Any) -> Document:
    """Return the document with the key at `at` set to `value`, or removed if that is None. Its parent must exist."""
    wanted = copy.deepcopy(document.data)
    _assign(wanted, at, value)
    if wanted == document.data:
        return document
    # Splicing lines leaves every other byte alone, but cannot serve `{flow: style}` or shared anchors.
    for method in (_splice, _round_trip):
        with suppress(InputError, KeyError, TypeError, ValueError):
            text = method(document, at, value)
            if b"\r\n" in document.raw.replace(b"\0", b""):
                text = text.replace("\n", "\r\n")
            edited = Document(document.name, text.encode(encoding_of(document.raw)))
            if edited.data == wanted:
                return edited
    raise InputError(
        f"tuner cannot set `{'.'.join(at)}` in {document.name} without changing something else.",
        "Write that section out, without YAML aliases.",
    )


def _splice(document: Document, at: Sequence[str], value: Any) -> str:
    lines = decode(document.raw).removesuffix("\n").split("\n")
    parent = _parent(document.tree, at)
    places = parent.lc.data
    first, indent = places[at[-1]][:2] if at[-1] in places else max(places.values())[:2]
    end = _block_end(lines, first, indent)
    outer = _parent(document.tree, at[:-1]).lc.data[at[-2]][1] if len(at) > 1 else indent - 2
    block = [] if value is None else _dump({at[-1]: value}, max(indent - outer, 2)).splitlines()
    block = [" " * indent + line for line in block]
    if at[-1] in places:
        is_text = isinstance(old := parent[at[-1]], str) and "\n" in old  # A `#` in a block of text is no comment.
        comments = [line[line.index("#") :] for line in lines[first : first + 1 if is_text else end] if " #" in line]
        lines[first:end] = [" " * indent + comment for comment in comments] + block
    else:
        lines[end:end] = block
    return "\n".join(lines) + "\n"


def _block_end(lines: list[str], first: int, indent: int) -> int:
    end = first + 1
    for number in range(end, len(lines)):
        content = lines[number].lstrip()
        if not content or content.startswith("#"):
            continue
        depth = len(lines[number]) - len(content)
        if depth < indent or (depth == indent and not content.startswith("- ")):
            break
        end = number + 1
    return end


def _round_trip(document: Document, at: Sequence[str], value: Any) -> str:
    from ruamel.yaml import YAML

    yaml = YAML()
    yaml.preserve_quotes = True
    tree = yaml.load(decode(document.raw))
    _assign(tree, at, value)
    return _dump(tree, 2)


def _dump(data: Mapping[str, Any], step: int) -> str:
    from ruamel.yaml import YAML

    yaml, text = YAML(), StringIO()
    yaml.width = 4096
    yaml.indent(mapping=step, sequence=step + 2, offset=step)
    yaml.dump(data, text)
    return text.getvalue()


def _assign(tree: Any, at: Sequence[str], value: Any) -> None:
    if value is None:
        _parent(tree, at).pop(at[-1], None)
    else:
        _parent(tree, at)[at[-1]] = value


def _parent(tree: Any, at: Sequence[str]) -> Any:
    for key in at[:-1]:
        tree = tree[key]
    return tree
