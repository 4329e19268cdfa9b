"""Converts between a case and its line of cases.jsonl."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, from_json, to_json

from tuner.core.case import Case
from tuner.core.config.document import explain
from tuner.core.errors import InputError
from tuner.core.hashing import digest

FIELDS = ("class", "input", "expected", "rubric", "checks", "vars", "setup", "complexity", "tags", "group", "logged")
"""What a case says, in the order of `Case`. Its id, split, status and source are kept beside that."""


@dataclass(slots=True)
class Draft:
    """A case as plain data, which costs a tenth of what a `Case` does."""

    id: str
    content: dict[str, Any]
    """`FIELDS`, in that order and without defaults, as `Case.compact()` gives them."""
    given: str = ""
    """The split that the user chose. Automatic ones are in splits.jsonl."""
    retired: bool = False
    source: dict[str, Any] | None = None
    named_by: dict[str, Any] | None = None
    """The content with the input as its own column has it, if that differs. Ids come from this, so that a case
    stays the same case when other columns join its input."""
    _digest: str = ""

    @classmethod
    def of(cls, case: Case) -> "Draft":
        draft = cls.unchecked(case.compact())
        draft.given = case.split if "split" in case.model_fields_set else ""
        return draft

    @classmethod
    def unchecked(cls, data: dict[str, Any]) -> "Draft":
        """Make a draft of a line that tuner wrote itself, taking `data` apart."""
        data.pop("rev", None)
        retired = data.pop("status", "") == "retired"
        return cls(data.pop("id", ""), data, data.pop("split", ""), retired, data.pop("source", None))

    @classmethod
    def parse(cls, line: bytes) -> "Draft":
        return cls.unchecked(from_json(line))

    @classmethod
    def checked(cls, data: dict[str, Any]) -> "Draft":
        """Validate a case that a person wrote. Without an id, it gets the one that its input gives."""
        if type(data.get("id")) is int:
            data = {**data, "id": str(data["id"])}
        if isinstance(rubric := data.get("rubric"), list):
            data = {**data, "rubric": number_rubric(rubric)}
        if "unit" in data:  # `Case` has it, but only tuner sets it.
            raise InputError("a case can't have a field named `unit`.", "Put it under `vars`.")
        try:
            draft = cls.of(Case.model_validate({"id": "-", **data}))
        except ValidationError as error:
            problem = explain(Case, error)[0]
            raise InputError(problem.cause, problem.hint) from None
        draft.id = data.get("id") or derive_id(draft.content)
        return draft

    @property
    def digest(self) -> str:
        """A hash of the content alone."""
        if not self._digest:
            self._digest = sha256(encode(self.content)).hexdigest()[:16]
        return self._digest

    @property
    def state(self) -> str:
        """The digest with the given split and the status. A new revision begins when this changes."""
        state = f"{self.digest}.{self.given}" if self.given else self.digest
        return f"{state}.retired" if self.retired else state

    @property
    def gradable(self) -> bool:
        has_tests = "repo" in self.content.get("setup", {})
        return "expected" in self.content or "checks" in self.content or "rubric" in self.content or has_tests

    def data(self) -> dict[str, Any]:
        data = {"id": self.id, **self.content}
        if self.given:
            data["split"] = self.given
        if self.retired:
            data["status"] = "retired"
        if self.source:
            data["source"] = self.source
        return data

    def line(self) -> bytes:
        return encode(self.data())


def encode(value: object) -> bytes:
    try:
        return to_json(value)
    except PydanticSerializationError:
        raise InputError("the text holds half of a Unicode character.", "Remove the lone \\ud… escape.") from None


def derive_id(content: dict[str, Any]) -> str:
    """Make an id from the input alone, so that it outlasts a corrected answer, a new row order and a renamed file."""
    said = content.get("input") or [content.get("vars"), content.get("setup")]
    return "case-" + sha256(encode(said)).hexdigest()[:10]


def by_id(drafts: Iterable[Draft], stored: Callable[[str], Draft | None] = lambda id: None) -> dict[str, Draft]:
    """Key drafts by their ids. One that has none gets it from its input, so adding it again corrects the same case."""
    named: dict[str, Draft] = {}
    for draft in drafts:
        if not draft.id:
            draft.id = derive_id(draft.named_by or draft.content)
            for difference in (_question(draft), draft.state):
                old, earlier = stored(draft.id), named.get(draft.id, draft)
                if (old and _question(old) != _question(draft)) or earlier.state != draft.state:
                    draft.id += f"-{digest(difference)[:6]}"
        if named.setdefault(draft.id, draft).state != draft.state:
            raise InputError(f"Two different cases have the id '{draft.id}'.", "Give each its own id.")
    return named


def _question(draft: Draft) -> list[Any]:
    return [draft.content.get(name) for name in ("input", "vars", "setup")]


def number_rubric(lines: list[Any]) -> list[Any]:
    """Give each rubric line that is bare text the first free id."""
    taken = {str(line.get("id")) for line in lines if isinstance(line, dict)}
    free = (name for number in range(1, len(lines) + 1) if (name := f"r{number}") not in taken)
    return [{"id": next(free), "text": line} if isinstance(line, str) else line for line in lines]


def to_case(line: bytes, rev: int, split: str) -> Case:
    """Build a `Case` from its line. `split` counts as set only if it was given, so adding it back changes nothing."""
    data = from_json(line)
    case = Case.model_validate({**data, "rev": rev, "split": split})
    if data.get("split") != split:
        case.model_fields_set.discard("split")
    return case
