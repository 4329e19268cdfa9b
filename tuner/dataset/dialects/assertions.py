"""promptfoo's assertions as checks and rubric lines."""

import re
from typing import Any

from tuner.core.case import as_text
from tuner.core.errors import InputError
from tuner.dataset.readers.json_text import parse_cell
from tuner.dataset.readers.table import Spelt

_JUDGED = ("llm-rubric", "model-graded-closedqa", "g-eval")
_FACTUAL = ("factuality", "model-graded-factuality")
_CONTAINS = re.compile(r"(i?)contains(-any|-all)?")
_SHORT = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_OTHERS = (
    "equals|regex|starts-with|javascript|python|ruby|similar|levenshtein|webhook|cost|latency|perplexity(?:-score)?|"
    "rouge-n|bleu|gleu|meteor|classifier|moderation|answer-relevance|context-[a-z]+|select-best|word-count|"
    "finish-reason|is-(?:json|xml|sql|html|refusal|valid-[a-z-]+)|contains-(?:json|xml|sql|html)"
)
_KINDS = "|".join((_OTHERS, _CONTAINS.pattern.replace("(", "(?:"), *_JUDGED, *_FACTUAL, *_SHORT))
_CELL = re.compile(rf"((?:not-)?(?:{_KINDS}))(?:\([\d.]+\))?(?::(.*))?", re.DOTALL)
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def from_cell(text: str) -> dict[str, Any]:
    """A CSV's `icontains:bonjour`. Text without a type in front must be equalled."""
    if text.startswith("file://"):
        return {"type": "python" if ".py" in text else "javascript", "value": text}
    found = _CELL.fullmatch(text.strip())
    if not found or (found[2] is None and not re.match(r"(not-)?(is|contains)-(?!a)", found[1])):
        return {"type": "equals", "value": text}
    kind, value = _SHORT.get(found[1], found[1]), (found[2] or "").strip()
    return {"type": kind, "value": value or None}


def translate(assertion: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any] | list[str] | None:
    """A check, or rubric lines, or None where tuner has nothing that means the same."""
    kind = str(assertion.get("type"))
    negate, kind = kind.startswith("not-"), kind.removeprefix("not-")
    value = _fill(assertion.get("value"), variables)
    computed = isinstance(value, str) and (value.startswith("file://") or "{{" in value or "{%" in value)
    if computed or assertion.get("transform") or assertion.get("weight") == 0:
        return None
    if kind in _JUDGED + _FACTUAL and value is not None:
        lines = [as_text(line) for line in (value if isinstance(value, list) else [value])]
        lines = [f"Agrees in its facts with this: {line}" for line in lines] if kind in _FACTUAL else lines
        return [f"This is not true of the reply: {line}" for line in lines] if negate else lines
    if (check := _check(kind, value, negate)) is None:
        return None
    return check | ({"negate": True} if negate else {}) | {k: assertion[k] for k in ["weight"] if k in assertion}


def _check(kind: str, value: Any, negate: bool) -> dict[str, Any] | None:
    if kind == "is-json":
        schema = parse_cell(value) if isinstance(value, str) else value
        return {"type": "json", **({"schema": schema} if schema else {})}
    if value is None and (kind in ("equals", "regex", "starts-with") or _CONTAINS.fullmatch(kind)):
        raise InputError(f"its `{kind}` assertion has no value.", "Give it one.")
    if kind == "equals":
        if isinstance(value, dict | list):
            return None if negate else {"type": "json", "value": value}
        return {"type": "exact", "value": as_text(value), "case_sensitive": True}
    if kind == "regex":
        return {"type": "regex", "pattern": re.sub(r"\(\?<(?=\w)", "(?P<", as_text(value))}
    if kind == "starts-with":
        return {"type": "regex", "pattern": "^" + re.escape(as_text(value))}
    # Negating a share of the texts would not mean "lacks at least one".
    if (found := _CONTAINS.fullmatch(kind)) and not (negate and found[2] == "-all"):
        if found[2] and isinstance(value, str):
            value = [text.strip() for text in value.split(",")]
        texts = [as_text(text) for text in value] if isinstance(value, list) else as_text(value)
        options = {"any": found[2] == "-any", "case_sensitive": not found[1]}
        return {"type": "contains", "value": texts, **{name: True for name, wanted in options.items() if wanted}}
    return None


def _fill(value: Any, variables: dict[str, Any]) -> Any:
    if isinstance(value, list):
        return [_fill(item, variables) for item in value]
    if isinstance(value, str):
        return _VARIABLE.sub(lambda found: as_text(variables.get(found[1], found[0])), value)
    return value.text if isinstance(value, Spelt) else value
