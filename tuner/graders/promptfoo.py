"""One of promptfoo's assertions, with promptfoo's verdict: nothing is trimmed, and patterns are JavaScript's."""

import json
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, Self

from pydantic import JsonValue, model_validator

from tuner.core.case import Case, as_text
from tuner.core.errors import OutsideError
from tuner.core.protocols import Context, Model
from tuner.core.text import clip
from tuner.core.tries import Score, Trajectory
from tuner.graders.base import BaseGrader, quote, verdict

Kind = Literal[
    "equals",
    "contains",
    "contains-any",
    "contains-all",
    "icontains",
    "icontains-any",
    "icontains-all",
    "starts-with",
    "regex",
    "is-json",
    "assert-set",
]

_ASTRAL = re.compile("[\ud800-\udfff\U00010000-\U0010ffff]")
_SURROGATE = re.compile(r"\\\\|\\u(d[89a-f][0-9a-f]{2})", re.IGNORECASE)
_TO_PRIVATE_USE = 0xE000 - 0xD800


class Promptfoo(BaseGrader):
    """Gives the verdict that a promptfoo assertion would give."""

    assertion: Kind
    """The assertion's type, such as `equals`, `contains-any`, `regex` or `is-json`."""
    value: JsonValue = None
    """The assertion's value. For `equals`, the default is the case's `expected`."""
    normalize: Literal["NFC", "NFD", "NFKC", "NFKD"] | None = None
    """A Unicode form, such as `NFC`, to convert both texts to."""
    members: list["Promptfoo"] = []
    """The assertions in an `assert-set`."""
    threshold: float | None = None
    """The weighted share of a set's members that must pass. The default is all of them."""

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        from jsonschema import SchemaError
        from regress import RegressError

        if self.value is None and self.assertion not in ("equals", "is-json", "assert-set"):
            raise ValueError(f"`{self.assertion}` needs a `value`")
        try:
            if self.assertion == "regex":
                _matches(as_text(self.value), "")
            elif self.assertion == "is-json" and self.value:
                _ajv().check_schema(self.value, format_checker=None)
        except RegressError as error:
            raise ValueError(f"not a JavaScript regular expression ({error})") from None
        except SchemaError as error:
            raise ValueError(f"not a JSON Schema ({error.message})") from None
        return self

    def applies(self, case: Case) -> bool:
        return self.assertion != "equals" or self.value is not None or case.expected is not None

    def reads_expected(self, case: Case) -> bool:
        return self.assertion == "equals" and self.value is None

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        wanted, reply = self._words(case), clip(json.dumps(trajectory.text, ensure_ascii=False), 200)
        passed = self._result(case, trajectory.text)[0]
        return verdict(passed, f"The reply meets {wanted}.", f"The reply {reply} does not meet {wanted}.")

    def _result(self, case: Case, reply: str) -> tuple[bool, float]:
        """Whether it holds, and the score that it adds to a set."""
        if self.assertion != "assert-set":
            value = self._value(case)
            if self.normalize and isinstance(value, str):
                value, reply = (unicodedata.normalize(self.normalize, text) for text in (value, reply))
            return (held := _holds(self.assertion, value, reply)), float(held)
        results = [(member, *member._result(case, reply)) for member in self.members]
        earned = sum(member.weight * (1 - score if member.negate else score) for member, _, score in results)
        share = earned / (sum(member.weight for member in self.members) or 1)
        every = all(held != member.negate for member, held, _ in results)
        return every if self.threshold is None else share >= self.threshold, share

    def _value(self, case: Case) -> JsonValue:
        return case.expected if self.reads_expected(case) else self.value

    def _words(self, case: Case) -> str:
        if self.members:
            listed = ", ".join("not " * member.negate + member._words(case) for member in self.members)
            return f"{'all' if self.threshold is None else f'{self.threshold:.0%}'} of ({listed})"
        return f"`{self.assertion}`" + ("" if (value := self._value(case)) is None else f" {quote(value)}")


def _holds(kind: str, value: Any, reply: str) -> bool:
    if kind == "is-json" or (kind == "equals" and isinstance(value, dict | list)):
        try:
            found = _parse(reply)
        except (ValueError, RecursionError):
            return False
        if kind == "equals":  # As text, since `true` is not 1.
            return json.dumps(found, sort_keys=True) == json.dumps(_parse(json.dumps(value)), sort_keys=True)
        return not value or _conforms(found, value)
    if kind == "equals":
        return reply == as_text(value)
    if kind == "starts-with":
        return reply.startswith(as_text(value))
    if kind == "regex":
        return _matches(as_text(value), reply)
    texts = [as_text(text) for text in (value if isinstance(value, list) else [value])]
    found = (text.lower() in reply.lower() if kind.startswith("i") else text in reply for text in texts)
    return any(found) if kind.endswith("-any") else all(found)


def _parse(text: str) -> Any:
    """Parse as `JSON.parse` does, with one kind of number and no `NaN`."""
    return json.loads(text, parse_int=float, parse_constant=int)


def _matches(pattern: str, text: str) -> bool:
    """Search as JavaScript does, where an emoji is two surrogates. regress takes none, so private-use ones stand in."""
    from regress import Regex

    def units(found: re.Match[str]) -> str:
        data = found[0].encode("utf-16-be", "surrogatepass")
        return "".join(chr(int.from_bytes(data[n : n + 2]) + _TO_PRIVATE_USE) for n in range(0, len(data), 2))

    pattern = _SURROGATE.sub(lambda found: chr(int(found[1], 16)) if found[1] else found[0], pattern)
    return Regex(_ASTRAL.sub(units, pattern)).find(_ASTRAL.sub(units, text)) is not None


def _conforms(found: Any, schema: Any) -> bool:
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from regress import RegressError

    # `$schema` would choose another validator, and with an empty registry a `$ref` to a URL is no download.
    schema = {key: value for key, value in schema.items() if key != "$schema"} if isinstance(schema, dict) else schema
    try:
        return bool(_ajv()(schema, registry=Registry()).is_valid(found))
    except (Unresolvable, RegressError, re.error) as error:
        raise OutsideError(f"The case's schema cannot be used ({clip(str(error), 200)}).") from None


@cache
def _ajv() -> Any:
    """Make a validator like promptfoo's Ajv: draft 7, keywords beside `$ref`, `nullable` and JavaScript's patterns."""
    from jsonschema import Draft7Validator, Draft201909Validator, ValidationError, validators
    from regress import Regex

    def typed(validator: Any, types: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        if not (value is None and schema.get("nullable")):
            yield from Draft7Validator.VALIDATORS["type"](validator, types, value, schema)

    def pattern(validator: Any, source: str, value: Any, schema: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not Regex(source, "u").find(value.encode(errors="replace").decode()):
            yield ValidationError(f"does not match {source}")

    keywords = {"type": typed, "pattern": pattern, "dependencies": Draft7Validator.VALIDATORS["dependencies"]}
    return validators.extend(Draft201909Validator, keywords)  # type: ignore[no-untyped-call]
