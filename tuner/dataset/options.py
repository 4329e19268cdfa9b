"""The flags of an import, and sources.jsonl, where they are kept for the file's next import."""

import os
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from tuner.core.case import Check, Split
from tuner.core.record import Record
from tuner.dataset.names import FLAGS
from tuner.storage.logs import read_rows


class Options(Record):
    """How to read one file. A column that is None is found by its usual names; an empty one is not looked for."""

    input: str | list[str] | None = None
    """Of several, the first is the input's own column, and the others join it."""
    expected: str | None = None
    class_: str | None = Field(None, alias="class")
    id: str | None = None
    group: str | None = None
    rubric: str | None = None
    image: str | None = None
    calls: str | None = None
    feedback: str | None = None
    """The column that rates each logged reply, where its name does not say so."""
    var: list[str] = []
    """Columns that are variables and nothing else."""
    split: Split | None = None
    split_by: str | None = None
    id_prefix: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    checks: list[Check] = []
    tags: list[str] = []
    mask: bool = False
    """Replace personal data with placeholders before anything is stored."""

    @field_validator("input")
    @classmethod
    def _one_as_text(cls, names: str | list[str] | None) -> str | list[str] | None:
        return next(iter(names), None) if isinstance(names, list) and len(names) < 2 else names

    @property
    def inputs(self) -> list[str]:
        return [self.input] if isinstance(self.input, str) else self.input or []

    @property
    def columns(self) -> dict[str, str]:
        named = self.compact() | ({"input": self.inputs[0]} if self.inputs else {})
        return {part: named[part] for part in FLAGS if part in named}

    def over(self, earlier: "Options") -> "Options":
        kept: dict[str, Any] = earlier.compact()
        if self.split or self.split_by:
            kept = {name: value for name, value in kept.items() if name not in ("split", "split_by")}
        return Options.model_validate(kept | self.compact())


class Origin(Record):
    """A file, or one sheet of it, that cases were imported from."""

    name: str
    file: str
    options: Options = Options()
    joined: list[str] | None = None
    """The columns that made up the input. None in format 1, whose files are read again to be compared."""
    hashes: dict[str, str] = {}
    """Of the file, if its bytes alone show that the cases are as it has them: it refers to no other file, and the
    import left no case that it has lost."""
    traces: bool = False
    """An export of traces is not compared with its cases later: a log grows, and the next export has other traces."""
    forgotten: bool = False


def origins(log: Path) -> dict[str, Origin]:
    latest = {origin.name: origin for origin in map(Origin.model_validate, read_rows(log))}
    return {name: origin for name, origin in latest.items() if not origin.forgotten}


def locate(path: Path, root: Path) -> str:
    """Name a file from the project's folder if it lies in or near it, so that a clone finds it too."""
    try:
        relative = Path(os.path.relpath(path.resolve(), root.resolve()))
    except ValueError:  # On another drive.
        return path.resolve().as_posix()
    return (
        relative if relative.parts.count("..") < min(3, len(root.resolve().parts) - 1) else path.resolve()
    ).as_posix()
