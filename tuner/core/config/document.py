"""A YAML file whose errors give the line and the nearest valid key."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from tuner.core.errors import InputError, suggest
from tuner.core.text import read_text

Location = tuple[str | int, ...]
Schema = TypeVar("Schema", bound=BaseModel)

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 40

_PASTED = re.compile(r"^[ \u00a0-]*(?:[\w.-]+\u00a0*:[ \u00a0]*)?", re.MULTILINE)
_SECTIONS = ("model_type", "dict_type", "list_type")
_KEY_HINT = "Don't put API keys in config. Put the key in .env, and name its variable under `api_key_env`."


@dataclass(frozen=True)
class Problem:
    """A mistake in a config file: its place, its cause and what to do."""

    at: Location
    cause: str
    hint: str = ""


class Document:
    """A parsed config file that can be validated against a schema."""

    def __init__(self, name: str, raw: bytes) -> None:
        if len(raw) > MAX_BYTES:
            raise InputError(f"{name} is over the limit of 1 MB.", "Move long text into files under agents/.")
        self.name = name
        self.raw = raw
        self.tree = self._parse(read_text(name, raw))
        """With ruamel's line numbers."""
        self.data: dict[str, Any] = self._plain(self.tree, iter(range(MAX_VALUES)), 0)

    def validate(self, schema: type[Schema], at: Location = (), context: object = None) -> Schema:
        """Return the file, or the part of it at `at`, as a `schema`."""
        value: Any = self.data
        for key in at:
            value = value[key]
        try:
            return schema.model_validate(value, context=context)
        except ValidationError as error:
            # A section with nothing under it, as commenting out leaves one, counts as absent.
            emptied = [d["loc"] for d in error.errors() if d["input"] is None and d["type"] in _SECTIONS]
            value = _without(value, [_follow(schema, location)[0] for location in emptied])
        try:
            return schema.model_validate(value, context=context)
        except ValidationError as error:
            raise self._error(explain(schema, error, at)) from None

    def refuse(self, problems: Iterable[Problem]) -> None:
        if found := list(problems):
            raise self._error(found)

    def _error(self, problems: list[Problem]) -> InputError:
        located = sorted(((self._line(problem.at), problem) for problem in problems), key=lambda pair: pair[0])
        lines = [f"{self.name}, line {line}: {problem.cause} {problem.hint}".strip() for line, problem in located]
        return InputError("\n".join(lines[:10]))

    def _line(self, at: Location) -> int:
        node, line = self.tree, 0
        for key in at:
            if position := (getattr(getattr(node, "lc", None), "data", None) or {}).get(key):
                node, line = node[key], position[0]
        return line + 1

    def _parse(self, text: str) -> Any:
        from ruamel.yaml.composer import MaxDepthExceededError

        # Text pasted from a web page has no-break spaces where YAML needs plain ones.
        text = _PASTED.sub(lambda found: found[0].replace("\u00a0", " "), text)
        try:
            tree = _shallow_yaml().load(text)
        except Exception as error:  # ruamel lets all kinds through, as for `!!bool maybe` or `%YAML 1.3`.
            mark = getattr(error, "problem_mark", None)
            where = f"{self.name}, line {mark.line + 1}" if mark else self.name
            if isinstance(error, MaxDepthExceededError):
                cause = f"{where}: values are nested past the limit of {MAX_DEPTH} levels."
                raise InputError(cause, "Flatten them.") from None
            cause = str(getattr(error, "problem", None) or error).split(" with value ")[0]
            raise InputError(
                f"{where}: not valid YAML ({cause}).",
                "Indent with spaces, write each key once, and quote text that holds ': ' or ' #'.",
            ) from None
        if tree is not None and not isinstance(tree, Mapping):
            raise InputError(f"{self.name}, line 1: the file must consist of `key: value` lines.")
        return {} if tree is None else tree

    def _plain(self, node: Any, allowance: Iterator[int], depth: int) -> Any:
        """Convert ruamel's types to Python's own, within the limits on values and depth."""
        if next(allowance, None) is None or depth > MAX_DEPTH:
            limit = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            raise InputError(f"{self.name} expands to more than {limit}.", "Use fewer YAML aliases.")
        if isinstance(node, Mapping):
            return {str(k): self._plain(v, allowance, depth + 1) for k, v in node.items()}
        if isinstance(node, list):
            return [self._plain(item, allowance, depth + 1) for item in node]
        for kind in (bool, int, float, str):
            if isinstance(node, kind):
                return kind(node)
        return None if node is None else str(node)


def _shallow_yaml() -> Any:
    """Make a parser that stops at `MAX_DEPTH`. Its scanner must too, as its look-ahead is quadratic in brackets."""
    from ruamel.yaml import YAML
    from ruamel.yaml.composer import MaxDepthExceededError
    from ruamel.yaml.scanner import RoundTripScanner

    class Scanner(RoundTripScanner):
        def fetch_flow_collection_start(self, *given: Any, **named: Any) -> None:
            if self.flow_level > MAX_DEPTH:
                raise MaxDepthExceededError(problem_mark=self.reader.get_mark())
            super().fetch_flow_collection_start(*given, **named)

    yaml = YAML()
    yaml.Scanner, yaml.max_depth = Scanner, MAX_DEPTH + 1
    return yaml


def explain(schema: type[BaseModel], error: ValidationError, at: Location = ()) -> list[Problem]:
    """Put pydantic's errors in a user's words, one for each place."""
    problems: dict[Location, Problem] = {}
    details = error.errors()
    for detail in details:
        place, keys = _follow(schema, detail["loc"])
        name = ".".join(map(str, (*at, *place))) or "the file"
        if detail["type"] == "extra_forbidden":
            key = str(detail["loc"][-1])
            cause, hint = f"unknown key '{key}'.", _KEY_HINT if key == "api_key" else suggest(key, keys)
            hint = hint.replace("Choose from", "Delete it, or choose from")
        elif detail["type"] == "missing":
            # A misspelt key is also a missing one, and is better reported once.
            if any(d["type"] == "extra_forbidden" and d["loc"][:-1] == detail["loc"][:-1] for d in details):
                continue
            cause, hint = f"`{name}` is missing.", "Add it."
        elif detail["input"] is None:
            cause, hint = f"`{name}` has no value.", "Give it one, or remove the line."
        elif detail["type"] in ("model_type", "dict_type"):
            cause, hint = f"`{name}` must hold `key: value` lines.", "Check the indentation."
        else:
            message = detail["msg"].removeprefix("Value error, ").replace("Input should", "should").rstrip(".")
            cause, hint = f"`{name}`: {message}.", "Put it in quotes." if detail["type"] == "string_type" else ""
        problems.setdefault(place, Problem((*at, *place), cause, hint))
    return list(problems.values())


def _without(value: Any, places: list[Location], here: Location = ()) -> Any:
    if isinstance(value, dict):
        return {key: _without(item, places, (*here, key)) for key, item in value.items() if (*here, key) not in places}
    if isinstance(value, list):
        return [_without(item, places, (*here, number)) for number, item in enumerate(value)]
    return value


def _follow(schema: Any, location: Location) -> tuple[Location, list[str]]:
    """Return a location without pydantic's labels for the members of a union, and the valid keys beside its end."""
    place: list[str | int] = []
    keys: list[str] = []
    kinds = [schema]
    for key in location:
        kinds = [member for kind in kinds for member in _members(kind)]
        models = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]
        holders = [kind for kind in kinds if get_origin(kind) is (list if isinstance(key, int) else dict)]
        if len(kinds) > 1 and _is_label(key, models):
            continue
        if models:
            fields = {field.alias or name: field for model in models for name, field in model.model_fields.items()}
            keys, kinds = list(fields), [fields[key].annotation] if isinstance(key, str) and key in fields else []
        elif holders:
            kinds = [get_args(holder)[-1] for holder in holders]
        else:
            break
        place.append(key)
    return tuple(place), keys


def _members(kind: Any) -> list[Any]:
    if get_origin(kind) is not None and get_origin(kind).__name__ in ("Union", "UnionType"):
        return [member for member in get_args(kind) if member is not type(None)]
    return [kind]


def _is_label(key: str | int, models: list[type[BaseModel]]) -> bool:
    labels = {"str", "int", "float", "bool", *(model.__name__ for model in models)}
    return isinstance(key, str) and ("[" in key or key in labels)
