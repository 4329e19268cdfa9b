"""A case: an input with a way to grade the reply."""

import json
import unicodedata
from collections.abc import Mapping
from hashlib import sha256
from typing import Any, Literal

from pydantic import ConfigDict, Field, JsonValue
from pydantic.json_schema import SkipJsonSchema

from tuner.core.hashing import digest
from tuner.core.messages import Message
from tuner.core.record import Record

Split = Literal["train", "dev", "test"]
SPLITS: tuple[Split, ...] = ("train", "dev", "test")
REVIEW_STEP = "Run `tuner review` to approve a reply, or to write an answer or a rubric."
_GRADED = ("vars", "setup", "rubric", "checks")


class Check(Record):
    """A grader by its `type`. The other keys are that grader's options, which it checks itself."""

    model_config = ConfigDict(extra="allow")

    type: str


class RubricLine(Record):
    """One criterion that a judge holds a reply to."""

    id: str
    text: str


class Source(Record):
    """Where a case was imported from."""

    file: str
    row: int | None = None
    digest: str = ""
    """Of the row as it was imported, to tell a changed source from a corrected case."""
    split: str = ""
    """The split that the import gave it, if any."""


class LoggedFeedback(Record):
    """A score, a comment or a correction that came with a trace."""

    name: str = ""
    value: JsonValue = None
    comment: str = ""
    by: Literal["person", "model", "program", "unknown"] = "unknown"
    """Who gave it, as far as the export says."""


class Logged(Record):
    """What an application did with a case's input, as its trace tells. The agent never sees it."""

    format: str = ""
    """The kind of export, such as `Langfuse`."""
    trace: str = ""
    """The trace's id there."""
    at: str = ""
    """When it began, in ISO form."""
    model: str = ""
    system: str = ""
    """The system prompt that was in force. It is kept out of the input, since it is what gets tuned."""
    messages: list[Message] = []
    """What followed the input: tool calls, their results, and last the reply, if there was one."""
    error: str = ""
    feedback: list[LoggedFeedback] = []

    @property
    def reply(self) -> str:
        """The final reply, or "" if the trace ended without one."""
        last = self.messages[-1] if self.messages else None
        return last.text if last and last.role == "assistant" else ""

    @property
    def tools(self) -> list[str]:
        """The names of the tools that were called, in order."""
        return [call.name for message in self.messages for call in message.tool_calls]


class Case(Record):
    """An input with a way to grade the reply: an expected answer, a rubric or checks."""

    id: str = Field("", min_length=1)
    """Its name. If you give none, tuner makes one from the input."""
    rev: int = Field(1, ge=1)
    """Its revision, which goes up with each correction."""
    status: Literal["active", "retired"] = "active"
    class_: str = Field("", alias="class")
    """Its category, spelled `class` in files."""
    split: Split = "train"
    input: str | list[Message] = ""
    """The user's message, or a whole conversation."""
    expected: JsonValue = None
    """The right answer, as text or any JSON value."""
    rubric: list[RubricLine] = []
    """Criteria for the LLM judge, each with an `id` and a `text`."""
    checks: list[Check] = []
    """Graders for this case alone, written as in tuner.yaml."""
    vars: dict[str, JsonValue] = {}
    """Values for the prompt's `{{placeholders}}`."""
    setup: dict[str, JsonValue] = {}
    """Anything else that it needs to run: `tools`, later user `turns`, `state`, `files`, a `repo` or an `environment`.
    """
    complexity: str = ""
    tags: list[str] = []
    group: str = ""
    """Cases in the same group are kept in the same split."""
    logged: Logged | None = None
    """What your application did, if the case came from a trace. It isn't used for grading."""
    source: Source | None = None
    unit: SkipJsonSchema[str] = Field("", exclude=True, repr=False)
    """Shared by the cases that are one piece of evidence: near-duplicates and groups. Set for a run, never stored."""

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
        """`expected` as text."""
        return None if self.expected is None else as_text(self.expected)

    @property
    def key(self) -> str:
        """A hash of the input and the grading. Scores stay valid while it's the same."""
        return key_of(self.compact())

    @property
    def twin_key(self) -> str:
        """A hash shared by cases whose inputs differ only in letter case, spacing or final punctuation."""
        return twin_key_of(self.compact())

    @property
    def gradable(self) -> bool:
        """Whether it has an answer, a rubric or checks of its own."""
        return self.expected is not None or bool(self.rubric or self.checks) or "repo" in self.setup


def need_review(number: int) -> str:
    """Say that so many cases cannot be graded yet."""
    which = "1 case needs review: it has" if number == 1 else f"{number:,} cases need review: they have"
    return f"{which} no expected answer, rubric or check."


def key_of(case: Mapping[str, Any]) -> str:
    """Compute `Case.key` from `Case.compact()`, so that a large import need not build records."""
    said, expected = case.get("input", ""), case.get("expected")
    if type(said) is str and type(expected) is str and case.keys().isdisjoint(_GRADED):
        return _hash_text(f"{len(said)}:{said}{expected}")
    return digest(said, expected, [case.get(name) for name in _GRADED])


def twin_key_of(case: Mapping[str, Any]) -> str:
    """Compute `Case.twin_key` from `Case.compact()`."""
    said = case.get("input", "")
    if type(said) is list and len(said) == 1 and said[0]["role"] == "user":
        said = said[0].get("content", "")
    if type(said) is not str or not said:
        said = json.dumps([said, case.get("vars")], ensure_ascii=False, sort_keys=True)
    return digest(fold(said), case["setup"]) if case.get("setup") else _hash_text(fold(said))


def _hash_text(text: str) -> str:
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:16]


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".!? ")
