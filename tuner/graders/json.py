"""Grading a reply that is JSON."""

import json
import math
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from pydantic import Field, JsonValue, field_validator

from tuner.core.case import Case
from tuner.core.errors import OutsideError
from tuner.core.protocols import Context, Model
from tuner.core.record import Record
from tuner.core.text import clip
from tuner.core.tries import Score, Trajectory
from tuner.graders.base import BaseGrader, quote
from tuner.graders.exact import comparable
from tuner.graders.number import is_near

_FENCE = re.compile(r"```(?:json)?\s*\n(.*?)```", re.DOTALL | re.IGNORECASE)
_ABSENT = object()


class FieldRule(Record):
    """How one field of a JSON answer is compared and weighted."""

    weight: float = Field(1.0, ge=0)
    """The field's weight in the score. 0 ignores the field."""
    tolerance: float = Field(0, ge=0, allow_inf_nan=False)
    """How far a number may be off."""
    relative: float = Field(0, ge=0, allow_inf_nan=False)
    """How far it may be off as a share of the expected number."""
    case_sensitive: bool = False
    """Whether letter case matters."""
    ordered: bool = True
    """Whether the order of a list matters."""


class Json(BaseGrader):
    """Checks that the reply, or its first fenced block, is JSON.

    The score is the share of expected fields that are right.
    """

    grades_text = True

    value: JsonValue = None
    """The expected JSON. The default is the case's `expected`. Extra fields in the reply cost nothing."""
    schema_: dict[str, Any] | None = Field(None, alias="schema")
    """A JSON Schema. A reply that breaks it scores 0. A `$ref` to a URL is never fetched."""
    fields: dict[str, FieldRule] = {}
    """Rules for single fields, by dotted path. A rule also covers the fields beneath its path."""

    @field_validator("schema_")
    @classmethod
    def _is_schema(cls, schema: dict[str, Any] | None) -> dict[str, Any] | None:
        from jsonschema import Draft202012Validator, SchemaError, validators

        try:
            validators.validator_for(schema or {}, default=Draft202012Validator).check_schema(schema or {})
        except SchemaError as error:
            raise ValueError(f"not a JSON Schema ({error.message})") from None
        return schema

    def reads_expected(self, case: Case) -> bool:
        wanted = self._wanted(case)
        weighed = any(self._rule(path).weight for path, _, _ in _leaves("", wanted, None))
        # Turned round, it asks for a reply that is not JSON, which says nothing about a plain answer.
        return self.is_expected(self.value, case) and weighed and not (self.negate and isinstance(wanted, str))

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        found = parse_json(trajectory.text)
        if found is _ABSENT:
            return Score(value=0, feedback=f"The reply is not JSON: {quote(trajectory.text)}.")
        if violation := self._violation(found):
            return Score(value=0, feedback=violation)
        wanted = self._wanted(case)
        if isinstance(wanted, str) and wanted.lstrip().startswith(("{", "[")):
            raise OutsideError(f"The case's `expected` is not valid JSON: {quote(wanted)}.")
        if wanted is _ABSENT or (self.negate and isinstance(wanted, str)):
            return Score(value=1, feedback="The reply is valid JSON.")
        return self._by_field(found, wanted)

    def _wanted(self, case: Case) -> Any:
        """Return the value to compare with. A text stands for the JSON that it spells, or else for itself."""
        wanted = case.expected if self.value is None else self.value
        if isinstance(wanted, str) and (parsed := parse_json(wanted)) is not _ABSENT:
            return parsed
        return _ABSENT if wanted is None else wanted

    def _violation(self, found: Any) -> str:
        if self.schema_ is None:
            return ""
        from jsonschema import Draft202012Validator, exceptions, validators
        from referencing import Registry
        from referencing.exceptions import Unresolvable

        # With an empty registry, a `$ref` to a URL is an error and not a download.
        validator = validators.validator_for(self.schema_, Draft202012Validator)(self.schema_, registry=Registry())
        try:
            error = exceptions.best_match(validator.iter_errors(found))
        except Unresolvable as missing:
            raise OutsideError(f"The schema refers to {missing.ref}, which is not part of it.") from None
        return f"The reply breaks the schema at {error.json_path}: {clip(error.message, 200)}." if error else ""

    def _by_field(self, found: Any, wanted: Any) -> Score:
        parts, faults, earned, total = {}, [], 0.0, 0.0
        for path, expected, got in _leaves("", wanted, found):
            rule = self._rule(path)
            if rule.weight:
                right = _matches(got, expected, rule)
                parts[path or "$"] = float(right)
                earned, total = earned + rule.weight * right, total + rule.weight
                if not right:
                    faults.append(f"{path or 'the reply'} should be {_spell(expected)}, but is {_spell(got)}")
        feedback = "; ".join(faults) + "." if faults else "Every field is right."
        return Score(value=earned / total if total else 1, feedback=feedback, parts=parts)

    def _rule(self, path: str) -> FieldRule:
        while path and path not in self.fields:
            path = path.rpartition(".")[0]
        return self.fields.get(path, FieldRule())


def parse_json(text: str) -> Any:
    """Parse the whole text, or else its first fenced block."""
    for source in (text, *_FENCE.findall(text)[:1]):
        try:
            return json.loads(source, parse_constant=int)  # int refuses NaN and Infinity.
        except (ValueError, RecursionError):
            continue
    return _ABSENT


def _leaves(path: str, wanted: Any, found: Any) -> Iterator[tuple[str, Any, Any]]:
    if not (isinstance(wanted, dict) and wanted):
        yield path, wanted, found
        return
    for key, value in wanted.items():
        got = found.get(key, _ABSENT) if isinstance(found, dict) else _ABSENT
        yield from _leaves(f"{path}.{key}" if path else key, value, got)


def _matches(found: Any, wanted: Any, rule: FieldRule) -> bool:
    if isinstance(wanted, str) and isinstance(found, str):
        return comparable(found, rule.case_sensitive) == comparable(wanted, rule.case_sensitive)
    if _is_number(wanted) and _is_number(found):
        return is_near(Fraction(str(found)), Fraction(str(wanted)), rule.tolerance, rule.relative)
    if isinstance(wanted, dict) and isinstance(found, dict):
        return all(key in found and _matches(found[key], value, rule) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(found, list):
        if not rule.ordered:
            found, wanted = sorted(found, key=_order), sorted(wanted, key=_order)
        return len(found) == len(wanted) and all(_matches(a, b, rule) for a, b in zip(found, wanted, strict=True))
    return type(found) is type(wanted) and bool(found == wanted)


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _order(value: Any) -> tuple[float, str]:
    return (value, "") if _is_number(value) else (math.inf, json.dumps(value, sort_keys=True).casefold())


def _spell(value: Any) -> str:
    return "missing" if value is _ABSENT else clip(json.dumps(value, ensure_ascii=False), 80)
