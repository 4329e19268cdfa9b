"""Turns a row into a case, by a plan. Plain rows take a short way that builds no record."""

import re
import unicodedata
from string import ascii_uppercase
from typing import Any

from tuner.core.case import Split, as_text, fold
from tuner.core.errors import InputError, suggest
from tuner.core.text import plain
from tuner.dataset import chat
from tuner.dataset.columns import Plan
from tuner.dataset.images import image_part
from tuner.dataset.lines import FIELDS, Draft
from tuner.dataset.options import Options
from tuner.dataset.readers import limits
from tuner.dataset.readers.json_text import parse_cell
from tuner.dataset.readers.table import Spelt, Table

_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}
_SHEET_ERRORS = frozenset({"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"})
_ALTERNATIVES = ("ideal", "target", "targets", "answers")
_WORKED = re.compile(r"(?:^|\s)#### *-?\$?[\d,.]*\d\s*\Z")
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")
_CHAT_CELL = re.compile(r'\s*\[\s*\{\s*"(role|content)"')
_RICH = frozenset({"rubric", "checks", "setup", "tools", "choices", "image", "vars", "tags"})


class Converter:
    def __init__(self, table: Table, plan: Plan, options: Options) -> None:
        self._table = table
        self._plan = plan
        self._parts: dict[str, list[str]] = {}
        self._classes: dict[str, str] = {}
        self._checks = [check.compact() for check in options.checks]
        self._tags = options.tags
        self._wants_input = bool(plan.columns.get("input")) and not table.format.startswith("promptfoo")

    def __call__(self, row: dict[str, Any]) -> Draft:
        found, variables = self._sort(row)
        said, expected = found.get("input", ""), found.get("expected")
        if type(said) is not str or (self._table.cells and said[:1] == "[" and _CHAT_CELL.match(said)):
            said = self._said(said, found)
            expected = found.get("expected")
        elif not said.strip() and self._wants_input and "image" not in found:
            raise InputError(f"its input ('{self._plan.columns['input']}') is empty.", "Fill it in, or delete the row.")
        if self._table.cells and (expected in _SHEET_ERRORS or (type(said) is str and said in _SHEET_ERRORS)):
            raise InputError("a cell holds a spreadsheet's error value.", "Mend the formula, and save the file again.")
        content: dict[str, Any] = {}
        if "class" in found and (name := self._class(found["class"])):
            content["class"] = name
        if said:
            content["input"] = said
        if expected is not None:
            self._expect(expected, content, found)
        if variables:
            content["vars"] = dict(sorted(variables.items()))
        if "complexity" in found:
            content["complexity"] = _word(found["complexity"], "complexity")
        if "group" in found:
            content["group"] = _word(found["group"], "group")
        if self._checks or self._tags or type(said) is not str or not _RICH.isdisjoint(found):
            content = self._enrich(content, found)
        id = _word(found["id"], "id") if "id" in found else ""
        return Draft(id, content, _split(found["split"]) if "split" in found else "")

    def _sort(self, row: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        found, variables = {}, {}
        for key, value in row.items():
            if (parts := self._parts.get(key)) is None:
                parts = self._parts[key] = self._plan.admit(plain(key))
            if type(value) is Spelt:
                value = value.text
            if not parts:
                if value or not key.startswith("column_"):
                    variables[plain(key)] = "" if value is None else value
            elif value is not None and (type(value) is not str or value.strip()):
                for part in parts:
                    found[part] = value
        return found, variables

    def _said(self, said: Any, found: dict[str, Any]) -> str | list[dict[str, Any]]:
        """A chat that ends with the assistant's turn has that turn as its answer."""
        said = parse_cell(said) if isinstance(said, str) else said
        if not chat.is_chat(said):
            return as_text(said)
        turns = chat.messages(said, self._table)
        if turns and turns[-1]["role"] == "assistant" and "expected" not in found:
            last = turns.pop()
            if "tool_calls" in last:
                found["checks"] = [*self._list(found.get("checks")), chat.calls_check(last["tool_calls"])]
            elif isinstance(text := last["content"], list):
                found["expected"] = "\n".join(part.get("text", "") for part in text)
            elif text != "":
                found["expected"] = text
        if not turns:
            raise InputError("its chat has no message before the answer.", "Add one, or delete the row.")
        alone = len(turns) == 1 and turns[0]["role"] == "user" and isinstance(turns[0]["content"], str)
        return str(turns[0]["content"]) if alone else turns

    def _expect(self, expected: Any, content: dict[str, Any], found: dict[str, Any]) -> None:
        if type(expected) is str:
            if "####" in expected and "checks" not in found and not self._checks and _WORKED.search(expected):
                self._table.note("Answers that end in `#### number` are graded by that number.")
                found["checks"] = [{"type": "number"}]
            expected = expected if "\n" in expected else expected.strip()
        elif chat.is_chat(expected) and expected:
            expected = chat.messages(expected, self._table)[-1]["content"]
        elif isinstance(expected, list) and self._plan.columns.get("expected") in _ALTERNATIVES:
            if len(expected) > 1 and "checks" not in found:
                pattern = "|".join(re.escape(as_text(answer).strip()) for answer in expected)
                found["checks"] = [{"type": "regex", "pattern": rf"\A(?:{pattern})\Z", "case_sensitive": False}]
            expected = expected[0] if expected else None
        if expected is not None:
            content["expected"] = expected

    def _class(self, value: Any) -> str:
        if type(value) is not str or (name := self._classes.get(value)) is None:
            word = _word(value, "class")
            name = self._plan.spellings.setdefault(fold(word), word) if fold(word) else word
            name = self._classes[as_text(value)] = unicodedata.normalize("NFC", name)
            if name != unicodedata.normalize("NFC", word):
                self._table.note(f"The class '{word}' was read as '{name}'.")
        return name

    def _enrich(self, content: dict[str, Any], found: dict[str, Any]) -> dict[str, Any]:
        limits.require_shape(found)
        setup = self._object(found, "setup")
        if offered := self._list(found.get("tools")):
            setup["tools"] = chat.tools(offered)
        if choices := self._list(found.get("choices")):
            _offer(content, choices)
        if "image" in found:
            self._attach(content, self._list(found["image"], "\n"))
        rubric = self._list(found.get("rubric"), "\n")
        checks = [{"type": c} if isinstance(c, str) else c for c in self._list(found.get("checks"), ",")]
        tags = [_word(tag, "tag") for tag in self._list(found.get("tags"), "[,;]")]
        content |= {
            "rubric": [_BULLET.sub("", line) if isinstance(line, str) else line for line in rubric],
            "checks": checks + self._checks,
            "vars": dict(sorted((self._object(found, "vars") | content.get("vars", {})).items())),
            "setup": setup,
            "tags": list(dict.fromkeys(tags + self._tags)),
        }
        if rubric or content["checks"] or not isinstance(content.get("input", ""), str):
            return Draft.checked(content).content
        return {name: content[name] for name in FIELDS if content.get(name) or (name == "expected" and name in content)}

    def _attach(self, content: dict[str, Any], images: list[Any]) -> None:
        said = content.get("input", "")
        turns = said if isinstance(said, list) else [{"role": "user", "content": said}]
        parts = turns[-1]["content"]
        parts = parts if isinstance(parts, list) else [{"type": "text", "text": parts}] * bool(parts)
        turns[-1]["content"] = parts + [image_part(str(image), self._table) for image in images]
        content["input"] = turns

    def _list(self, value: Any, separator: str = "") -> list[Any]:
        if isinstance(value, str) and re.match(r'\s*(\[\s*["{\]\d]|\{\s*")', value):
            value = parse_cell(value)
        if isinstance(value, str) and separator:
            return [item.strip() for item in re.split(separator, value) if item.strip()]
        return value if isinstance(value, list) else [] if value is None else [value]

    def _object(self, found: dict[str, Any], part: str) -> dict[str, Any]:
        value = found.get(part, {})
        if not isinstance(value := parse_cell(value) if isinstance(value, str) else value, dict):
            raise InputError(f"'{self._plan.columns[part]}' must hold names and values.")
        return {name: item.text if type(item) is Spelt else item for name, item in value.items()}


def _offer(content: dict[str, Any], choices: list[Any]) -> None:
    """Multiple choice: the options go under the question, and the answer is a letter."""
    if len(choices) > len(ascii_uppercase) or not isinstance(content.get("input"), str):
        raise InputError("`choices` needs a question in plain text, and at most 26 options.")
    letters, texts = ascii_uppercase[: len(choices)], [as_text(choice) for choice in choices]
    listed = "\n".join(f"{letter}) {text}" for letter, text in zip(letters, texts, strict=True))
    content["input"] += f"\n\n{listed}\n\nAnswer with the letter alone."
    answer = content.get("expected")
    if type(answer) is int and 0 <= answer < len(letters):
        content["expected"] = letters[answer]
    elif answer is not None and as_text(answer) in texts and answer not in list(letters):
        content["expected"] = letters[texts.index(as_text(answer))]


def _word(value: Any, part: str) -> str:
    if isinstance(value, dict | list):
        raise InputError(f"its {part} is a list or an object.", "Give it one value, or name another column.")
    return (value if type(value) is str else as_text(value)).strip()


def _split(value: Any) -> Split:
    if split := _SPLITS.get(fold(as_text(value))):
        return split
    raise InputError(f"there is no split '{value}'.", suggest(str(value), ("train", "dev", "test")))
