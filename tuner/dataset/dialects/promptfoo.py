"""Reads promptfoo's configs, test files and CSV sheets."""

import math
import re
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from tuner.core.case import as_text
from tuner.core.config.document import Document
from tuner.core.errors import InputError
from tuner.core.text import plain
from tuner.dataset.chat import image_part
from tuner.dataset.dialects.assertions import VARIABLE, Translation, from_cell
from tuner.dataset.names import USUAL
from tuner.dataset.options import Options
from tuner.dataset.readers import Row, Table, TypedNumber, open_table
from tuner.dataset.readers.text import Text

UNCONVERTED = "unconverted:"
"""Begins the tag of a case that had an assertion with no equivalent."""

_DATA = (".yaml", ".yml", ".json", ".jsonl", ".csv", ".tsv", ".xlsx")
_TEXT = (".txt", ".md", ".html", ".xml", ".csv", ".json", ".yaml", ".yml")
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_TEST_KEYS = {"vars", "assert", "description", "metadata", "options", "threshold", "provider", "providerOutput"}
_INPUTS = [name for rank in USUAL["input"] for name in rank.split()]
_MOST_LINKS = 8
_MOST_COMBINATIONS = 100_000
_TYPED = re.compile(r"True|TRUE|False|FALSE|[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|0x[\da-fA-F]+")
_LIST = re.compile(r"(?:(?:#.*|---)?\n)*(?:\[|-\s)")


def is_config(document: dict[str, Any]) -> bool:
    if "tests" not in document or document.keys() & set(_INPUTS[:4]):
        return False
    tests = document["tests"] if isinstance(document["tests"], list) else [document["tests"]]
    linked = any(isinstance(test, str) or (isinstance(test, dict) and is_test(test)) for test in tests)
    return linked or bool(document.keys() & {"prompts", "providers", "defaultTest"})


def is_test(row: dict[str, Any]) -> bool:
    shaped = "assert" in row or ("vars" in row and row.keys() <= _TEST_KEYS)
    return shaped or any(plain(name).startswith("__expected") for name in row)


class Suite:
    """The tests of a config or a test file, with `file://` and `$ref` followed."""

    def __init__(self, table: Table, options: Options, config: dict[str, Any] | None = None) -> None:
        self.mapping: dict[str, str] = {}
        self.variables: dict[str, None] = {}
        self._table = table
        self._linked: set[Path] = set()
        self._options = options
        self._config = config or {}
        self._default = self._resolve(self._config.get("defaultTest") or {}, table.path)
        providers = self._config.get("providers")
        self._transformed = isinstance(providers, list) and any(
            isinstance(provider, dict) and provider.get("transform") for provider in providers
        )
        """Assertions then see something other than the reply."""
        if "scenarios" in self._config:
            table.note("Its `scenarios` were not imported: tuner reads `tests` only.")

    def rows(self) -> Iterator[Row]:
        self._table.unit = "test"
        return enumerate(self._tests(self._config["tests"], self._table.path, 0), 1)

    def rewrite(self, test: dict[str, Any]) -> list[dict[str, Any]]:
        """Make a case for each combination of the test's variables."""
        base = test.get("__file", self._table.path)
        test = test if test.keys() & {"vars", "assert"} else _from_sheet(test)
        options = (self._default.get("options") or {}) | (test.get("options") or {})
        if options.get("prefix") or options.get("suffix"):
            self._table.note("A test's `prefix` and `suffix` belong to the prompt, and were not imported.")
        expand = not options.get("disableVarExpansion")
        choices = self._variables(self._default, self._table.path, expand) | self._variables(test, base, expand)
        if math.prod(map(len, choices.values())) > _MOST_COMBINATIONS:
            raise InputError(f"its variables make more than {_MOST_COMBINATIONS:,} cases.", "Shorten their lists.")
        shared = [] if options.get("disableDefaultAsserts") else self._default.get("assert") or []
        whole = self._default | {key: value for key, value in test.items() if value is not None}
        whole |= {"options": options, "assert": self._assertions([*shared, *(test.get("assert") or [])], base)}
        whole["metadata"] = (self._default.get("metadata") or {}) | (test.get("metadata") or {})
        combinations = (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))
        return [self._case(whole, _filled(variables), base) for variables in combinations]

    def _case(self, test: dict[str, Any], variables: dict[str, Any], base: Path) -> dict[str, Any]:
        found, options = Translation(variables, partial(self._operand, base=base)), test["options"]
        if self._transformed or any(map(options.get, ("transform", "postprocess", "transformVars"))):
            found.unconverted += [str(assertion.get("type")) for assertion in test["assert"]]
        else:
            found.add_all(test["assert"], test.get("threshold"))
        found.unconverted += ["assertScoringFunction"] * ("assertScoringFunction" in test)
        if found.rubric:
            self._table.note("Model-graded assertions became rubric lines, which tuner's judge may see differently.")
        case: dict[str, Any] = {"checks": found.checks, "rubric": found.rubric}
        self.mapping |= {part: "assertions" for part, made in case.items() if made}
        case |= {"vars": variables, "tags": [UNCONVERTED + name for name in dict.fromkeys(found.unconverted)]}
        case |= self._named(test, variables)
        # Levers learn from `expected`, so a plain equality is kept there.
        if len(found.checks) == 1 and "expected" not in case and _is_answer(found.checks[0]):
            case["expected"] = found.checks[0].pop("value")
        return case

    def _named(self, test: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        """Pick the input, and whatever else a flag names, from among the variables and the metadata."""
        metadata = {plain(name): value for name, value in (test.get("metadata") or {}).items()}
        images = [name for name, value in variables.items() if str(value).startswith("data:image/")]
        found = {"image": [variables.pop(name) for name in images]} if images else {}
        values = {plain(name): value for name, value in variables.items()}
        usual = next((name for name in _INPUTS if name in values), next(iter(values)) if len(values) == 1 else "")
        columns = {"input": usual, "class": "category" * ("category" in metadata)} | self._options.columns
        for part, name in columns.items():
            if name and plain(name) not in values | metadata:
                raise InputError(f"it has no variable '{name}' for --{part}.", f"It has: {', '.join(values)}.")
            if name:
                found[part], self.mapping[part] = (metadata | values)[plain(name)], name
        self.variables |= dict.fromkeys(variables)
        if not variables and not found:
            raise InputError("the test has no `vars`.", "Add `vars` with the test's input, or delete the test.")
        return found

    def _tests(self, tests: Any, base: Path, depth: int) -> Iterator[dict[str, Any]]:
        if depth > _MOST_LINKS:
            raise InputError(f"{base}: test files refer to one another in a circle.", "Remove the reference.")
        for test in tests if isinstance(tests, list) else [tests]:
            if isinstance(test, str):
                for path in self._paths(test, base, _DATA):
                    yield from self._tests([row for _, row in open_table(path).rows], path, depth + 1)
            else:
                yield {**self._resolve(test, base), "__file": base}

    def _variables(self, test: dict[str, Any], base: Path, expand: bool) -> dict[str, list[Any]]:
        """Return each variable's values: a file for each that a pattern matches, and the items of a list of texts."""
        given, found = test.get("vars") or {}, dict[str, list[Any]]()
        for part in given if isinstance(given, list) else [given]:
            paths = self._paths(part, base, _DATA) if isinstance(part, str) else []
            for values in [_document(path) for path in paths] or [part]:
                for name, value in values.items():
                    listed = expand and isinstance(value, list) and value and isinstance(value[0], str)
                    found[name] = [one for item in (value if listed else [value]) for one in self._values(item, base)]
        return found

    def _values(self, value: Any, base: Path) -> list[Any]:
        if not (isinstance(value, str) and value.startswith("file://")):
            return [value.text if isinstance(value, TypedNumber) else value]
        return [
            image_part(str(path.resolve()), self._table)["image_url"]["url"]
            if path.suffix.lower() in _IMAGES
            else _text(path)
            for path in self._paths(value, base, _TEXT + _IMAGES)
        ]

    def _operand(self, reference: str, base: Path) -> Any:
        """Read the value of an assertion that is kept in a file."""
        path, *more = self._paths(reference, base, _TEXT)
        if more:
            raise InputError(f"an assertion's value, {reference}, matches several files.", "Name one of them.")
        if path.suffix.lower() not in _DATA[:3]:
            return _text(path)
        rows = [row for _, row in open_table(path).rows]
        return rows if _LIST.match(_text(path)) else next(iter(rows), None)

    def _assertions(self, listed: list[Any], base: Path) -> list[dict[str, Any]]:
        """Return the assertions with their references followed, also inside a set."""
        found = [_typed(self._resolve(item, base)) for item in listed]
        return [one | {"assert": self._assertions(one.get("assert") or [], base)} for one in found]

    def _resolve(self, node: Any, base: Path) -> dict[str, Any]:
        if isinstance(node, str) and node.startswith("file://"):
            node = _document(self._paths(node, base, _DATA)[0])
        if isinstance(node, dict) and isinstance(reference := node.get("$ref"), str):
            file, _, pointer = reference.partition("#")
            node = _document(self._paths(file, base, _DATA)[0]) if file else self._config
            for key in filter(None, pointer.split("/")):
                node = node.get(key) if isinstance(node, dict) else None
            if node is None:
                raise InputError(f"the reference {reference} leads nowhere.", "Import the config that defines it.")
        if not isinstance(node, dict):
            raise InputError(f"{as_text(node)[:60]} in {base.name} is not a mapping.", "Check the indentation.")
        return node

    def _paths(self, reference: str, base: Path, suffixes: tuple[str, ...]) -> list[Path]:
        """Find the files that a reference means. Only visible data files nearby count, so that no key gets in."""
        pattern = Path(reference.removeprefix("file://"))
        if "://" in reference.removeprefix("file://") or not pattern.name.lower().endswith((*suffixes, "*")):
            raise InputError(
                f"{base} refers to {reference}, which isn't a local data file.",
                "Save its content as CSV, JSON or YAML, and refer to that.",
            )
        if pattern.is_absolute() or pattern.parts.count("..") > 2:
            raise InputError(f"{base} refers to {reference}, far outside its folder.", "Copy that file beside it.")
        for folder in (base.parent, self._table.path.parent):
            found = [path for path in _matches(folder, pattern) if path.suffix.lower() in suffixes]
            hidden = [path for path in found if any(p[0] == "." and p != ".." for p in path.relative_to(folder).parts)]
            if found := [path for path in found if path not in hidden]:
                self._table.linked += [path for path in found if path not in self._linked]
                self._linked.update(found)
                return found
        raise InputError(f"{base} refers to {reference}, which matches no visible file.", "Check the path.")


def _matches(folder: Path, pattern: Path) -> list[Path]:
    try:
        return sorted(folder.glob(str(pattern)))
    except (ValueError, OSError):  # Such as `a**`, or a name that is too long for any file.
        return []


def _filled(variables: dict[str, Any]) -> dict[str, Any]:
    """Return the variables with each `{{name}}` of another variable replaced by its value."""

    def fill(found: re.Match[str], own: str) -> str:
        return as_text(variables[found[1]]) if found[1] != own and found[1] in variables else found[0]

    return {
        name: VARIABLE.sub(partial(fill, own=name), value) if isinstance(value, str) else value
        for name, value in variables.items()
    }


def _typed(assertion: dict[str, Any]) -> dict[str, Any]:
    """Read an unquoted `True` or `0042` as promptfoo does: as a truth value or a number, not as it was typed."""
    value = assertion.get("value")
    if isinstance(value, str) and "value" in getattr(assertion, "unquoted", ()) and _TYPED.fullmatch(value):
        return assertion | Document("its value", f"value: {value}".encode()).data
    return assertion


def _is_answer(check: dict[str, Any]) -> bool:
    """Return whether a check asks for one text, which `expected` can hold as it is."""
    value = check.get("value")
    equality = check["assertion"] == "equals" and not check.get("negate")
    return equality and isinstance(value, str) and value == value.strip() != ""


def _document(path: Path) -> Any:
    return next((row for _, row in open_table(path).rows), {})


def _from_sheet(row: dict[str, Any]) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "metadata": {}, "options": {}}
    for name, value in row.items():
        if plain(name).startswith("__expected"):
            test["assert"] += [from_cell(as_text(value))] if value is not None and as_text(value).strip() else []
        elif name.startswith("__metadata:"):
            test["metadata"][name.partition(":")[2].removesuffix("[]")] = value
        elif name == "__threshold":
            test["threshold"] = float(value) if re.fullmatch(r"\d+\.?\d*|\.\d+", as_text(value).strip()) else None
        elif name in ("__prefix", "__suffix"):
            test["options"][name[2:]] = value
        elif not name.startswith("__"):
            test["vars"][name] = value
    return test


def _text(path: Path) -> str:
    return Text(Table(path, "Markdown")).whole("Markdown").strip()
