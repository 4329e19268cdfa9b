"""A case: an input with a way to grade the reply."""

import json
import re
import unicodedata
from typing import Any, Literal

from pydantic import ConfigDict, Field, JsonValue

from tuner.core.hashing import digest
from tuner.core.messages import Message
from tuner.core.record import Record

Split = Literal["train", "dev", "test"]
SPLITS: tuple[Split, ...] = ("train", "dev", "test")

_SPACE = re.compile(r"\s+")


class Check(Record):
    """A grader by its `type`. The other keys are that grader's options, which it checks itself."""

    model_config = ConfigDict(extra="allow")

    type: str


class RubricLine(Record):
    id: str
    text: str


class Source(Record):
    """Where a case was imported from."""

    file: str
    row: int | None = None
    digest: str = ""
    """Of the row as it was imported, to tell a changed source from a corrected case."""


class Case(Record):
    id: str = Field(min_length=1)
    rev: int = Field(1, ge=1)
    status: Literal["active", "retired"] = "active"
    class_: str = Field("", alias="class")
    split: Split = "train"
    input: str | list[Message] = ""
    expected: JsonValue = None
    rubric: list[RubricLine] = []
    checks: list[Check] = []
    vars: dict[str, JsonValue] = {}
    """Values for the prompt's `{{placeholders}}`."""
    setup: dict[str, JsonValue] = {}
    """What the target needs beside the input: tools on offer, later user turns, files, an environment."""
    complexity: str = ""
    tags: list[str] = []
    group: str = ""
    source: Source | None = None

    @property
    def messages(self) -> list[Message]:
        if isinstance(self.input, str):
            return [Message(role="user", content=self.input)] if self.input else []
        return list(self.input)

    @property
    def text(self) -> str:
        """What the user says, for display and for finding similar cases."""
        said = self.input if isinstance(self.input, str) else "\n".join(m.text for m in self.input if m.role == "user")
        return said or " ".join(as_text(value) for value in self.vars.values())

    @property
    def answer(self) -> str | None:
        """`expected` as a reply would spell it."""
        return None if self.expected is None else as_text(self.expected)

    @property
    def key(self) -> str:
        """Identifies input and grading. Results stand while it does; class, tags and split are not part of it."""
        rubric = [[line.id, line.text] for line in self.rubric]
        checks = [check.compact() for check in self.checks]
        return digest(self._input_data(), self.vars, self.setup, self.expected, rubric, checks)

    @property
    def twin_key(self) -> str:
        """Shared by duplicates: cases whose inputs differ at most in letter case, spacing and the closing stop."""
        if isinstance(self.input, str) and self.input:
            return digest(fold(self.input), self.setup)
        return digest(fold(as_text([self._input_data(), self.vars])), self.setup)

    def _input_data(self) -> Any:
        return self.input if isinstance(self.input, str) else [message.compact() for message in self.input]


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def fold(text: str) -> str:
    return _SPACE.sub(" ", unicodedata.normalize("NFKC", text).casefold()).strip().rstrip(".!? ")
