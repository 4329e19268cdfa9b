"""Worked examples: their file, and which of them a case is shown."""

import json
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import TypeVar

from pydantic import JsonValue, ValidationError

from tuner.agent.midway import scored_as
from tuner.agent.retrieval import EmbeddingIndex, TextIndex
from tuner.core.case import Case
from tuner.core.config.agents import Examples
from tuner.core.errors import InputError
from tuner.core.messages import Message
from tuner.core.near import NearDuplicates
from tuner.core.protocols import Model
from tuner.core.record import Record
from tuner.core.system import System

_Line = TypeVar("_Line", bound=Record)


class Example(Record):
    """A question with the reply that the agent should imitate."""

    case: str = ""
    """The id of the case that it was made from, if any."""
    key: str = ""
    """That case's `Case.key`, by which a later correction shows."""
    input: str | list[Message] = ""
    vars: dict[str, JsonValue] = {}
    steps: list[Message] = []
    """What comes between the input and the reply: tool calls, their results and later turns."""
    reply: str

    def as_case(self) -> Case:
        return Case(id=self.case or "example", input=self.input, vars=self.vars)

    def exchange(self, question: list[Message]) -> list[Message]:
        opens_itself = self.steps and self.steps[0].role == "user"  # An episode joins the input to what it first shows.
        return [*([] if opens_itself else question), *self.steps, Message(role="assistant", content=self.reply)]

    @classmethod
    def of(cls, case: Case, reply: str, steps: Sequence[Message] = (), given: Collection[str] = ()) -> "Example":
        """Make an example of a case. It keeps the `given` variables, or all if they are the case's only question."""
        variables = {name: v for name, v in case.vars.items() if name in given or not (given or case.messages)}
        steps = [step.portable() for step in steps]
        return cls(case=case.id, key=case.key, input=case.input, vars=variables, steps=steps, reply=reply)


def dump_examples(examples: Iterable[Example]) -> bytes:
    return "".join(json.dumps(example.compact(), ensure_ascii=False) + "\n" for example in examples).encode()


def read_examples(system: System, path: str) -> list[Example]:
    return read_lines(system, path, Example, "an example", '{"input": "…", "reply": "…"}')


def read_lines(system: System, path: str, kind: type[_Line], noun: str, form: str) -> list[_Line]:
    """Read a file of JSON lines. An error calls a line `noun`, and shows its `form`."""
    records = []
    for number, line in enumerate(system.text(path).split("\n"), 1):
        try:
            records += [kind.model_validate_json(line)] if line.strip() else []
        except ValidationError:
            raise InputError(f"{path}, line {number}, is not {noun}.", f"Write each line as {form}.") from None
    return records


def examples_for(system: System, settings: Examples, case: Case, model: Model | None = None) -> list[Example]:
    """Choose the examples to show, the nearest last. A scored case gets none made from itself or a near-duplicate.

    `model` reaches the system's embedding model. Without it TF-IDF stands in, which will do to estimate a prompt.
    """
    pool = _indexed_examples(system, settings.file)
    own = pool.made_from(scored) if (scored := scored_as(case)) else set()
    if settings.nearest is None:
        return [example for n, example in enumerate(pool.examples) if n not in own]
    if settings.embeddings and model:
        nearest = pool.embedded(settings.embeddings.key).nearest(model, case.text, settings.nearest, own)
    else:
        nearest = pool.index.nearest(case.text, settings.nearest, own)
    return [pool.examples[n] for n in reversed(nearest)]


def own_examples(system: System, path: str, case: Case) -> list[Example]:
    """List the examples of that file that would give a scored case away."""
    pool = _indexed_examples(system, path)
    return [pool.examples[n] for n in pool.made_from(case)]


class _ExampleIndex:
    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples = examples
        self._names = {name for example in examples for name in example.vars}
        self._embedded: dict[str, EmbeddingIndex] = {}

    def embedded(self, name: str) -> EmbeddingIndex:
        return self._embedded.setdefault(name, EmbeddingIndex(self._texts, name))

    def made_from(self, case: Case) -> set[int]:
        """Find the places of the examples made from this case, or from a near-duplicate of it."""
        near = self._near.of(Example.of(case, "", given=self._names).as_case())
        return near | {n for n, example in enumerate(self.examples) if example.case == case.id}

    @cached_property
    def _near(self) -> NearDuplicates:
        return NearDuplicates([example.as_case() for example in self.examples], lambda case: case.get("vars", {}))

    @cached_property
    def index(self) -> TextIndex:
        return TextIndex(self._texts)

    @cached_property
    def _texts(self) -> list[str]:
        return [example.as_case().text for example in self.examples]


@lru_cache(maxsize=8)
def _indexed_examples(system: System, path: str) -> _ExampleIndex:
    return _ExampleIndex(read_examples(system, path))
