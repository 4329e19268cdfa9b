"""Reads the strings of a source or config file, and replaces one of them so that its text stays text.

Nothing that is written is taken on trust: the file is parsed again, and must differ in that one value alone.
"""

import ast
import io
import json
import re
import tokenize
import tomllib
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import PurePosixPath

from tuner.core.text import encoding_of
from tuner.systems.literals.literal import Literal, ParseError, Units

__all__ = ["Literal", "ParseError", "SourceFile", "parse"]

_ONLY_COMMENTS = re.compile(r"(?:\s|#[^\r\n]*+|//[^\r\n]*+|/\*(?:(?!\*/).)*+\*/)*+", re.DOTALL)


@dataclass(frozen=True)
class SourceFile:
    """A file's text, with its strings by name."""

    suffix: str
    source: str
    encoding: str
    literals: dict[str, Literal]

    @property
    def data(self) -> bytes:
        return self.source.encode(self.encoding)

    def spelling(self, name: str) -> str:
        return self.source[self.literals[name].start : self.literals[name].end]

    def with_text(self, name: str, text: str, known: Iterable[str] = ()) -> "SourceFile | None":
        """Return the file with this text in the string `name`, or None if it cannot be written there.

        `known` are ways in which that text was written before, and they are tried first.
        """
        literal = self.literals[name]
        if literal.text == text:
            return self
        value = literal.value_of(text)
        for spelling in known:
            if (new := self._spliced(name, spelling)) and new.literals[name].text == text:
                return new
        for spelling in literal.spell(value):
            new = self._spliced(name, spelling)
            if new and _same(new.literals[name].units, value) and new.literals[name].text == text:
                return new
        return None

    def _spliced(self, name: str, spelling: str) -> "SourceFile | None":
        """Put source in place of a string. Return None unless it all reads as that string, and the rest as before."""
        old = self.literals[name]
        try:
            new = _parse(self.suffix, self.source[: old.start] + spelling + self.source[old.end :], self.encoding)
            new.data  # noqa: B018 (it raises if the encoding lacks a character)
        except ValueError:
            return None
        if list(new.literals) != list(self.literals) or self._shape not in (None, new._shape):
            return None
        start, end = new.literals[name].start, new.literals[name].end - old.start
        is_whole = start == old.start and end <= len(spelling) and _ONLY_COMMENTS.fullmatch(spelling[end:])
        others = (_same(each.units, new.literals[key].units) for key, each in self.literals.items() if key != name)
        return new if is_whole and all(others) else None

    @cached_property
    def _shape(self) -> str | None:
        """What the standard library's parser reads, less the strings. None if it has no parser or cannot read this."""
        with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
            if self.suffix == ".py":
                return ast.dump(_WithoutStrings().visit(ast.parse(self.source)))
            if reader := {".json": json.loads, ".toml": tomllib.loads}.get(self.suffix):
                return type(reader(self.source)).__name__
        return None


class _WithoutStrings(ast.NodeTransformer):
    """Reduces every string to the same node, takes them out of sums, and empties every list of them."""

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str)):
            return ast.Pass()
        node = self.generic_visit(node)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            terms = [term for term in (node.left, node.right) if not isinstance(term, ast.Pass)] or [node.left]
            return terms[0] if len(terms) == 1 else node
        is_texts = isinstance(node, ast.List) and all(isinstance(item, ast.Pass) for item in node.elts)
        return ast.List([], ast.Load()) if is_texts else node


def parse(path: str, data: bytes) -> SourceFile:
    """Read a file, whose suffix says what language it is in. Raises ValueError if it cannot be parsed."""
    suffix, encoding = PurePosixPath(path).suffix, encoding_of(data)
    if suffix == ".py":
        with suppress(SyntaxError):
            encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
    if encoding == "utf-16" and data.startswith(b"\xfe"):
        raise ValueError("it is in big-endian UTF-16")
    return _parse(suffix, data.decode(encoding), encoding)


@lru_cache(maxsize=128)
def _parse(suffix: str, source: str, encoding: str) -> SourceFile:
    # The parsers are imported late, since most projects have no prompt in source.
    from tuner.systems.literals.trees import find_strings
    from tuner.systems.literals.yaml import find_scalars

    ascii = not encoding.startswith("utf")
    try:
        is_yaml = suffix in (".yaml", ".yml")
        found = list(find_scalars(source, ascii=ascii) if is_yaml else find_strings(suffix, source, ascii=ascii))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return SourceFile(suffix, source, encoding, {literal.name: literal for literal in _named_apart(found)})


def _named_apart(literals: list[Literal]) -> Iterator[Literal]:
    """Number those that share a name. The count is in the name, so that a new one cannot take an old one's."""
    # A role or a separator beside a prompt is no reason to number the prompt.
    literals = [literal for literal in literals if literal.text.strip() and not _is_broken(literal)]
    wordy = {literal.name for literal in literals if _has_words(literal)}
    literals = [literal for literal in literals if _has_words(literal) or literal.name not in wordy]
    totals, seen = Counter(literal.name for literal in literals), Counter[str]()
    for literal in literals:
        seen[name := literal.name] += 1
        yield replace(literal, name=f"{name}~{seen[name]}of{totals[name]}") if totals[name] > 1 else literal


def _has_words(literal: Literal) -> bool:
    return len(literal.text.split()) > 1 or not literal.text.isascii()


def _is_broken(literal: Literal) -> bool:
    """Tell whether a string has half a surrogate pair, or characters that read like one of its own placeholders."""
    is_ambiguous = literal.placeholders and not _same(literal.value_of(literal.text), literal.units)
    return bool(is_ambiguous or re.search("[\ud800-\udfff]", literal.text))


def _same(a: Units, b: Units) -> bool:
    return list(a) == list(b)
