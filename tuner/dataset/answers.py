"""Decides how an answer that a person approved or wrote is graded, in an import and in a review alike."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import JsonValue
from pydantic_core import from_json

from tuner.core.case import Check
from tuner.dataset.lines import number_rubric

AGREES = "The reply agrees in substance with the reference answer, in whatever words."
_LONGEST_LABEL = 60
_MOST_WORDS = 4
_SENTENCE = re.compile(r"\n|[!?。\uff01\uff1f\uff0c]|[.,]\s|\s.*\.$")
_FENCE = re.compile(r"\A```(?:json)?\s*\n(.*)```\Z", re.DOTALL)


def answer_fields(text: str, graders: Sequence[Check]) -> dict[str, Any]:
    """Make a label, or JSON of labels, the answer to match. Free text becomes a judge's reference."""
    value: JsonValue = text
    with suppress(ValueError):
        parsed = from_json(_FENCE.sub(r"\1", text), allow_inf_nan=False)
        value = parsed if isinstance(parsed, list | dict) else text
    if is_label(value):
        return {"expected": value}
    if any(check.type != "judge" for check in graders):  # One of them may match `expected` as text.
        return {"rubric": number_rubric([f"The reply agrees in substance with this one, in whatever words: {text}"])}
    return {"expected": text, "rubric": number_rubric([AGREES])}


def is_label(value: JsonValue) -> bool:
    """Whether a right reply could be expected to repeat this value exactly."""
    if isinstance(value, list | dict):
        return all(map(is_label, value.values() if isinstance(value, dict) else value))
    if not isinstance(value, str):
        return True
    return len(value.encode()) <= _LONGEST_LABEL and len(value.split()) <= _MOST_WORDS and not _SENTENCE.search(value)
