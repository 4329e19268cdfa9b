"""Finds the strings in Python, JavaScript, TypeScript, JSON and TOML, with tree-sitter.

A string is named after what leads to it: classes and functions, variables, keywords and keys.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module
from itertools import chain, groupby, pairwise

from tree_sitter import Language as Grammar
from tree_sitter import Node, Parser

from tuner.systems.literals.joined import Joined, Piece
from tuner.systems.literals.literal import LABELS, Literal, ParseError, Trail, name_of
from tuner.systems.literals.quoting import Atom, Language, Quoting
from tuner.systems.literals.sums import Expression, Sum

_GRAMMARS: dict[str, tuple[Language, str, str]] = {
    ".py": ("python", "tree_sitter_python", "language"),
    ".json": ("json", "tree_sitter_json", "language"),
    ".toml": ("toml", "tree_sitter_toml", "language"),
    **dict.fromkeys((".ts", ".mts", ".cts"), ("javascript", "tree_sitter_typescript", "language_typescript")),
}
_ANY_JAVASCRIPT: tuple[Language, str, str] = ("javascript", "tree_sitter_typescript", "language_tsx")

_STRINGS = ("string", "template_string")
_PLACEHOLDERS = ("interpolation", "template_substitution")
_SUMS = ("binary_operator", "binary_expression")
_CALLS = ("call", "call_expression", "new_expression")
_LISTS = ("list", "tuple", "array", "set")
_MAPPINGS = ("dictionary", "object", "inline_table")
_ASSIGNMENTS = ("assignment", "augmented_assignment", "assignment_expression", "augmented_assignment_expression")
_DEFINITIONS = (
    *("function_definition", "class_definition", "function_declaration", "generator_function_declaration"),
    *("class_declaration", "method_definition", "public_field_definition", "variable_declarator", "keyword_argument"),
    *("default_parameter", "typed_default_parameter", "typed_parameter", "required_parameter"),
    *("pair", "table", "table_array_element"),
)
_NO_VALUES = ("comment", "import_statement", "jsx_attribute", "literal_type", "case_pattern")
_WRAPPERS = re.compile(r"dedent|cleandoc|stripIndents?|outdent|raw|join|str|_|gettext")
_ROLES = ("system", "developer", "user", "human", "assistant", "ai")
_FILLER = ("messages", "content", "function", "parameters", "properties", "input_schema")
"""Keys that every request has, and that would only make a name longer."""
_OPENING = re.compile(r"""([A-Za-z]*)(\"\"\"|'''|["'`])""")


def find_strings(suffix: str, source: str, *, ascii: bool) -> Iterator[Literal]:
    """Yield the strings of a file in their order. Several may have the same name."""
    language, *grammar = _GRAMMARS.get(suffix, _ANY_JAVASCRIPT)
    node = root = Parser(_grammar(*grammar)).parse(data := source.encode()).root_node
    if root.has_error:
        while broken := [child for child in node.children if child.has_error]:
            node = broken[0]
        raise ParseError(data.count(b"\n", 0, node.start_byte) + 1)
    plain = Quoting(language, "", "", newline="\r\n" if "\r\n" in source else "\n", ascii=ascii)
    return _Finder(data, plain).visit(root, ())


@cache
def _grammar(module: str, function: str) -> Grammar:
    return Grammar(getattr(import_module(module), function)())


class _Finder:
    def __init__(self, data: bytes, plain: Quoting) -> None:
        self._data = data
        self._plain = plain
        self._is_code = plain.language in ("python", "javascript")
        self._reached = (0, 0, 1)
        """The start of the last string, in bytes and in characters, and its line."""

    def visit(self, node: Node, trail: Trail) -> Iterator[Literal]:
        if node.type in _NO_VALUES:
            return
        if strings := self._strings(node):
            yield from self._literal(strings, trail, node)
        elif node.type in _SUMS and _is_sum(node):
            yield from self._sum(node, trail)
        elif node.type in _CALLS:
            yield from self._call(node, trail)
        else:
            name = _name(node)
            filler = _FILLER if self._is_code and node.type in ("pair", "keyword_argument") else ()
            words = [word for word in self._words(name) if word not in filler]
            trail = (*trail, *words, *self._label(node))
            for child in node.named_children:
                yield from () if child == name else self.visit(child, trail)

    def _sum(self, node: Node, trail: Trail) -> Iterator[Literal]:
        """Read a sum as one text with placeholders, unless that would hide another text inside one of them."""
        runs = [list(run) for _, run in groupby(_terms(node), lambda term: bool(self._strings(term)))]
        texts = [[string for term in run for string in self._strings(term)] for run in runs]
        code = [term for run, strings in zip(runs, texts, strict=True) if not strings for term in run]
        values = "".join(self._plain_value(string) for strings in texts for string in strings)
        if not code or any(map(self._holds_text, code)) or not re.search(r"\w", values):
            for run, strings in zip(runs, texts, strict=True):
                parts = [self._literal(strings, trail, node)] if strings else [self.visit(term, trail) for term in run]
                yield from chain(*parts)
            return
        joined, expressions = [self._joined(texts[0])], []
        for number, run in enumerate(runs):
            if not texts[number]:
                before, after = runs[number - 1] if number else [], texts[number + 1] if number + 1 < len(runs) else []
                start = before[-1].end_byte if before else run[0].start_byte
                end = after[0].start_byte if after else run[-1].end_byte
                name = " + ".join(" ".join(self._source(term).split()) for term in run)
                placeholder = "$" * (self._plain.language == "javascript") + f"{{{name}}}"
                expressions.append(Expression(placeholder, self._data[start:end].decode()))
                joined.append(self._joined(after))
        yield from self._placed(Sum(joined, expressions), runs[0][0].start_byte, runs[-1][-1].end_byte, trail, node)

    def _holds_text(self, node: Node) -> bool:
        if node.type in _STRINGS:
            return len((value := self._plain_value(node)).split()) > 1 or not value.isascii()
        return any(map(self._holds_text, node.named_children))

    def _call(self, node: Node, trail: Trail) -> Iterator[Literal]:
        callee, arguments = node.named_children[0], node.child_by_field_name("arguments")
        is_method = callee.type in ("attribute", "member_expression")
        called = self._source(callee.named_children[-1] if is_method else callee)
        given = [] if arguments is None else [arguments] if arguments.type in _STRINGS else _children(arguments)
        if called == "join" and is_method and len(given) == 1:
            separator, items = (callee.children[0], *given)[:: 1 if self._plain.language == "python" else -1]
            # Not a tuple, which is none once it is down to one item.
            between, strings = self._plain_value(separator), _children(items) if items.type in ("list", "array") else []
            if between and strings and all(item.type in _STRINGS for item in strings):
                yield from self._literal(strings, trail, node, between)
                return
        yield from self.visit(callee, trail)
        trail = (*trail, *self._label(node))
        for argument in given:
            has_name = argument.type in ("keyword_argument", *_MAPPINGS) or not re.fullmatch(r"\w+", called)
            yield from self.visit(argument, trail if has_name or _WRAPPERS.fullmatch(called) else (*trail, called))

    def _label(self, node: Node) -> Trail:
        """Name a message by its role, and a tool or an agent that has no variable of its own by its name."""
        if node.type in ("tuple", "array") and self._is_code and len(pair := _children(node)) == 2:
            return (role,) if (role := self._plain_value(pair[0])) in _ROLES else ()
        holder = node.child_by_field_name("arguments") if node.type in _CALLS else node
        is_named = node.parent is not None and node.parent.type in (*_ASSIGNMENTS, "variable_declarator")
        is_listed = node.type == "table_array_element" or (node.parent is not None and node.parent.type in _LISTS)
        if holder is None or node.type not in (*_MAPPINGS, *_CALLS, "table_array_element"):
            return ()
        entries = [entry for entry in holder.named_children if entry.type in ("pair", "keyword_argument")]
        values = {".".join(self._words(_name(e))): self._plain_value(_children(e)[-1]) for e in entries}
        labels = [values[key] for key in LABELS if values.get(key)]
        return tuple(labels[:1]) if is_listed or (self._is_code and not is_named) else ()

    def _words(self, name: Node | None) -> list[str]:
        if name is None:
            return []
        if name.type == "dotted_key":
            return [word for key in name.named_children for word in self._words(key)]
        if name.type in (*_STRINGS, "quoted_key"):
            return [self._source(name).strip("\"'`")]
        return [word for word in re.findall(r"[\w-]+", self._source(name)) if word not in ("self", "this")]

    def _strings(self, node: Node) -> list[Node]:
        return _children(node) if node.type == "concatenated_string" else [node] if node.type in _STRINGS else []

    def _plain_value(self, node: Node) -> str:
        return "".join(atom.unit for atom in self._piece(node).atoms) if node.type in _STRINGS else ""

    def _literal(self, strings: Sequence[Node], trail: Trail, node: Node, separator: str = "") -> Iterator[Literal]:
        joined = self._joined(strings, separator)
        return self._placed(joined, strings[0].start_byte, strings[-1].end_byte, trail, node)

    def _joined(self, strings: Sequence[Node], separator: str = "") -> Joined:
        gaps = ["", *(self._data[one.end_byte : other.start_byte].decode() for one, other in pairwise(strings))]
        return Joined([self._piece(string, gap) for string, gap in zip(strings, gaps, strict=False)], separator)

    def _placed(self, value: Joined | Sum, first: int, last: int, trail: Trail, node: Node) -> Iterator[Literal]:
        """Make the literal that lies between those bytes, unless it is a string of bytes."""
        runs = value.runs if isinstance(value, Sum) else [value]
        if any("b" in piece.quoting.prefix.lower() for run in runs for piece in run.pieces):
            return
        byte, start, line = self._reached
        passed = self._data[byte:first].decode()
        _, start, line = self._reached = (first, start + len(passed), line + passed.count("\n"))
        end = start + len(self._data[first:last].decode())
        parent = node.parent.type if node.parent else ""
        is_docstring = self._plain.language == "python" and parent == "expression_statement"
        margin = self._data[self._data.rfind(b"\n", 0, first) + 1 : first].decode() if is_docstring else ""
        name, hanging = name_of((*trail, "__doc__") if is_docstring else trail), margin if margin.isspace() else ""
        yield Literal(name, line, start, end, value.units, value.spell, parent in (*_LISTS, "pair"), hanging)

    def _piece(self, node: Node, gap: str = "") -> Piece:
        opening = _OPENING.match(self._source(node))
        assert opening
        prefix, quote = opening.groups()
        quote = quote if self._plain.language in ("python", "toml") else quote[0]
        tag = self._source(node.prev_sibling) if node.prev_sibling and quote == "`" else ""
        raw = "r" in prefix.lower() or tag == "String.raw" or (self._plain.language == "toml" and quote[0] == "'")
        quoting = replace(self._plain, prefix=prefix, quote=quote, raw=raw)
        atoms, at = list[Atom](), node.start_byte + len(prefix + quote)
        for hole in (child for child in node.named_children if child.type in _PLACEHOLDERS):
            atoms += [*quoting.read(self._data[at : hole.start_byte].decode()), Atom(*[self._source(hole)] * 2)]
            at = hole.end_byte
        atoms += quoting.read(self._data[at : node.end_byte - len(quote)].decode())
        if quoting.language == "toml" and atoms and atoms[0].source.isspace() and atoms[0].unit == "\n":
            atoms[0] = Atom("", atoms[0].source)  # TOML drops a line break right after the opening quotes.
        return Piece.of(quoting, atoms, gap)

    def _source(self, node: Node) -> str:
        return self._data[node.start_byte : node.end_byte].decode()


def _name(node: Node) -> Node | None:
    """Return the part of an assignment, a definition or an entry that names the rest."""
    if node.type not in (*_ASSIGNMENTS, *_DEFINITIONS):
        return None
    return node.child_by_field_name("name") or node.child_by_field_name("pattern") or node.named_children[0]


def _children(node: Node) -> list[Node]:
    return [child for child in node.named_children if not child.is_extra]


def _is_sum(node: Node) -> bool:
    operator = node.child_by_field_name("operator") if node.type in _SUMS else None
    return operator is not None and operator.type == "+"


def _terms(node: Node) -> list[Node]:
    terms = []
    while _is_sum(node):
        node, right = _children(node)
        terms.append(right)
    return [node, *reversed(terms)]
