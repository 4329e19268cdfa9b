"""promptfoo's configs, test files and CSV sheets."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tuner.core.case import as_text
from tuner.core.errors import InputError
from tuner.core.text import plain
from tuner.dataset.dialects.assertions import from_cell, translate
from tuner.dataset.images import image_part
from tuner.dataset.names import USUAL
from tuner.dataset.options import Options
from tuner.dataset.readers import open_table
from tuner.dataset.readers.table import Row, Spelt, Table, Wishes
from tuner.dataset.readers.text import Text

UNCONVERTED = "unconverted:"
"""Begins the tag of a case that had an assertion with no equivalent."""

_DATA = (".yaml", ".yml", ".json", ".jsonl", ".csv", ".tsv", ".xlsx")
_TEXT = (".txt", ".md", ".html", ".xml", ".csv", ".json", ".yaml", ".yml")
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_TEST_KEYS = {"vars", "assert", "description", "metadata", "options", "threshold", "provider", "providerOutput"}
_INPUTS = [name for rank in USUAL["input"] for name in rank.split()]
_MOST_LINKS = 8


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
        self._options = options
        self._config = config or {}
        self._default = self._resolve(self._config.get("defaultTest") or {}, table.path)
        if "scenarios" in self._config:
            table.note("Its `scenarios` were not imported: tuner reads `tests` only.")

    def rows(self) -> Iterator[Row]:
        self._table.unit = "test"
        return enumerate(self._tests(self._config["tests"], self._table.path, 0), 1)

    def rewrite(self, test: dict[str, Any]) -> dict[str, Any]:
        base = test.get("__file", self._table.path)
        test = test if test.keys() & {"vars", "assert"} else _from_sheet(test)
        variables = self._variables(self._default, self._table.path) | self._variables(test, base)
        case: dict[str, Any] = {"vars": variables, "checks": [], "rubric": [], "tags": []}
        changed = any((part.get("options") or {}).get("transform") for part in (self._default, test))
        for assertion in self._flatten([*(self._default.get("assert") or []), *(test.get("assert") or [])], base):
            if (found := None if changed else translate(assertion, variables)) is None:
                case["tags"].append(f"{UNCONVERTED}{assertion.get('type')}")
            else:
                part = "rubric" if isinstance(found, list) else "checks"
                case[part] += found if isinstance(found, list) else [found]
                self.mapping[part] = "assertions"
        if "threshold" in test or "threshold" in self._default:
            self._table.note("A test's `threshold` was not imported: `pass_at` in tuner.yaml sets one for all cases.")
        # Levers learn from `expected`, so a plain equality is kept there as well.
        for check in case["checks"]:
            if len(case["checks"]) == 1 and check["type"] == "exact" and not check.get("negate"):
                case["expected"] = check.pop("value")
        return case | self._named(test, variables)

    def _named(self, test: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        """The input, and whatever else a flag names, from among the variables and the metadata."""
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
            raise InputError("the test has no `vars`.", "Give it some, or delete it.")
        return found

    def _tests(self, tests: Any, base: Path, depth: int) -> Iterator[dict[str, Any]]:
        if depth > _MOST_LINKS:
            raise InputError(f"{base}: test files refer to one another in a circle.", "Remove the reference.")
        for test in tests if isinstance(tests, list) else [tests]:
            if isinstance(test, str):
                for path in self._paths(test, base, _DATA):
                    yield from self._tests([row for _, row in open_table(path, Wishes()).rows], path, depth + 1)
            else:
                yield {**self._resolve(test, base), "__file": base}

    def _variables(self, test: dict[str, Any], base: Path) -> dict[str, Any]:
        given, found = test.get("vars") or {}, dict[str, Any]()
        for part in given if isinstance(given, list) else [given]:
            paths = self._paths(part, base, _DATA) if isinstance(part, str) else []
            for values in [_document(path) for path in paths] or [part]:
                found |= {name: self._value(value, base) for name, value in values.items()}
        return found

    def _value(self, value: Any, base: Path) -> Any:
        if isinstance(value, list):
            self._table.note("A variable that holds a list stays one case, where promptfoo runs one for each item.")
        if not (isinstance(value, str) and value.startswith("file://")):
            return value.text if isinstance(value, Spelt) else value
        path = self._paths(value, base, _TEXT + _IMAGES)[0]
        if path.suffix.lower() in _IMAGES:
            return image_part(str(path.resolve()), self._table)["image_url"]["url"]
        return Text(Table(path, "Markdown"), None).whole("Markdown").strip()

    def _flatten(self, assertions: list[Any], base: Path) -> Iterator[dict[str, Any]]:
        for assertion in (self._resolve(item, base) for item in assertions):
            value = assertion.get("value")
            if assertion.get("type") == "assert-set" and "threshold" not in assertion:
                yield from self._flatten(assertion.get("assert") or [], base)
            elif isinstance(value, str) and value.startswith("file://") and value.endswith(_TEXT):
                yield assertion | {"value": self._value(value, base)}
            else:
                yield assertion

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
        """A file from elsewhere must not pull keys into the cases, so it reaches only visible data files near it."""
        pattern = Path(reference.removeprefix("file://"))
        if "://" in reference.removeprefix("file://") or not pattern.name.lower().endswith((*suffixes, "*")):
            raise InputError(f"{base} refers to {reference}, which is no local data file.", "Save its content as one.")
        if pattern.is_absolute() or pattern.parts.count("..") > 2:
            raise InputError(f"{base} refers to {reference}, far outside its folder.", "Copy that file beside it.")
        for folder in (base.parent, self._table.path.parent):
            found = [path for path in _matches(folder, pattern) if path.suffix.lower() in suffixes]
            hidden = [path for path in found if any(p[0] == "." and p != ".." for p in path.relative_to(folder).parts)]
            if found := [path for path in found if path not in hidden]:
                self._table.linked += [path for path in found if path not in self._table.linked]
                return found
        raise InputError(f"{base} refers to {reference}, which matches no visible file.", "Check the path.")


def _matches(folder: Path, pattern: Path) -> list[Path]:
    try:
        return sorted(folder.glob(str(pattern)))
    except (ValueError, OSError):  # Such as `a**`, or a name that is too long for any file.
        return []


def _document(path: Path) -> Any:
    return next((row for _, row in open_table(path, Wishes()).rows), {})


def _from_sheet(row: dict[str, Any]) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "metadata": {}}
    for name, value in row.items():
        if plain(name).startswith("__expected"):
            test["assert"] += [from_cell(as_text(value))] if as_text(value).strip() else []
        elif name.startswith("__metadata:"):
            test["metadata"][name.partition(":")[2].removesuffix("[]")] = value
        elif name == "__threshold":
            test["threshold"] = value
        elif not name.startswith("__"):
            test["vars"][name] = value
    return test
