"""Turns a row into a case, by a plan. Plain rows take a short way that builds no record."""

import re
import unicodedata
from typing import Any

from tuner.core.case import Split, as_text, fold
from tuner.core.errors import InputError, suggest
from tuner.core.text import plain
from tuner.dataset import chat, inputs
from tuner.dataset.calls import calls_check, expected_calls, offered_tools
from tuner.dataset.chat import image_part
from tuner.dataset.columns import ColumnPlan
from tuner.dataset.feedback import Feedback
from tuner.dataset.lines import FIELDS, Draft
from tuner.dataset.names import among, is_label, is_truth, rank
from tuner.dataset.options import Options
from tuner.dataset.readers import Table, TypedNumber, limits
from tuner.dataset.readers.cells import unpack, unpacked

SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}
_SHEET_ERRORS = frozenset({"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"})
_ALTERNATIVES = re.compile(r"(?:ideal|targets|answers|truths|references|responses)$")
"""The names of columns where a list holds several right answers."""
_MENDED = re.compile("correct|fix|edit|gold|human|expert|approved|solution")
_WORKED = re.compile(r"(?:^|\s)#### *-?\$?[\d,.]*\d\s*\Z")
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")
_CHAT_CELL = re.compile(r'\s*\[\s*\{\s*"(role|content)"')
_OPENINGS = ("[", "(", "{", "array(")
_RICH = frozenset({"rubric", "checks", "setup", "tools", "choices", "image", "vars", "tags", "calls", "turns"})


class Converter:
    """Turns each row of one file into a draft of a case."""

    def __init__(self, table: Table, plan: ColumnPlan, options: Options, feedback: Feedback, *, ask: bool) -> None:
        """Prepare for a file's rows. With `ask`, one is refused if it is unclear whether a column rates its reply."""
        self._ask = ask and options.feedback is None
        self._answer_named = options.expected is not None
        self._feedback = feedback
        self._input, self._answer = plan.columns.get("input", ""), plan.columns.get("expected")
        answer = self._answer or ""
        self._logged = not (is_truth(answer) or is_label(answer) or _MENDED.search(answer))
        """The column of answers may hold what a system replied."""
        self._table = table
        self._plan = plan
        self._parts: dict[str, list[str]] = {}
        self._classes: dict[str, str] = {}
        self._checks = [check.compact() for check in options.checks]
        self._tags = options.tags
        self._wants_input = bool(plan.columns.get("input")) and not table.format.startswith("promptfoo")

    def __call__(self, row: dict[str, Any]) -> Draft:
        found, variables = self._sort(row)
        if self._logged and (variables or "vars" in found) and "expected" in found and self._is_down(row):
            del found["expected"]
        elif self._answer == "completion" and str(found.get("class")).lower() == "false":  # KTO's layout.
            found.pop("expected", None)
        if "correction" in found and (self._logged or "expected" not in found) and self._answer != "":
            found["expected"] = found["correction"]
        said = cell = found.get("input", "")
        if type(said) is not str or said.startswith(_OPENINGS):
            said = self._said(said, found, row)
        elif not said.strip() and self._wants_input and "image" not in found:
            raise InputError(f"its input ('{self._plan.columns['input']}') is empty.", "Fill it in, or delete the row.")
        expected = found.get("expected")
        if self._table.cells and any(type(text) is str and text in _SHEET_ERRORS for text in (expected, said)):
            raise InputError("a cell holds a spreadsheet's error value.", "Fix the formula, and save the file again.")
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
        draft = Draft(id, content, _split(found["split"]) if "split" in found else "")
        if said is not cell and not (chat.is_chat(cell) or (type(cell) is str and _CHAT_CELL.match(cell))):
            draft.named_by = content | {"input": as_text(cell)}
        if "vars" in content and "input" in content:
            self._join(draft, content["vars"] if self._table.format.startswith("promptfoo") else variables)
        return draft

    def _join(self, draft: Draft, variables: dict[str, Any]) -> None:
        """Put the other columns that the model needs into the input. They stay variables too."""
        values = {plain(name): value for name, value in variables.items()}
        if not values.keys().isdisjoint(self._plan.joined):
            columns = [(name, values.get(name)) for name in self._plan.joined if name in values or name == self._input]
            draft.named_by = draft.named_by or draft.content
            content = draft.content | {
                "input": inputs.joined(draft.content["input"], columns, self._input, self._table)
            }
            draft.content = content if isinstance(content["input"], str) else Draft.checked(content).content

    def _is_down(self, *rated: dict[str, Any]) -> bool:
        if field := next(filter(None, map(self._feedback.against, rated)), ""):
            column = field.partition(".")[0]
            replied = not self._answer or among(self._answer, "response reply completion")
            if self._ask and among(column, "score scores rating stars") and (not replied or self._input == "review"):
                raise InputError(
                    f"its `{field}` may rate the answer down, but tuner can't tell whether that column is feedback.",
                    f"If low values mark wrong answers, add --feedback {column}. If not, add --var {column}.",
                )
            self._table.note(
                f"Replies that `{field}` rated down aren't used as answers. If it isn't feedback, add --var {column}."
            )
        return bool(field)

    def _sort(self, row: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        found, variables = {}, {}
        for key, value in row.items():
            if (parts := self._parts.get(key)) is None:
                parts = self._parts[key] = self._plan.admit(plain(key))
            if type(value) is TypedNumber:
                value = value.text
            if not parts:
                if value or not key.startswith("column_"):
                    variables[plain(key)] = "" if value is None else value
            elif value is not None and (type(value) is not str or value.strip()):
                for part in parts:
                    found[part] = value
        return found, variables

    def _said(self, cell: Any, found: dict[str, Any], row: dict[str, Any]) -> str | chat.Turns:
        """Return the input that a list or an object stands for. What else that holds goes into `found`."""
        turnwise = among(self._input, inputs.TURNS)
        listed = among(self._input, "turns user_turns")
        strict = listed or (self._table.cells and _CHAT_CELL.match(str(cell)))
        said = unpack(cell) if strict else unpacked(cell) if self._table.cells or turnwise else cell
        if isinstance(said, dict) and said and self._input == "inputs":  # LangSmith's and MLflow's arguments.
            if len(said) > 1:
                return inputs.labelled(list(said.items()))
            cell = said = next(iter(said.values()))
        if turnwise and isinstance(said, list):  # Arena-Hard wraps each text.
            said = [turn["content"] if isinstance(turn, dict) and turn.keys() == {"content"} else turn for turn in said]
        if turnwise and inputs.are_texts(said):
            found["turns"] = said[1:]
            return str(said[0])
        if (messages := chat.as_chat(said)) is None or (not messages and type(cell) is str and not strict):
            if listed and as_text(cell).startswith("[") and as_text(cell).endswith("]"):
                raise InputError(
                    "its turns aren't a list of texts or messages.", 'Write them as ["First.", "Second."].'
                )
            return as_text(cell)
        turns = chat.messages(messages, self._table)
        # A conversation that is to be labelled keeps its last turn.
        labelled = "expected" in found and (is_label(self._answer or "") or self._plan.labels)
        replied = bool(turns) and turns[-1]["role"] == "assistant"
        unclear = self._ask and not self._answer_named and self._answer == "label"
        if replied and unclear and str(found.get("expected")).lower() in ("true", "false"):
            raise InputError(
                "its `label` may rate the last reply, or may be the answer to a question about the chat.",
                "If it rates the reply, add --feedback label. If it is the answer, add --expected label.",
            )
        if replied and not (labelled and not self._feedback.against(row)):
            reply, logged = turns.pop(), messages[-1]
            wanted = self._answer != "" and found.keys().isdisjoint(("expected", "calls"))
            if wanted and not self._is_down(row, logged, {"helpful": logged.get("weight")}):
                self._take(reply, found)
        if "calls" in found:
            turns, found["turns"] = chat.before_calls(turns)
        if not turns:
            raise InputError("its chat has no message before the answer.", "Add one, or delete the row.")
        return chat.simplest(turns)

    def _take(self, reply: dict[str, Any], found: dict[str, Any]) -> None:
        """Make the assistant's last turn the answer."""
        if "tool_calls" in reply:
            found["checks"] = [*self._list(found.get("checks")), calls_check(reply["tool_calls"])]
        elif isinstance(text := reply["content"], list):
            found["expected"] = "\n".join(part.get("text", "") for part in text)
        elif text != "":
            found["expected"] = text

    def _expect(self, expected: Any, content: dict[str, Any], found: dict[str, Any]) -> None:
        if type(expected) is not str or expected.startswith(_OPENINGS):
            expected = self._answer_in(expected, found)
        if type(expected) is str:
            if "####" in expected and "checks" not in found and not self._checks and _WORKED.search(expected):
                self._table.note("Answers that end in `#### number` are graded by that number.")
                found["checks"] = [{"type": "number"}]
            expected = expected if "\n" in expected else expected.strip()
        if expected is not None:
            content["expected"] = expected

    def _answer_in(self, cell: Any, found: dict[str, Any]) -> Any:
        """Return the answer that a list or an object holds, where it is not itself the answer."""
        name, value = self._answer or "", unpacked(cell)
        if isinstance(value, dict) and name.endswith("outputs"):  # LangSmith's results.
            named = [key for key in value if rank("expected", plain(key)) is not None]
            if len(keys := named or list(value)) == 1:
                cell = value = value[keys[0]]
        elif isinstance(value, dict) and name == "answers" and "text" in value:  # SQuAD's spans.
            cell = value = value["text"]
        if value and (messages := chat.as_chat(value)):
            return chat.messages(messages, self._table)[-1]["content"]
        if not isinstance(value, list):
            return cell
        if "turns" in found and (
            not value or (inputs.are_texts(value) and len(value) == len(self._list(found["turns"])) + 1)
        ):
            return "".join(value[-1:]) or None  # One for each turn, and only the last reply is graded.
        ragas = name == "ground_truth" and "contexts" in self._plan.variables
        if not (_ALTERNATIVES.search(name) or ragas or (name == "target" and cell is value)):
            return cell
        if len(value) > 1 and "checks" not in found:
            pattern = "|".join(re.escape(as_text(answer).strip()) for answer in value)
            found["checks"] = [{"type": "regex", "pattern": rf"\A(?:{pattern})\Z", "case_sensitive": False}]
        return value[0] if value else None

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
            setup["tools"] = offered_tools(offered)
        if later := self._list(found.get("turns")):
            if not inputs.are_texts(later):
                raise InputError("its `turns` are not texts.", "If they are the chat, add --input turns.")
            setup["turns"] = later
        if choices := self._list(found.get("choices")):
            inputs.offer_choices(content, choices)
        if "image" in found:
            self._attach(content, self._list(found["image"], "\n"))
        rubric = self._list(found.get("rubric"), "\n")
        checks = [{"type": c} if isinstance(c, str) else c for c in self._list(found.get("checks"), ",")]
        checks += [expected_calls(found["calls"])] if "calls" in found else []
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
        if isinstance(value := unpack(value), str) and separator:
            if separator != "\n" and value[0] + value[-1] in ("[]", "{}"):  # Spark and Postgres quote no word.
                value = value[1:-1]
            return [item.strip() for item in re.split(separator, value) if item.strip()]
        return value if isinstance(value, list) else [] if value is None else [value]

    def _object(self, found: dict[str, Any], part: str) -> dict[str, Any]:
        value = found.get(part, {})
        if not isinstance(value := unpack(value), dict):
            raise InputError(f"'{self._plan.columns[part]}' must be a JSON object of names and values.")
        return {name: item.text if type(item) is TypedNumber else item for name, item in value.items()}


def _word(value: Any, part: str) -> str:
    if isinstance(value, dict | list):
        raise InputError(f"its {part} is a list or an object.", "Give it one value, or name another column.")
    return (value if type(value) is str else as_text(value)).strip()


def _split(value: Any) -> Split:
    if split := SPLIT_NAMES.get(fold(as_text(value))):
        return split
    raise InputError(f"there is no split '{value}'.", suggest(str(value), ("train", "dev", "test")))
